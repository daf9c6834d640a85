//! What the drivers say of themselves and of their attempts.

use orch_api::Uid;

use crate::attempt::{Attempt, StopPolicy};
use crate::signal::Signal;

/// What only the node needs to know of a driver. `DriverName` says the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// An attempt that has started has an id of the runtime's, which the task's status shows.
    pub has_runtime_ids: bool,
    /// A start that goes unanswered can be given up, as whatever has become of it can be removed.
    pub can_undo_start: bool,
}

/// What a driver knows of an attempt besides its exit.
#[derive(Default)]
pub struct AttemptInfo {
    /// The attempt as it is now, if the driver can learn more of it after it was found.
    pub current: Option<Attempt>,
    /// How it was to be stopped when it started.
    pub stop: Option<StopPolicy>,
    /// The signal that its image asks to be stopped with, or that its job did when it started.
    pub stop_signal: Option<Signal>,
    /// Such as its container's id, from its start until it is forgotten.
    pub runtime_id: Option<String>,
    /// What it was started from, as that was named.
    pub image: Option<String>,
    /// It can be stopped, but its output and exit code are lost, and no command can be run beside it.
    pub is_abandoned: bool,
}

/// What an attempt itself shows of its allocation. A task can have put anything there, and what is unknown is empty.
#[derive(Clone, Default)]
pub struct AllocationLabels {
    pub cluster_id: Uid,
    pub namespace: String,
    pub allocation: String,
    pub job: String,
    pub group: String,
}
