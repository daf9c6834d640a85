//! Brings into the record what the cluster, the drivers and the chores have to say.

use std::sync::Arc;

use orch_api::EventType::{Normal, Warning};
use orch_api::{Phase, Prefetch, TaskState, Time};
use orch_supervisor::Exit;

use super::Runner;
use super::starting::Slot;
use crate::allocation::checks::concerns;
use crate::allocation::context::{Chore, Context};
use crate::allocation::halt::{Purpose, Stage};
use crate::allocation::mailbox::Notice;
use crate::allocation::prefetch::prefetch;
use crate::allocation::task::TaskRecord;
use crate::error::shorten;
use crate::ledger::Assignment;
use crate::versions::{Fetch, VersionKey, Versions};

pub(super) struct Prefetching {
    key: VersionKey,
    images: Vec<String>,
    _chore: Chore,
    pub outcome: Option<Prefetch>,
}

impl Runner {
    pub(super) fn take_orders(&mut self, assignment: Assignment) {
        if self.record.finished {
            return;
        }
        let adopted = assignment.cluster_id != self.record.assignment.cluster_id;
        self.record.assignment = assignment;
        if let (Some(reason), None) = (self.record.assignment.stop.clone(), &self.record.ending) {
            self.change(|record| record.end(Phase::Stopped, reason));
        } else if adopted {
            self.save();
        }
    }

    /// Moves to the version that the cluster names, once that is here. Returns why it is not, if fetching fails.
    pub(super) fn take_version(&mut self) -> Option<String> {
        let key = self.record.assignment.version_key();
        if self.record.ending.is_some() || self.context.as_ref().is_some_and(|context| context.version.key == key) {
            return None;
        }
        if self.wanted.0 != key {
            self.wanted = (key.clone(), Versions::hold(&self.agent, &key, None));
        }
        let version = match self.wanted.1.borrow_and_update().clone() {
            Fetch::UnderWay => return None,
            Fetch::Failed(cause) => return Some(cause),
            Fetch::Done(version) => version,
        };
        match (Context::new(&self.agent, &self.record.assignment, version, &self.mailbox), &self.context) {
            (Some(new), Some(old)) if new.group().runs_like(old.group()) => {
                let is_up = self.record.is_up();
                self.record.health.carry_over(old.group(), new.group(), is_up);
                (self.checks, self.port_trials) = Default::default();
                if !new.group().serves_like(old.group()) {
                    self.misfit = new.scope(None).check(&new.assignment, new.group()).err();
                }
                // Inputs come only from the cluster that has the allocation.
                if new.assignment.cluster_id != old.assignment.cluster_id {
                    let readers = self
                        .slots
                        .iter_mut()
                        .filter(|slot| !matches!(slot, Slot::Draining { .. } | Slot::Launching { .. }));
                    readers.for_each(|slot| *slot = Slot::Idle);
                }
                self.adopt(new);
            }
            // What runs is never made to pass for something else.
            (_, Some(_)) => {}
            (Some(new), None) => {
                let tasks = &new.group().tasks;
                if self.record.tasks.len() != tasks.len() {
                    self.record.tasks = tasks.iter().map(|task| TaskRecord::new(&task.name, task.lifecycle)).collect();
                    for task in &mut self.record.tasks {
                        task.crashes =
                            self.record.assignment.spec.crashes.clone().filter(|it| it.task == task.status.name);
                    }
                    self.slots = tasks.iter().map(|_| Slot::default()).collect();
                    self.record.health.begin(Time::now());
                }
                self.adopt(new);
            }
            (None, None) => {
                let cause =
                    format!("the job version {} has no group {}", key.object, self.record.assignment.spec.group);
                self.change(|record| record.end(Phase::Failed, cause));
            }
        }
        None
    }

    /// One that is in doubt, and of which the node has no trace, may come from a snapshot, and have a later copy on
    /// another node. Only the scheduler can rule that out, so the slot goes back to it.
    pub(super) fn decline_if_overtaken(&mut self) {
        let never_runs_twice = |context: &Arc<Context>| context.group().never_runs_twice();
        if self.record.awaiting_word && self.record.is_new() && self.context.as_ref().is_some_and(never_runs_twice) {
            self.change(|record| record.end(Phase::Stopped, "its node has no record of it".into()));
        }
    }

    fn adopt(&mut self, context: Arc<Context>) {
        self.record.version = Some(context.version.key.clone());
        self.context = Some(context);
        self.save();
    }

    pub(super) fn align_prefetching(&mut self, context: &Arc<Context>) {
        let Some(key) = self.record.assignment.next_version_key().filter(|_| self.record.ending.is_none()) else {
            self.prefetching = None;
            return;
        };
        let images = &self.record.assignment.spec.next_images;
        if self.prefetching.as_ref().is_none_or(|under_way| (&under_way.key, &under_way.images) != (&key, images)) {
            let (chore, images) =
                (context.spawn(prefetch(context.clone(), key.clone(), images.clone())), images.clone());
            self.prefetching = Some(Box::new(Prefetching { key, images, _chore: chore, outcome: None }));
        }
    }

    pub(super) fn collect_exits(&mut self) {
        let Some(context) = self.context.clone() else { return };
        for index in 0..self.record.tasks.len() {
            if !self.record.tasks[index].is(TaskState::Running) {
                continue;
            }
            let id = self.record.process_id(index);
            let Some(exit) = self.agent.drivers.exit_of(&id) else { continue };
            // Whatever ran was cut short.
            let exit = Exit { is_unseen: exit.is_unseen && !self.has_rebooted, ..exit };
            let was_asked = self.record.tasks[index].halt.is_some();
            self.record.exited(index, &exit, context.rules());
            self.slots[index] = Slot::default();
            match &self.record.tasks[index] {
                _ if exit.out_of_memory => self.tell_failure(index, "OutOfMemory"),
                task if was_asked || task.succeeded => self.tell_of(index, Normal, "Exited", &task.status.message),
                _ => self.tell_failure(index, "Exited"),
            }
            self.spent.push(id);
            self.save();
        }
    }

    pub(super) fn tell_failure(&self, index: usize, reason: &'static str) {
        let status = &self.record.tasks[index].status;
        self.tell_of(index, Warning, reason, &status.message);
        // While the API is away, the agent's log is the only place to see this.
        tracing::info!(allocation = %self.record.assignment.key, "task {} {}", status.name, status.message);
    }

    /// A notice may come from a chore that has since been dropped.
    pub(super) async fn take_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Progress(task, line) => self.slots[task].progress(shorten(&line)),
            Notice::Prepared(task, outcome) => self.slots[task].prepared(outcome),
            Notice::Launched(task, answer) => self.launched(task, answer),
            Notice::Overgrown(cause) => {
                self.is_overgrown = true;
                self.change(|record| record.end(Phase::Failed, cause));
            }
            Notice::Panicked => self.start_over().await,
            Notice::Inputs(task, standing) => self.note_inputs(task, standing),
            Notice::Stale(task, reply) => {
                self.restart_for_inputs(task);
                let _ = reply.send(self.ticket);
            }
            Notice::TurnTaken(task, failure) => self.end_turn(task, failure),
            Notice::PortProven(service) => {
                if self.port_trials.remove(&service).is_some() {
                    self.change(|record| drop(record.health.moved.remove(&service)));
                }
            }
            Notice::Drained(task) => {
                let halt = self.record.tasks[task].halt.as_mut().filter(|halt| halt.stage == Stage::Commanding);
                halt.into_iter().for_each(|halt| halt.stage = Stage::Signalling);
            }
            Notice::Checked(check, result) => self.checked(check, result),
            Notice::Unwell(check, cause) => self.unwell(&check, &cause),
            Notice::Prefetched(Prefetch { version, failure }) => {
                if let Some(under_way) =
                    self.prefetching.as_mut().filter(|under_way| under_way.key.object.name == version)
                {
                    under_way.outcome = Some(Prefetch { version, failure: shorten(&failure) });
                }
            }
            Notice::Request(request) => self.answer(request).await,
        }
    }

    fn checked(&mut self, check: String, result: Result<(), String>) {
        let Some(watched) = self.checks.get_mut(&check) else { return };
        watched.has_result = true;
        let had_failed = std::mem::replace(&mut watched.failure, result.as_ref().err().map(|cause| shorten(cause)));
        if let Err(cause) = result {
            self.tell(Warning, "CheckFailed", &format!("check {check} fails: {cause}"));
            self.record.health.passing.remove(&check);
        } else {
            had_failed.inspect(|_| self.tell(Normal, "CheckPassed", &format!("check {check} passes")));
            self.record.health.passing.insert(check);
        }
        self.jot();
    }

    fn unwell(&mut self, name: &str, cause: &str) {
        let Some(context) = self.context.clone().filter(|_| self.checks.get_mut(name).is_some()) else { return };
        let Some(check) = context.group().checks.iter().find(|check| check.name == name) else { return };
        for index in 0..self.record.tasks.len() {
            if concerns(check, &self.record.tasks[index]) {
                let reason = format!("failed its check {name}: {}", shorten(cause));
                self.halt(index, Purpose::Failure(reason), Time::now());
            }
        }
    }
}
