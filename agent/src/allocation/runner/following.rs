//! Keeps each running task's inputs followed, and tells the chore that does so when it may act.

use std::sync::Arc;

use orch_api::{EventType, HealthCheck, Lifecycle, Time};
use tokio::sync::watch;

use super::Runner;
use super::starting::Slot;
use crate::allocation::changes::{Cues, follow};
use crate::allocation::checks::concerns;
use crate::allocation::context::Context;
use crate::allocation::task::TaskRecord;
use crate::error::shorten;
use crate::templates::{Standing, TaskInputs};

impl Runner {
    /// Returns when a task will next become fit for a reload.
    pub(super) fn align_inputs(&mut self, context: &Arc<Context>, now: Time) -> Option<Time> {
        let mut soonest = None;
        for index in 0..self.slots.len() {
            // It was started by an earlier agent, or for another cluster.
            let is_unwatched = self.record.tasks[index].is_up() && matches!(self.slots[index], Slot::Idle);
            if is_unwatched && TaskInputs::is_needed(context.task(index)) {
                self.follow(context, index, None);
            }
            let Slot::Following { cues, .. } = &self.slots[index] else { continue };
            let fit_at = Some(self.fit_at(context, index, now)).filter(|at| *at > now && !cues.borrow().may_reload);
            // A sidecar's turn comes when the others have had theirs, or it could be gone while they still drain.
            let is_sidecar = |task: &TaskRecord| task.lifecycle == Some(Lifecycle::Sidecar);
            let goes_first = |other: &TaskRecord| !is_sidecar(other) && other.is_up() && other.inputs.is_taking;
            let task = &self.record.tasks[index];
            let is_next = !is_sidecar(task) || !self.record.tasks.iter().any(goes_first);
            let turn = (task.inputs.is_taking && is_next).then_some(self.record.restart_done);
            let new = Cues { may_reload: fit_at.is_none(), turn };
            cues.send_if_modified(|old| std::mem::replace(old, new) != new);
            soonest = soonest.into_iter().chain(fit_at).min();
        }
        self.record.settle_request();
        soonest
    }

    /// A signal kills a task that has yet to set up its handler. One that never gets ready may need the reload for that.
    fn fit_at(&self, context: &Context, index: usize, now: Time) -> Time {
        let (group, task) = (context.group(), &self.record.tasks[index]);
        let is_ready = group.update.health_check == HealthCheck::Running
            || !self.record.health.failing(group).any(|check| concerns(check, task));
        let wait = if is_ready { group.update.min_healthy_time } else { group.update.healthy_deadline };
        task.status.started_at.unwrap_or(now).min(now) + wait.0
    }

    pub(super) fn follow(&mut self, context: &Arc<Context>, index: usize, inputs: Option<TaskInputs>) {
        let (cues, heard) = watch::channel(Cues::default());
        let chore = context.spawn(follow(context.clone(), index, self.record.process_id(index), inputs, heard));
        self.slots[index] = Slot::Following { _chore: chore, cues };
    }

    pub(super) fn note_inputs(&mut self, index: usize, standing: Standing) {
        let task = &mut self.record.tasks[index];
        if task.is_up() && task.inputs.standing != standing {
            task.inputs.standing = Standing { failure: shorten(&standing.failure), ..standing };
            self.jot();
        }
    }

    pub(super) fn restart_for_inputs(&mut self, index: usize) {
        if self.record.tasks[index].is_up() {
            self.change(|record| record.require_restart(index, Time::now()));
            if !self.record.tasks[index].is_up() {
                self.tell_of(index, EventType::Normal, "Restarting", "is being restarted with its changed inputs");
            }
        }
    }

    pub(super) fn end_turn(&mut self, index: usize, failure: Option<String>) {
        let task = &mut self.record.tasks[index];
        if task.is_up() && std::mem::take(&mut task.inputs.is_taking) {
            task.inputs.reload_failure = failure.map(|cause| shorten(&cause)).unwrap_or_default();
            self.context.iter().for_each(|context| self.record.health.reloaded(context.group()));
            self.save();
        }
    }
}
