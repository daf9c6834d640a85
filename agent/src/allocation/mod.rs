//! Runs each allocation as a task of its own. What happens to it is decided by its runner, in `orch-agent-core`.
//!
//! - `executor` shows the runner the world and carries out its actions, of which `calls` are those that it waits for.
//! - `operations` begins and cancels the slow work that runs beside it: `prepare`, `launching`, `changes`, `checks`,
//!   `network` and `prefetch`. Each has a `context`.
//! - `resumption` takes up what an earlier run left, with `recovery` for tasks that have no record.

mod calls;
mod changes;
mod checks;
mod context;
mod executor;
mod image;
mod launch;
mod launching;
mod network;
mod operations;
mod prefetch;
mod prepare;
mod probe;
mod recovery;
mod resumption;
mod services;

pub(crate) use self::executor::admit;
pub(crate) use self::resumption::resume;
pub(crate) use self::services::Services;
