//! Which instances a job should have.

mod accounts;
mod dependencies;
mod finished;
mod group;
mod homes;
mod images;
mod inputs;
mod placing;
mod plan;
mod preview;
mod probation;
mod records;
mod renaming;
mod rollout;
mod seats;
mod slot;
mod stand_ins;
mod status;
mod summary;
mod turns;

pub use plan::{JobView, Plan, Round, Step, plan};
pub use preview::{GroupPreview, Preview, preview};
