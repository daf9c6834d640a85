//! What a runner keeps between events, and how it queues actions.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use orch_api::{EventType, Phase, Prefetch, Time, Uid};

use super::action::{Action, Call, Save};
use super::change_agenda::Cues;
use super::event::{Preparation, Request, RequestId};
use super::observed::{Durability, SaveId};
use super::operation::{Operation, OperationId};
use crate::attempt::TaskId;
use crate::clock::Now;
use crate::machine::MachineFacts;
use crate::record::Record;
use crate::record::clock::follow_clock;
use crate::record::step::Storage;
use crate::signal::Signal;
use crate::version::{Version, VersionKey};
use crate::workload::Workload;

pub(super) struct State {
    pub machine: Arc<MachineFacts>,
    pub record: Record,
    /// With the version that the record names.
    pub workload: Option<Arc<Workload>>,
    /// The version that was last asked for.
    pub fetching: VersionKey,
    /// One for each task.
    pub activities: Vec<Activity>,
    /// Ended attempts, which their driver must keep until their exits are stored.
    pub spent: Vec<TaskId>,
    /// The checks that are being repeated, by name.
    pub checks: BTreeMap<String, RunningCheck>,
    /// The checks have been begun anew, for its verdict.
    pub is_confirming: bool,
    /// Why the checks or services that it has taken as it runs cannot work on this node.
    pub spec_error: Option<String>,
    /// The services whose new port is being probed.
    pub new_ports: BTreeSet<String>,
    /// The CSI plugins that are being probed: the attempt of each, by task.
    pub plugins: BTreeMap<usize, u32>,
    pub prefetching: Option<Box<Prefetching>>,
    /// The wait for its ports to open.
    pub opening: Wait,
    /// The wait for the service network to let go of it.
    pub drain: Wait,
    pub requests: VecDeque<Request>,
    /// What the call that is under way is for.
    pub pending: Option<Pending>,
    /// Why the call of the next step has just failed.
    pub call_failure: Option<String>,
    pub removal: Removal,
    /// It was stored as finished. An earlier release left its secrets, and a power cut can bring them back.
    pub has_old_secrets: bool,
    /// The machine has been started again, and none of its tasks has been since.
    pub has_rebooted: bool,
    /// Its files fill the disk, and go when it ends.
    pub is_evicted: bool,
    /// Its start waited for something that its deadline does not count.
    pub was_held_up: bool,
    /// As it was last published.
    pub was_stranded: bool,
    pub inventory: Option<Inventory>,
    /// The latest change that must be durable before it is acted on.
    awaited_save: SaveId,
    unsaved: Option<Urgency>,
    actions: Vec<Action>,
}

/// What is under way for one task.
#[derive(Default)]
pub(super) enum Activity {
    #[default]
    Idle,
    Preparing {
        progress: Option<String>,
    },
    Prepared(Result<Preparation, String>),
    /// Its driver has been asked, so this must not be cancelled before the answer. `began` is monotonic.
    Launching {
        progress: Option<String>,
        began: Duration,
        is_called_off: bool,
    },
    /// It runs, and its inputs are followed.
    Following(Cues),
    RunningStopCommand,
}

#[derive(Default)]
pub(super) struct RunningCheck {
    /// Why it fails, once that is worth saying.
    pub failure: Option<String>,
    /// Until then, a pass is only what is remembered or assumed.
    pub has_result: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    Due,
    UnderWay,
    Over,
}

pub(super) struct Prefetching {
    pub version: VersionKey,
    pub images: Vec<String>,
    pub outcome: Option<Prefetch>,
}

/// What the machine's inventory has of the allocation.
#[derive(PartialEq)]
pub(super) struct Inventory {
    pub cluster_id: Uid,
    pub attempts: Vec<TaskId>,
}

pub(super) enum Pending {
    Stop { task: usize },
    Signal(Signalling),
    Teardown { step: TeardownStep, goal: Goal },
}

pub(super) struct Signalling {
    pub request: RequestId,
    pub signal: Signal,
    pub tasks: Vec<usize>,
    /// How many of them have had it.
    pub done: usize,
}

#[derive(Clone, Copy)]
pub(super) enum TeardownStep {
    EraseSecrets,
    Release,
    RemoveFolder,
    Forget,
}

/// How far a teardown is to go.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    EraseSecrets,
    Finish,
    Remove,
}

/// How far the removal of an allocation that the cluster no longer has has come.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Removal {
    #[default]
    NotBegun,
    Failed,
    FolderIsGone,
}

#[derive(Clone, Copy, PartialEq)]
enum Urgency {
    Awaited,
    InBackground,
}

impl State {
    /// `version` is the one that the record names, if it is known.
    pub(super) fn new(machine: Arc<MachineFacts>, mut record: Record, version: Option<Arc<Version>>) -> Self {
        if record.process_table.is_empty() {
            record.process_table.clone_from(&machine.process_table);
        }
        let key = version
            .as_ref()
            .map_or_else(|| record.assignment.version_key(), |version| version.key.clone());
        let mut actions = Vec::new();
        if version.is_some() || record.assignment.stop.is_none() {
            actions.push(Action::FetchVersion {
                key: key.clone(),
                known: version.clone(),
            });
        }
        Self {
            workload: version.and_then(|version| Workload::new(&machine, &record.assignment, version)),
            fetching: key,
            activities: record.tasks.iter().map(|_| Activity::Idle).collect(),
            spent: Vec::new(),
            checks: BTreeMap::new(),
            is_confirming: false,
            spec_error: None,
            new_ports: BTreeSet::new(),
            plugins: BTreeMap::new(),
            prefetching: None,
            opening: Wait::Over,
            drain: Wait::Due,
            requests: VecDeque::new(),
            pending: None,
            call_failure: None,
            removal: Removal::NotBegun,
            has_old_secrets: record.finished,
            has_rebooted: false,
            is_evicted: false,
            was_held_up: false,
            was_stranded: false,
            inventory: None,
            awaited_save: SaveId::default(),
            unsaved: None,
            actions,
            machine,
            record,
        }
    }

    /// All that has changed in the record shares one save, which comes first.
    pub(super) fn take_actions(&mut self) -> Vec<Action> {
        if let Some(urgency) = self.unsaved.take() {
            let save = Save {
                record: Box::new(self.record.clone()),
                version: self.workload.as_ref().map(|workload| workload.version.clone()),
                id: (urgency == Urgency::Awaited).then_some(self.awaited_save),
            };
            self.actions.insert(0, Action::Save(save));
        }
        std::mem::take(&mut self.actions)
    }

    pub(super) fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    /// Nothing is started, stopped or reported until this is durable.
    pub(super) fn save(&mut self) {
        if !self.record.is_blank() {
            self.awaited_save.0 += 1;
            self.unsaved = Some(Urgency::Awaited);
        }
    }

    /// Returns the wall clock's time. Call it before anything is dated, or a step of the clock would move that too.
    pub(super) fn follow_clock(&mut self, now: Now) -> Time {
        if follow_clock(&mut self.record, now.booted_at) {
            self.save_in_background();
        }
        now.wall
    }

    /// Saves what is good to keep, and not worth waiting for.
    pub(super) fn save_in_background(&mut self) {
        if !self.record.is_blank() {
            self.unsaved.get_or_insert(Urgency::InBackground);
        }
    }

    pub(super) fn storage(&self, durability: &Durability) -> Storage {
        if durability.stored >= self.awaited_save {
            Storage::Stored
        } else if durability.failure.is_some() {
            Storage::Failing
        } else {
            Storage::UnderWay
        }
    }

    /// The first cause to end it stands.
    pub(super) fn end(&mut self, phase: Phase, message: String) {
        self.record.end(phase, message);
        self.save();
    }

    pub(super) fn begin(&mut self, id: OperationId, operation: Operation, workload: &Arc<Workload>) {
        self.act(Action::Begin {
            id,
            operation,
            workload: workload.clone(),
        });
    }

    pub(super) fn cancel_activity(&mut self, task: usize) {
        if !matches!(std::mem::take(&mut self.activities[task]), Activity::Idle) {
            self.act(Action::Cancel(OperationId::Task(task)));
        }
    }

    pub(super) fn call(&mut self, call: Call, purpose: Pending) {
        self.pending = Some(purpose);
        self.act(Action::Call(call));
    }

    pub(super) fn event(&mut self, r#type: EventType, reason: &'static str, message: impl Into<String>) {
        self.act(Action::RecordEvent {
            r#type,
            reason,
            message: message.into(),
        });
    }

    /// `words` follow the task's name.
    pub(super) fn task_event(&mut self, task: usize, r#type: EventType, reason: &'static str, words: &str) {
        self.event(
            r#type,
            reason,
            format!("task {} {words}", self.record.tasks[task].status.name),
        );
    }

    /// With the task's own message.
    pub(super) fn failure_event(&mut self, task: usize, reason: &'static str) {
        let status = &self.record.tasks[task].status;
        let message = format!("task {} {}", status.name, status.message);
        // While the API is away, the agent's log is the only place to see this.
        tracing::info!("{message}");
        self.event(EventType::Warning, reason, message);
    }
}
