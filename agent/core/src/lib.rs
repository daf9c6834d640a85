//! The agent's decisions: state and events in, actions out. Nothing here does I/O, reads a clock or draws a random
//! number, so the agent and a simulator can both run it.
//!
//! - [`AllocationTable`] has what the cluster has said of each allocation, beside what is true on the node.
//! - A [`Runner`] decides all that happens to one allocation. What it stores is a [`Record`].
//! - [`node`] decides for the node as a whole: what to resume, what to clear away, and what to tell the cluster.
//! - [`inputs`] decides what a task is given of its secrets and config maps, and [`volumes`] what becomes of its data.
//! - [`network`] decides which address an allocation has, and where a service's connections go.
//! - [`vault`] decides when a task's tokens and leases are renewed, replaced and revoked.

mod assignment;
mod attempt;
mod clock;
mod driver;
pub mod inputs;
mod machine;
pub mod network;
pub mod node;
mod record;
mod report;
mod runner;
mod scope;
mod signal;
mod table;
mod text;
pub mod vault;
mod version;
pub mod volumes;
mod workload;

pub use assignment::Assignment;
pub use attempt::{Attempt, Exit, Outcome, StopPolicy, StoppedBy, TaskId, allocation_of, task_id, task_of};
pub use clock::{Now, is_clock_step};
pub use driver::{AllocationLabels, AttemptInfo, Capabilities};
pub use machine::{MachineFacts, TaskFolders};
pub use record::status::stored_report;
pub use record::{InputStatus, Record, TaskRecord};
pub use report::Report;
pub use runner::{
    Action, AttemptStatus, Call, CallError, ChangeAgenda, CheckMonitor, Cues, Durability, Erasure, Event, FoundAttempt,
    LONGEST_OPENING, Launch, LaunchOutcome, NODES_PATIENCE, Observed, Operation, OperationId, Order, OrderError,
    Preparation, Prepare, Probed, Recovery, RecoveryAction, Request, RequestId, Runner, RunningTask, Save, SaveId,
    Started,
};
pub use scope::Scope;
pub use signal::{Signal, UnknownSignal};
pub use table::{AllocationTable, Arrival, Change, ClusterView, DueReport, Effects, Row, Update};
pub use text::shorten;
pub use version::{Fetch, Version, VersionKey};
pub use workload::{Workload, has_inputs, with_token_file};
