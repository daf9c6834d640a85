//! Decides which allocations a job needs, and on which nodes. No I/O.
//!
//! `nodes` knows where an instance can go, and `jobs` which instances there should be.

mod jobs;
mod nodes;

pub use jobs::{GroupPreview, JobView, Plan, Preview, Round, Step, plan, preview};
pub use nodes::{Capacity, Changes, Opening, Want};

#[cfg(test)]
mod tests;
