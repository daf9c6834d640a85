//! What a runner asks for. Carry the actions out in their order.

use std::collections::BTreeMap;
use std::sync::Arc;

use orch_api::{Bug, EventType, Time};

use super::change_agenda::Cues;
use super::event::{OrderError, RequestId};
use super::observed::SaveId;
use super::operation::{Operation, OperationId};
use crate::assignment::Assignment;
use crate::attempt::{Attempt, StopPolicy, TaskId};
use crate::machine::MachineFacts;
use crate::record::Record;
use crate::report::Report;
use crate::signal::Signal;
use crate::version::{Version, VersionKey};
use crate::workload::Workload;

#[derive(Debug)]
pub enum Action {
    Save(Save),
    /// Keep this job version at hand in place of the last, and reconcile now and whenever its fetch comes further.
    /// With `known`, nothing need be fetched.
    FetchVersion {
        key: VersionKey,
        known: Option<Arc<Version>>,
    },
    /// Begin an operation, in place of any that has its id.
    Begin {
        id: OperationId,
        operation: Operation,
        workload: Arc<Workload>,
    },
    /// End an operation. Nothing more of it may reach the runner, nor of one that was replaced.
    Cancel(OperationId),
    /// The start of this task is no longer wanted. Its launch still has to say how it ended.
    CallOffLaunch {
        task: usize,
    },
    /// For the operation that follows this task's inputs.
    Cue {
        task: usize,
        cues: Cues,
    },
    /// The runner does nothing further until [`Event::Answered`](super::Event::Answered).
    Call(Call),
    /// Its exit is stored, so its driver need not keep it. Nothing waits for this.
    Forget(TaskId),
    /// Put these in the machine's inventory, in place of what that has of the allocation.
    UpdateInventory {
        assignment: Box<Assignment>,
        running: Vec<RunningTask>,
    },
    /// For [`AllocationTable::publish`](crate::AllocationTable::publish).
    Publish(Box<Report>),
    /// For [`AllocationTable::record_event`](crate::AllocationTable::record_event).
    RecordEvent {
        r#type: EventType,
        reason: &'static str,
        message: String,
    },
    /// With the attempts that the order was for, which are never none.
    Answer {
        request: RequestId,
        outcome: Result<Vec<TaskId>, OrderError>,
    },
    /// If [`AllocationTable::retire`](crate::AllocationTable::retire) agrees, remove the stored record before the table
    /// changes again, and drop the runner.
    Retire,
    /// Reconcile at this time, unless that has been done again before.
    WakeAt(Time),
}

/// Store the record, after all that was saved before it.
#[derive(Debug)]
pub struct Save {
    pub record: Box<Record>,
    /// The one that the record names.
    pub version: Option<Arc<Version>>,
    /// If there is one, the runner waits: reconcile when the save is durable, and when it fails.
    pub id: Option<SaveId>,
}

/// Each can be repeated, and copes with a setup that never ran.
#[derive(Debug, PartialEq)]
pub enum Call {
    /// Begin to stop an attempt.
    Stop {
        attempt: TaskId,
        policy: StopPolicy,
    },
    Signal {
        attempt: TaskId,
        signal: Signal,
    },
    EraseSecrets(Erasure),
    /// Free what the drivers have given the allocation, and with `has_plugins` first remove the sockets of those.
    Release {
        has_plugins: bool,
    },
    RemoveFolder,
    /// As [`Action::Forget`].
    Forget(Vec<TaskId>),
}

#[derive(Debug, PartialEq)]
pub enum Erasure {
    /// Only each task's `secrets/`.
    SecretsFolder,
    /// Also what was rendered outside it: the files that are listed on disk, and these, by task.
    AllRendered(BTreeMap<String, Vec<String>>),
}

#[derive(Debug)]
pub struct RunningTask {
    pub workload: Arc<Workload>,
    pub task: usize,
    pub attempt: Attempt,
    pub stop: StopPolicy,
}

impl Erasure {
    /// `rendered` are the files outside `secrets/` that the caller knows of.
    pub fn on(machine: &MachineFacts, rendered: BTreeMap<String, Vec<String>>) -> Self {
        if machine.keep_rendered_secrets || Bug::SecretsStayOnDisk.is_planted() {
            Self::SecretsFolder
        } else {
            Self::AllRendered(rendered)
        }
    }
}
