//! Decides which allocations a job needs, and on which nodes. No I/O.

mod capacity;
mod picker;
mod plan;
mod slot;
mod summary;

pub use capacity::Capacity;
pub use plan::{JobView, Plan, Step, plan};

#[cfg(test)]
mod tests;
