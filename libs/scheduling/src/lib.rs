//! Decides which allocations a job needs, and on which nodes. No I/O.
//!
//! Each layer uses only those above it:
//!
//! | Module | Knows |
//! |---|---|
//! | `nodes` | The state of every node, and what is placed on it |
//! | `placement` | Which nodes pass a group's filters, which is best, and what to preempt |
//! | `view`, `plan`, `versions`, `messages` | What a plan is made from, and what it consists of |
//! | `data` | Which node has a slot's local volumes and host folders |
//! | `slots` | Which allocations fill which slot of a group |
//! | `rollout` | Which version and inputs a group is moving to, and whether it may go on |
//! | `group` | The steps for one group |
//! | `job` | The plan and the status of a whole job. Start reading at [`plan()`] |

mod data;
mod group;
mod job;
mod messages;
mod nodes;
mod placement;
mod plan;
mod rollout;
mod slots;
mod versions;
mod view;

pub use job::preview::{GroupPreview, Preview, preview};
pub use job::reconcile::plan;
pub use nodes::capacity::{Capacity, Changes, FreedNode};
pub use placement::blocked::BlockedPlacement;
pub use plan::{Plan, Step};
pub use rollout::trials::{Trial, Trials};
pub use view::{JobView, PlanContext};

#[cfg(test)]
mod tests;
