//! What the drivers say of themselves and of their attempts.

use orch_api::Uid;

use crate::attempt::{Attempt, StopPolicy};
use crate::signal::Signal;

/// How a driver's tasks differ from plain processes of the node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// A task runs from an image, which must be on the node before it starts.
    pub has_images: bool,
    /// A task sees only what is mounted for it, with its folders at `/local`, `/secrets` and `/alloc`. Its user is none
    /// of the node's.
    pub has_own_filesystem: bool,
    /// In bridge mode a task has its own addresses, and its ports are published on the node's.
    pub has_own_network: bool,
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
