//! What is stored about an allocation, and how the starts and ends of its tasks change it. No I/O.

use std::collections::HashMap;
use std::time::Duration;

use orch_api::Lifecycle::{Poststart, Poststop, Prestart, Sidecar};
use orch_api::{Group, Phase, TaskState, TaskStatus, Time, V0_2};
use orch_supervisor::{Exit, Outcome, StoppedBy, Task, TaskId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::halt::{Halt, Purpose};
use super::health::HealthRecord;
use super::task::{Rules, TaskRecord, describe, time_of};
use crate::drivers::task_id;
use crate::error::shorten;
use crate::ledger::Assignment;
use crate::versions::VersionKey;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    pub assignment: Assignment,
    /// The job version in force. None, and no tasks, until one has been fetched.
    pub version: Option<VersionKey>,
    /// In the order of the group's.
    pub tasks: Vec<TaskRecord>,
    /// The boot of the machine in which this was last true.
    pub boot: String,
    /// As in [`Machine`](crate::machine::Machine).
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub process_table: String,
    /// By the clock that its other times go by.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub booted_at: Option<Time>,
    /// As in the allocation's status.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("x-since" = V0_2))]
    pub outcome_unknown: bool,
    /// Nothing may start until the cluster shows that it still wants the allocation.
    pub awaiting_word: bool,
    /// Of any of its tasks.
    pub first_start: Option<Time>,
    pub health: HealthRecord,
    /// As in the allocation's status.
    pub restart_request: u32,
    pub restart_done: u32,
    /// The phase that it will finish in, and why, once no process is left.
    pub ending: Option<(Phase, String)>,
    pub finished: bool,
}

impl Record {
    pub(super) fn process_id(&self, task: usize) -> TaskId {
        let task = &self.tasks[task];
        task_id(self.assignment.uid, &task.status.name, task.attempt)
    }

    /// Brings a stored record up to date with what the drivers have, and takes its processes out of `found`.
    /// Their exits are then collected like any other.
    pub(super) fn resume(&mut self, found: &mut HashMap<TaskId, Task>, boot: &str, replaceable: bool) {
        if self.finished {
            return;
        }
        let mut interrupted = self.boot != boot;
        for index in 0..self.tasks.len() {
            if self.tasks[index].is(TaskState::Ended) {
                continue;
            }
            // The record is older than its tasks if it has come from a backup.
            let task = &mut self.tasks[index];
            let later = found.values().filter(|one| one.exit.is_none() && one.attempt > task.attempt);
            let later = later.filter(|one| one.id == task_id(self.assignment.uid, &task.status.name, one.attempt));
            if let Some(attempt) = later.map(|one| one.attempt).max() {
                (task.attempt, task.status.state, task.halt) = (attempt, TaskState::Waiting, None);
            }
            match (found.remove(&self.process_id(index)), self.tasks[index].is(TaskState::Waiting)) {
                (Some(process), true) => self.started(index, process.pid, time_of(process.started_at)),
                (None, true) => {
                    // This attempt may have run, and written to the log, without its driver remembering it.
                    let task = &mut self.tasks[index];
                    task.attempt = task.attempt.wrapping_add(1);
                    interrupted |= task.due.is_none() && task.lifecycle != Some(Poststop);
                    // It may also have run well for days.
                    task.exhausted = false;
                }
                (_, false) => self.tasks[index].halt.iter_mut().for_each(Halt::resume),
            }
        }
        self.boot = boot.into();
        self.awaiting_word |= interrupted && !replaceable;
    }

    /// After a reboot, which has undone whatever the prestart tasks left in memory.
    pub(super) fn prepare_again(&mut self, group: &Group) {
        if self.ending.is_some() || self.tasks.iter().all(|task| task.lifecycle.is_some() || task.succeeded) {
            return;
        }
        for (task, spec) in self.tasks.iter_mut().zip(&group.tasks) {
            if task.lifecycle == Some(Prestart) && !spec.once && std::mem::take(&mut task.succeeded) {
                task.wait(None, String::new());
            }
        }
    }

    /// Another task that this one cannot start before.
    pub(super) fn awaited_by(&self, task: &TaskRecord) -> Option<&TaskRecord> {
        // A task that crashed later on holds up no other.
        let is_to_come = |other: &TaskRecord| {
            other.is(TaskState::Waiting) && (other.status.started_at.is_none() || other.due.is_none())
        };
        self.tasks.iter().find(|other| match (task.lifecycle, other.lifecycle) {
            (None, Some(Prestart)) => !other.succeeded,
            (None, Some(Sidecar)) => is_to_come(other) || other.is_told_to_restart(),
            (Some(Poststart), None) => is_to_come(other),
            _ => false,
        })
    }

    /// Whether it is wanted, and none of its tasks has started or failed to.
    pub(super) fn is_new(&self) -> bool {
        self.ending.is_none() && self.first_start.is_none() && self.tasks.iter().all(|task| task.due.is_none())
    }

    /// Whether all its work has succeeded, which only that of a batch job can.
    pub(super) fn is_complete(&self) -> bool {
        let is_done = |task: &TaskRecord| task.succeeded || matches!(task.lifecycle, Some(Sidecar | Poststop));
        !self.tasks.is_empty() && self.tasks.iter().all(is_done)
    }

    /// Whether its main tasks and sidecars run, and are to go on.
    pub(super) fn is_up(&self) -> bool {
        let mut lasting = self.tasks.iter().filter(|task| task.is_lasting());
        self.ending.is_none() && !self.tasks.is_empty() && lasting.all(|task| task.is_up() || task.succeeded)
    }

    /// Whether nothing is left to do or to see before its readiness can count towards health.
    pub(super) fn is_settled(&self) -> bool {
        let is_busy = |task: &TaskRecord| match task.lifecycle {
            Some(Poststart) => !task.succeeded,
            _ => task.is_up() && task.inputs.is_taking,
        };
        !self.tasks.iter().any(is_busy) && self.health.moved.is_empty()
    }

    /// The first cause to end it stands.
    pub(super) fn end(&mut self, phase: Phase, message: String) {
        self.ending.get_or_insert((phase, message));
    }

    pub(super) fn fail_for(&mut self, task: usize) {
        let TaskStatus { name, message, .. } = &self.tasks[task].status;
        self.end(Phase::Failed, format!("task {name} {message}"));
    }

    /// Call this once every task has ended.
    pub(super) fn finish(&mut self) {
        if self.is_complete() {
            let failed = self.tasks.iter().find(|task| task.lifecycle == Some(Poststop) && !task.succeeded);
            let cause = failed.map(|TaskRecord { status, .. }| format!("task {} {}", status.name, status.message));
            self.ending = Some(cause.map_or((Phase::Succeeded, String::new()), |cause| (Phase::Failed, cause)));
        }
        self.end(Phase::Stopped, String::new());
        self.finished = true;
    }

    /// The first reason to stop a task stands.
    pub(super) fn halt(&mut self, task: usize, purpose: Purpose, now: Time) {
        if self.tasks[task].is_up() {
            self.tasks[task].halt = Some(Halt::new(purpose, now));
        }
    }

    pub(super) fn started(&mut self, task: usize, pid: u32, at: Time) {
        self.first_start.get_or_insert(at);
        let task = &mut self.tasks[task];
        task.leave_waiting();
        task.status.message.clear();
        (task.status.state, task.status.pid, task.status.started_at) = (TaskState::Running, Some(pid), Some(at));
    }

    pub(super) fn failed_to_start(&mut self, index: usize, cause: &str, rules: Rules, now: Time) {
        let task = &mut self.tasks[index];
        task.leave_waiting();
        (task.status.exit_code, task.status.finished_at) = (None, Some(now));
        self.failed(index, format!("failed to start: {}", shorten(cause)), Duration::ZERO, rules, now);
    }

    pub(super) fn exited(&mut self, index: usize, exit: &Exit, rules: Rules) {
        let ((exit_code, cause), at) = (describe(exit), time_of(exit.finished_at));
        let task = &mut self.tasks[index];
        (task.status.pid, task.status.finished_at, task.status.exit_code) = (None, Some(at), exit_code);
        task.status.container.clear();
        let uptime = at.since(task.status.started_at.unwrap_or(at));
        let purpose = task.halt.take().map(|halt| halt.purpose);
        match (purpose, exit.stopped_by) {
            (Some(Purpose::End), _) => task.conclude(false, cause),
            (Some(Purpose::Restart), _) => task.wait(Some(at), format!("{cause}; restarting as it was told to")),
            (Some(Purpose::Failure(reason)), _) => self.failed(index, reason, uptime, rules, at),
            (None, Some(StoppedBy::Agent)) => {
                task.conclude(false, cause);
                // Already so, unless the order could not be stored.
                self.end(Phase::Stopped, String::new());
            }
            (None, None) if exit.is_unseen && task.lifecycle.is_none() && rules.job_type.is_batch() => {
                task.conclude(false, "ended while its supervisor or Docker was away, and may have succeeded".into());
                task.status.exit_code = None;
                self.outcome_unknown = true;
                self.fail_for(index);
            }
            // The task is not at fault in these three, so it starts again at once and nothing is counted.
            (None, _) if exit.outcome == Outcome::Lost || exit.is_unseen => task.wait(None, cause),
            (None, Some(StoppedBy::Supervisor)) => task.wait(None, "was stopped by its supervisor or by Docker".into()),
            (None, Some(StoppedBy::LostNetwork)) => task.wait(None, "lost the network of its group".into()),
            (None, None) if exit_code == Some(0) && task.is_meant_to_end(rules.job_type) => task.conclude(true, cause),
            (None, None) => self.failed(index, cause, uptime, rules, at),
        }
        let was_interrupted = exit.outcome == Outcome::Lost || exit.stopped_by == Some(StoppedBy::Supervisor);
        self.awaiting_word |= was_interrupted && !rules.replaceable;
    }

    fn failed(&mut self, index: usize, cause: String, uptime: Duration, rules: Rules, now: Time) {
        if self.ending.is_some() {
            return self.tasks[index].conclude(false, cause);
        }
        if !rules.job_type.is_batch() {
            self.tasks[index].count_crash(&cause, uptime);
        }
        if !self.tasks[index].retry(&cause, rules, now) {
            self.fail_for(index);
        }
    }
}
