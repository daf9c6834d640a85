//! What is stored about an allocation, and how the starts and ends of its tasks change it.

use std::time::Duration;

use orch_api::Lifecycle::{Poststart, Poststop, Prestart, Sidecar};
use orch_api::{Bug, Crashes, Phase, TaskState, TaskStatus, Time, V0_2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::health::HealthRecord;
use super::stop::{StopPurpose, StopSequence};
use super::task::{Rules, TaskRecord, describe};
use crate::assignment::Assignment;
use crate::attempt::{Exit, Outcome, StoppedBy, TaskId, task_id};
use crate::clock::time_of;
use crate::text::shorten;
use crate::version::VersionKey;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub assignment: Assignment,
    /// The job version in force. None, and no tasks, until one has been fetched.
    pub version: Option<VersionKey>,
    /// In the order of the group's.
    pub tasks: Vec<TaskRecord>,
    /// The boot of the machine in which this was last true.
    pub boot: String,
    /// As in [`MachineFacts`](crate::MachineFacts).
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
    #[serde(rename = "awaitingWord")]
    pub awaits_confirmation: bool,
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
    pub(crate) fn attempt_id(&self, task: usize) -> TaskId {
        let task = &self.tasks[task];
        task_id(self.assignment.uid, &task.status.name, task.attempt)
    }

    /// The tasks that run, also while they are being stopped.
    pub(crate) fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.tasks.len()).filter(|task| self.tasks[*task].is(TaskState::Running))
    }

    /// Another task that this one cannot start before.
    pub(crate) fn awaited_by(&self, task: &TaskRecord) -> Option<&TaskRecord> {
        // A task that crashed later on delays no other.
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

    /// It has neither a job version nor an end, and so nothing that is worth storing.
    pub(crate) fn is_blank(&self) -> bool {
        self.version.is_none() && self.ending.is_none()
    }

    /// Whether it is wanted, and none of its tasks has started or failed to.
    pub(crate) fn is_new(&self) -> bool {
        self.ending.is_none() && self.first_start.is_none() && self.tasks.iter().all(|task| task.due.is_none())
    }

    /// Whether all its work has succeeded, which only that of a batch job can.
    pub(crate) fn is_complete(&self) -> bool {
        let is_done = |task: &TaskRecord| task.succeeded || matches!(task.lifecycle, Some(Sidecar | Poststop));
        !self.tasks.is_empty() && self.tasks.iter().all(is_done)
    }

    /// Whether its main tasks and sidecars run, and are to go on.
    pub(crate) fn is_up(&self) -> bool {
        let mut lasting = self.tasks.iter().filter(|task| task.is_lasting());
        self.ending.is_none() && !self.tasks.is_empty() && lasting.all(|task| task.is_up() || task.succeeded)
    }

    /// Whether nothing is left to do or to see before its readiness can count towards health.
    pub(crate) fn is_settled(&self) -> bool {
        let is_busy = |task: &TaskRecord| match task.lifecycle {
            Some(Poststart) => !task.succeeded && !Bug::PoststartIsIgnored.is_planted(),
            _ => task.is_up() && task.inputs.is_updating,
        };
        !self.tasks.iter().any(is_busy) && self.health.moved.is_empty()
    }

    /// Those of the task that has the most.
    pub(crate) fn crashes(&self) -> Option<&Crashes> {
        self.tasks
            .iter()
            .filter_map(|task| task.crashes.as_deref())
            .max_by_key(|crashes| crashes.count)
    }

    pub(crate) fn crash_loop(&self) -> Option<&Crashes> {
        self.crashes().filter(|crashes| crashes.is_loop())
    }

    /// Forgets the crashes of the tasks that have recovered. Returns whether there were any.
    pub(crate) fn forget_old_crashes(&mut self, now: Time) -> bool {
        let mut has_changed = false;
        for task in &mut self.tasks {
            if task.succeeded || task.recovers_at(now).is_some_and(|at| at <= now) {
                has_changed |= task.crashes.take().is_some();
            }
        }
        has_changed
    }

    /// When the next task will have recovered from its crashes.
    pub(crate) fn recovers_at(&self, now: Time) -> Option<Time> {
        self.tasks.iter().filter_map(|task| task.recovers_at(now)).min()
    }

    /// The first cause to end it stands.
    pub(crate) fn end(&mut self, phase: Phase, message: String) {
        self.ending.get_or_insert((phase, message));
    }

    pub(crate) fn fail_for(&mut self, task: usize) {
        let TaskStatus { name, message, .. } = &self.tasks[task].status;
        self.end(Phase::Failed, format!("task {name} {message}"));
    }

    /// Call this once every task has ended.
    pub(crate) fn finish(&mut self) {
        if Bug::StopUndoesBatchWork.is_planted() && self.assignment.stop.is_some() {
            self.ending = None;
        } else if self.is_complete() {
            let failed = self
                .tasks
                .iter()
                .find(|task| task.lifecycle == Some(Poststop) && !task.succeeded);
            let cause = failed.map(|TaskRecord { status, .. }| format!("task {} {}", status.name, status.message));
            self.ending = Some(cause.map_or((Phase::Succeeded, String::new()), |cause| (Phase::Failed, cause)));
        }
        self.end(Phase::Stopped, String::new());
        self.finished = true;
    }

    /// The first reason to stop a task stands.
    pub(crate) fn begin_stop(&mut self, task: usize, purpose: StopPurpose, now: Time) {
        if self.tasks[task].is_up() {
            self.tasks[task].stop = Some(StopSequence::new(purpose, now));
        }
    }

    pub(crate) fn started(&mut self, task: usize, pid: u32, at: Time) {
        self.first_start.get_or_insert(at);
        let task = &mut self.tasks[task];
        task.leave_waiting();
        task.status.message.clear();
        task.status.state = TaskState::Running;
        task.status.pid = Some(pid);
        task.status.started_at = Some(at);
    }

    pub(crate) fn failed_to_start(&mut self, index: usize, cause: &str, rules: Rules, now: Time) {
        let task = &mut self.tasks[index];
        task.leave_waiting();
        task.status.exit_code = None;
        task.status.finished_at = Some(now);
        self.failed(
            index,
            format!("failed to start: {}", shorten(cause)),
            Duration::ZERO,
            rules,
            now,
        );
    }

    pub(crate) fn exited(&mut self, index: usize, exit: &Exit, rules: Rules) {
        let (exit_code, cause) = describe(exit);
        let at = time_of(exit.finished_at);
        let task = &mut self.tasks[index];
        task.status.pid = None;
        task.status.finished_at = Some(at);
        task.status.exit_code = exit_code;
        task.status.container.clear();
        let uptime = at.since(task.status.started_at.unwrap_or(at));
        let may_be_done = exit_code == Some(0) && task.is_meant_to_end(rules.job_type);
        // Work that ends by itself just before it would have been stopped is done.
        let stop = task
            .stop
            .take()
            .filter(|stop| !(may_be_done && stop.is_unannounced && exit.stopped_by.is_none()));
        let purpose = stop.map(|stop| stop.purpose);
        match (purpose, exit.stopped_by) {
            (Some(StopPurpose::End), _) => task.conclude(false, cause),
            (Some(StopPurpose::Restart), _) => task.wait(Some(at), format!("{cause}; restarting as it was told to")),
            (Some(StopPurpose::Failure(reason)), _) => self.failed(index, reason, uptime, rules, at),
            (None, Some(StoppedBy::Agent)) => {
                task.conclude(false, cause);
                // Already so, unless the order could not be stored.
                self.end(Phase::Stopped, String::new());
            }
            (None, None) if exit.is_unseen && task.lifecycle.is_none() && rules.job_type.is_batch() => {
                task.conclude(
                    false,
                    "ended while its supervisor or Docker was away, and may have succeeded".into(),
                );
                task.status.exit_code = None;
                self.outcome_unknown = true;
                self.fail_for(index);
            }
            // The task is not at fault in these three, so it starts again at once and nothing is counted.
            (None, _) if exit.outcome == Outcome::Lost || exit.is_unseen => task.wait(None, cause),
            (None, Some(StoppedBy::Supervisor)) => task.wait(None, "was stopped by its supervisor or by Docker".into()),
            (None, Some(StoppedBy::LostNetwork)) => task.wait(None, "lost the network of its group".into()),
            (None, None) if may_be_done => task.conclude(true, cause),
            (None, None) => self.failed(index, cause, uptime, rules, at),
        }
        // Whoever has only the status, after the loss of the node or of its records, takes a 0 for success.
        let task = &mut self.tasks[index];
        if may_be_done && !task.succeeded && task.is(TaskState::Ended) {
            task.status.exit_code = None;
        }
        let was_interrupted = exit.outcome == Outcome::Lost || exit.stopped_by == Some(StoppedBy::Supervisor);
        self.awaits_confirmation |= was_interrupted && !rules.replaceable;
    }

    fn failed(&mut self, index: usize, cause: String, uptime: Duration, rules: Rules, now: Time) {
        if self.ending.is_some() {
            return self.tasks[index].conclude(false, cause);
        }
        if !rules.job_type.is_batch() && !Bug::CrashLoopIsHidden.is_planted() {
            self.tasks[index].count_crash(&cause, uptime);
        }
        if !self.tasks[index].retry(&cause, rules, now) {
            self.fail_for(index);
        }
    }
}
