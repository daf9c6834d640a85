//! One allocation's life on this node.
//!
//! - `record` is what is stored. `task`, `restart`, `crashes`, `halt`, `health`, `turn`, `found` and `step` decide on
//!   it, without I/O.
//! - `runner` does what `step` decides.
//! - Slow work (`prepare`, `checks`, `changes`, `prefetch`) runs beside the runner as chores, which report to its `mailbox`.

mod changes;
mod checks;
mod clock;
mod context;
mod crashes;
mod found;
mod halt;
mod health;
mod image;
mod launch;
mod mailbox;
mod orders;
mod prefetch;
mod prepare;
mod probe;
mod record;
mod restart;
mod runner;
mod scope;
mod status;
mod step;
mod task;
#[cfg(test)]
mod tests;
mod turn;

pub(crate) use mailbox::Mailbox;
pub(crate) use orders::{Order, OrderError, give_order, running_task};
pub(crate) use record::Record;
pub(crate) use runner::{Recovery, Runner};
