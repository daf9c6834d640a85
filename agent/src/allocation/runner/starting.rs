//! Prepares a task, and starts it.

use std::time::Duration;

use orch_api::{EventType, Health, Lifecycle, NetworkMode, NodeProblem, Phase, TaskState, Time};
use orch_supervisor::Task;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Runner;
use super::launching::Launching;
use crate::allocation::changes::Cues;
use crate::allocation::context::{Chore, Context};
use crate::allocation::halt::Purpose;
use crate::allocation::prepare::{Prepared, Start, prepare};
use crate::allocation::step::Storage;
use crate::allocation::task::{TaskRecord, time_of};
use crate::templates::{Standing, TaskInputs};

/// A start that its driver leaves unanswered for this long is better tried on another node.
const LONGEST_LAUNCH: Duration = Duration::from_secs(120);

/// What is under way for one task. Replacing it ends that.
#[derive(Default)]
pub(super) enum Slot {
    #[default]
    Idle,
    Preparing {
        _chore: Chore,
        progress: Option<String>,
    },
    Prepared(Result<Box<Prepared>, String>),
    /// Its driver has been asked, so it must not be dropped before the answer.
    Launching {
        chore: Chore,
        progress: Option<String>,
        called_off: CancellationToken,
        began: Instant,
        inputs: Option<TaskInputs>,
    },
    /// It runs, and its inputs are followed.
    Following {
        _chore: Chore,
        cues: watch::Sender<Cues>,
    },
    /// Its stop command runs.
    Draining {
        _chore: Chore,
    },
}

impl Slot {
    pub(super) fn progress(&mut self, line: String) {
        if let Self::Preparing { progress, .. } | Self::Launching { progress, .. } = self {
            *progress = Some(line);
        }
    }

    pub(super) fn prepared(&mut self, outcome: Result<Box<Prepared>, String>) {
        if let Self::Preparing { .. } = self {
            *self = Self::Prepared(outcome);
        }
    }
}

impl Runner {
    /// A bit for each task whose slot is such.
    pub(super) fn slots_that(&self, is_such: fn(&Slot) -> bool) -> u64 {
        self.slots.iter().enumerate().filter(|(_, slot)| is_such(slot)).map(|(index, _)| 1 << index).sum()
    }

    /// Calls off the starts that are no longer wanted.
    pub(super) fn align_launches(&self) {
        for (slot, task) in self.slots.iter().zip(&self.record.tasks).filter(|_| self.record.ending.is_some()) {
            if let Slot::Launching { called_off, .. } = slot
                && task.lifecycle != Some(Lifecycle::Poststop)
            {
                called_off.cancel();
            }
        }
    }

    /// Whether a fault of the node keeps a task from starting. It goes by the problems that the cluster shows, as only
    /// then is the successor sure to go elsewhere.
    pub(super) fn is_stranded(&self, storage: Storage) -> bool {
        let Some(context) = self.context.as_ref().filter(|_| self.record.ending.is_none()) else { return false };
        let has_worked = |task: &TaskRecord| task.lifecycle.is_none() && (task.succeeded || task.is_up());
        if context.rules().job_type.is_batch() && self.record.tasks.iter().any(has_worked) {
            return false;
        }
        let book = self.agent.ledger.book();
        let problems = book.node().map_or(&[][..], |node| &node.status.problems);
        self.record.tasks.iter().zip(&self.slots).enumerate().any(|(index, (task, slot))| {
            let driver = context.task(index).driver().as_str();
            let is_in_the_way = |problem: &NodeProblem| match &*problem.reason {
                NodeProblem::DISK_PRESSURE => storage == Storage::Failing && problem.driver.is_empty(),
                _ => problem.driver == driver,
            };
            let is_overdue = matches!(slot, Slot::Launching { began, .. } if began.elapsed() >= LONGEST_LAUNCH);
            let is_to_start =
                task.lifecycle != Some(Lifecycle::Poststop) && !task.is(TaskState::Ended) && !task.is_up();
            is_to_start && (is_overdue || problems.iter().any(is_in_the_way))
        })
    }

    /// What a preparation is doing, or waiting for.
    pub(super) fn progress(&self) -> Option<String> {
        self.slots.iter().zip(&self.record.tasks).find_map(|(slot, task)| match slot {
            Slot::Preparing { progress: Some(line), .. } | Slot::Launching { progress: Some(line), .. } => {
                Some(format!("task {}: {line}", task.status.name))
            }
            _ => None,
        })
    }

    pub(super) fn start(&mut self, index: usize) {
        let Some(context) = self.context.clone() else {
            self.record.tasks[index].abandon();
            return self.change(|record| record.end(Phase::Failed, "the node has lost its job version".into()));
        };
        orch_api::trip("runner", &context.assignment.spec.job);
        self.has_rebooted = false;
        match std::mem::take(&mut self.slots[index]) {
            Slot::Prepared(Ok(prepared)) => {
                let Prepared { environment, inputs, seen, image } = *prepared;
                // A task that runs and says nothing of an input would pass for having its next change.
                if let Some(seen) = seen {
                    self.record.tasks[index].inputs.standing = Standing { seen, ..Standing::default() };
                }
                self.record.tasks[index].image = image.clone();
                self.record.tasks[index].published_for = self.address_for(&context, index).unwrap_or_default();
                let (TaskRecord { attempt, deadline, .. }, called_off) =
                    (&self.record.tasks[index], CancellationToken::new());
                let limit = deadline.map_or(Duration::MAX, |deadline| deadline.since(Time::now()));
                let launching = Launching {
                    context: context.clone(),
                    index,
                    attempt: *attempt,
                    image,
                    called_off: called_off.clone(),
                    limit,
                };
                let chore = context.spawn(launching.run(environment));
                self.slots[index] =
                    Slot::Launching { chore, progress: None, called_off, began: Instant::now(), inputs };
            }
            Slot::Prepared(Err(cause)) => self.failed_to_start(&context, index, &cause),
            _ => {
                let has_run = self.record.tasks[index].status.started_at.is_some();
                let own = Some(self.record.tasks[index].image.clone()).filter(|image| !image.is_empty());
                let start = Start {
                    has_run,
                    keeps_inputs: self.record.health.verdict == Health::Healthy && !context.rules().job_type.is_batch(),
                    images: own.map_or_else(|| self.record.assignment.spec.images.clone(), |own| vec![own]),
                };
                let chore = context.spawn(prepare(context.clone(), index, start));
                self.slots[index] = Slot::Preparing { _chore: chore, progress: None };
            }
        }
    }

    pub(super) fn launched(&mut self, index: usize, answer: Option<Result<Task, String>>) {
        let (Slot::Launching { inputs, .. }, Some(context)) =
            (std::mem::take(&mut self.slots[index]), self.context.clone())
        else {
            return;
        };
        match answer {
            Some(Ok(process)) => {
                self.record.started(index, process.pid, time_of(process.started_at));
                self.note_container(index);
                if crate::drivers::capabilities(context.task(index)).has_runtime_ids || inputs.is_some() {
                    self.jot();
                }
                if inputs.is_some() {
                    self.follow(&context, index, inputs);
                }
                self.tell_of(index, EventType::Normal, "Started", &format!("started with pid {}", process.pid));
            }
            Some(Err(cause)) => self.failed_to_start(&context, index, &cause),
            None => {}
        }
    }

    fn failed_to_start(&mut self, context: &Context, index: usize, cause: &str) {
        self.change(|record| record.failed_to_start(index, cause, context.rules(), Time::now()));
        self.tell_failure(index, "FailedToStart");
    }

    /// The advertised address, if the task has ports that go by it.
    fn address_for(&self, context: &Context, index: usize) -> Option<String> {
        let group = context.group();
        let is_published = crate::drivers::capabilities(context.task(index)).has_own_network
            && group.network.mode == NetworkMode::Bridge
            && group.ports.iter().any(|port| port.host_network.is_empty())
            && self.agent.machine.host.publish_on.is_none();
        is_published.then(|| self.agent.node.lock().attribute("node.address").map(String::from))?
    }

    /// Restarts the containers whose ports are on an address that the node's services no longer name.
    pub(super) fn follow_address(&mut self) {
        let Some(context) = self.context.clone().filter(|_| self.record.ending.is_none()) else { return };
        for index in 0..self.record.tasks.len() {
            let task = &self.record.tasks[index];
            let is_bound = task.is_up() && !task.published_for.is_empty();
            if is_bound
                && self.address_for(&context, index).is_some_and(|now| !now.is_empty() && now != task.published_for)
            {
                self.tell_of(index, EventType::Normal, "Restarting", "is being restarted on the node's new address");
                self.change(|record| record.halt(index, Purpose::Restart, Time::now()));
            }
        }
    }

    pub(super) fn note_container(&mut self, index: usize) {
        if self.record.tasks[index].is(TaskState::Running)
            && let Some(container) = self.agent.drivers.inspect(&self.record.process_id(index)).runtime_id
        {
            self.record.tasks[index].status.container = container;
        }
    }
}
