//! Which instances a job should have.

mod group;
mod homes;
mod placing;
mod plan;
mod preview;
mod records;
mod renaming;
mod rollout;
mod seats;
mod slot;
mod summary;
mod turns;

pub use plan::{JobView, Plan, Round, Step, plan};
pub use preview::{GroupPreview, Preview, preview};
