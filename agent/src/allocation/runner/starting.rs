//! Prepares a task, and starts it.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::{EventType, Health, NetworkMode, Phase, TaskState, Time};
use orch_supervisor::Task;
use tokio::sync::watch;

use super::{DRIVER_RETRY, Runner};
use crate::allocation::changes::Cues;
use crate::allocation::context::{Chore, Context};
use crate::allocation::halt::Purpose;
use crate::allocation::launch;
use crate::allocation::prepare::{Prepared, Start, prepare};
use crate::allocation::task::time_of;
use crate::error::chain;
use crate::templates::Standing;

/// For the answer to a start that is no longer wanted. With it, the container gets its stop sequence, and not a kill.
const LAST_PATIENCE: Duration = Duration::from_secs(10);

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
        if let Self::Preparing { progress, .. } = self {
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
    pub(super) fn preparing(&self) -> u64 {
        let slots = self.slots.iter().enumerate();
        slots.filter(|(_, slot)| matches!(slot, Slot::Preparing { .. })).map(|(index, _)| 1 << index).sum()
    }

    /// What a preparation is doing, or waiting for.
    pub(super) fn progress(&self) -> Option<String> {
        self.slots.iter().zip(&self.record.tasks).find_map(|(slot, task)| match slot {
            Slot::Preparing { progress: Some(line), .. } => Some(format!("task {}: {line}", task.status.name)),
            _ => None,
        })
    }

    pub(super) async fn start(&mut self, index: usize) {
        let Some(context) = self.context.clone() else {
            self.record.tasks[index].abandon();
            return self.change(|record| record.end(Phase::Failed, "the node has lost its job version".into()));
        };
        let outcome = match std::mem::take(&mut self.slots[index]) {
            Slot::Prepared(Ok(prepared)) => {
                let Prepared { environment, inputs, seen, image } = *prepared;
                // A task that runs and says nothing of an input would pass for having its next change.
                if let Some(seen) = seen {
                    self.record.tasks[index].inputs.standing = Standing { seen, ..Standing::default() };
                }
                self.record.tasks[index].image = image;
                self.record.tasks[index].published_for = self.address_for(&context, index).unwrap_or_default();
                let answer = tokio::select! {
                    outcome = self.launch(&context, index, environment) => Some(outcome),
                    // Docker may never answer, and the other tasks must still be stopped.
                    () = self.called_off(index), if context.task(index).is_container() => None,
                };
                let Some(outcome) = answer else {
                    let id = self.record.process_id(index);
                    return drop(tokio::time::timeout(LAST_PATIENCE, self.agent.drivers.undo_start(&id)).await);
                };
                outcome.map(|process| (process, inputs))
            }
            Slot::Prepared(Err(cause)) => Err(cause),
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
                return;
            }
        };
        match outcome {
            Ok((process, inputs)) => {
                self.record.started(index, process.pid, time_of(process.started_at));
                self.note_container(index);
                if context.task(index).is_container() || inputs.is_some() {
                    self.jot();
                }
                if inputs.is_some() {
                    self.follow(&context, index, inputs);
                }
                self.tell_of(index, EventType::Normal, "Started", &format!("started with pid {}", process.pid));
            }
            Err(cause) => {
                self.change(|record| record.failed_to_start(index, &cause, context.rules(), Time::now()));
                self.tell_failure(index, "FailedToStart");
            }
        }
    }

    /// Returns only when it is certain whether the task started.
    async fn launch(
        &self,
        context: &Context,
        index: usize,
        environment: BTreeMap<String, String>,
    ) -> Result<Task, String> {
        let mut launch = launch::describe(context, index, self.record.tasks[index].attempt, environment).await?;
        let pinned = Some(&self.record.tasks[index].image).filter(|image| !image.is_empty());
        let pinned = pinned.map(|image| orch_api::Task { image: image.clone(), ..launch.task.clone() });
        launch.task = pinned.as_ref().unwrap_or(launch.task);
        loop {
            match self.agent.drivers.start(&launch).await {
                Err(error) if error.is_transient() => {
                    let report = self.report(false, Some(&error.to_string()));
                    self.agent.ledger.book().publish(context.uid(), report);
                    tokio::time::sleep(DRIVER_RETRY).await;
                }
                outcome => return outcome.map_err(|error| chain(&error)),
            }
        }
    }

    /// Returns some time after the task's start has ceased to be wanted.
    async fn called_off(&self, index: usize) {
        let record = &self.record;
        let timeout = record.first_start.zip(self.timeout()).filter(|_| record.ending.is_none());
        let deadline = record.tasks[index].deadline.or(timeout.map(|(start, timeout)| start + timeout));
        let is_told_to_stop = || {
            let word = self.agent.ledger.book().word(record.assignment.uid);
            record.ending.is_none() && word.is_none_or(|word| word.assignment.stop.is_some())
        };
        let told = async {
            while !is_told_to_stop() {
                self.mailbox.woken().await;
            }
        };
        let _ = tokio::time::timeout(deadline.map_or(Duration::MAX, |at| at.since(Time::now())), told).await;
        tokio::time::sleep(LAST_PATIENCE).await;
    }

    /// The advertised address, if the task has ports that go by it.
    fn address_for(&self, context: &Context, index: usize) -> Option<String> {
        let group = context.group();
        let is_published = context.task(index).is_container()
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
            && let Some(container) = self.agent.drivers.container_of(&self.record.process_id(index))
        {
            self.record.tasks[index].status.container = container;
        }
    }
}
