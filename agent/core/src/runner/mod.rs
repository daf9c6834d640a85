//! Decides all that happens to one allocation on this node. [`Runner`] says how to drive it.
//!
//! - `event` and `observed` are what goes in, and `action` and `operation` what comes out.
//! - `state` is what a runner keeps. Each of `assigning`, `starting`, `stopping`, `teardown`, `inputs`, `checks`,
//!   `health` and `orders` changes it for one purpose, and `reconcile` takes them in turn.
//! - `recovery` stands in for a runner while tasks that were found without a record wait for the cluster.
//! - `check_monitor` and `change_agenda` make the decisions within the two operations that last as long as a task.

mod action;
mod api;
mod assigning;
mod change_agenda;
mod check_monitor;
mod checks;
mod event;
mod health;
mod inputs;
mod observed;
mod operation;
mod orders;
mod reconcile;
mod recovery;
mod restoring;
mod starting;
mod state;
mod stopping;
mod teardown;
#[cfg(test)]
mod tests;
mod traffic;

pub use self::action::{Action, Call, Erasure, RunningTask, Save};
pub use self::api::{Runner, Started};
pub use self::change_agenda::{ChangeAgenda, Cues};
pub use self::check_monitor::{CheckMonitor, Probed};
pub use self::event::{CallError, Event, LaunchOutcome, Order, OrderError, Preparation, Request, RequestId};
pub use self::observed::{AttemptStatus, Durability, Observed, SaveId};
pub use self::operation::{LONGEST_OPENING, Launch, NODES_PATIENCE, Operation, OperationId, Prepare};
pub use self::recovery::{FoundAttempt, Recovery, RecoveryAction};
