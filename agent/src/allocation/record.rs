//! What is stored about an allocation, and how the starts and ends of its processes change it. No I/O.

use std::collections::HashMap;
use std::time::Duration;

use orch_api::{JobType, Phase, RestartPolicy, Span, TaskState, TaskStatus, Time};
use orch_supervisor::{Exit, Outcome, StoppedBy, Task, TaskId};
use serde::{Deserialize, Serialize};

use super::restart::{self, Verdict, Window};
use crate::drivers::task_id;
use crate::ledger::{Assignment, Report};
use crate::versions::VersionKey;

/// In characters. A cause can quote a command of any length.
const LONGEST_CAUSE: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub assignment: Assignment,
    /// The job version in force. None, and no tasks, until one has been fetched.
    pub version: Option<VersionKey>,
    pub tasks: Vec<TaskRecord>,
    /// The boot of the machine in which this was last true.
    pub boot: String,
    /// Nothing may start until the cluster shows that it still wants the allocation.
    pub awaiting_word: bool,
    /// The phase that it will finish in, and why, once no process is left.
    pub ending: Option<(Phase, String)>,
    pub finished: bool,
}

/// A start is not stored, only the attempt before it: the supervisor knows whether that attempt has a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskRecord {
    pub status: TaskStatus,
    /// Numbers the process that runs, or will run next.
    pub attempt: u32,
    /// When to restart it. None if its next start is no restart.
    pub due: Option<Time>,
    pub window: Window,
    /// The allocation fails if the cluster hears of this before `due`.
    pub exhausted: bool,
    pub succeeded: bool,
}

/// The part of the job that says what follows an exit.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub job_type: JobType,
    pub restart: &'a RestartPolicy,
    /// `disconnect.replace`.
    pub replaceable: bool,
}

pub(super) fn time_of(timestamp: jiff::Timestamp) -> Time {
    Time::default() + Duration::from_millis(timestamp.as_millisecond().try_into().unwrap_or(0))
}

impl TaskRecord {
    pub(super) fn new(name: &str) -> Self {
        Self { status: TaskStatus { name: name.into(), ..TaskStatus::default() }, ..Self::default() }
    }

    pub(super) fn is(&self, state: TaskState) -> bool {
        self.status.state == state
    }

    fn leave_waiting(&mut self) {
        self.status.restarts = self.status.restarts.saturating_add(self.due.take().is_some().into());
        self.exhausted = false;
    }
}

impl Record {
    pub(super) fn process_id(&self, task: usize) -> TaskId {
        let task = &self.tasks[task];
        task_id(self.assignment.uid, &task.status.name, task.attempt)
    }

    /// Brings a stored record up to date with what the supervisor has, and takes its processes out of `found`.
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
            match (found.remove(&self.process_id(index)), self.tasks[index].is(TaskState::Waiting)) {
                (Some(process), true) => self.started(index, process.pid, time_of(process.started_at)),
                (None, true) => {
                    // This attempt may have run, and written to the log, without the supervisor remembering it.
                    let task = &mut self.tasks[index];
                    task.attempt = task.attempt.wrapping_add(1);
                    interrupted |= task.due.is_none();
                    // It may also have run well for days.
                    task.exhausted = false;
                }
                (_, false) => {}
            }
        }
        self.boot = boot.into();
        self.awaiting_word |= interrupted && !replaceable;
    }

    /// The first cause to end it stands.
    pub(super) fn end(&mut self, phase: Phase, message: String) {
        self.ending.get_or_insert((phase, message));
    }

    pub(super) fn fail_for(&mut self, task: usize) {
        let TaskStatus { name, message, .. } = &self.tasks[task].status;
        self.end(Phase::Failed, format!("task {name} {message}"));
    }

    pub(super) fn finish(&mut self) {
        if !self.tasks.is_empty() && self.tasks.iter().all(|task| task.succeeded) {
            self.ending = Some((Phase::Succeeded, String::new()));
        }
        for task in &mut self.tasks {
            task.status.state = TaskState::Ended;
            // What was to follow no longer will.
            if task.due.take().is_some() && !task.exhausted {
                task.status.message.truncate(task.status.message.rfind(';').unwrap_or(usize::MAX));
            }
        }
        self.end(Phase::Stopped, String::new());
        self.finished = true;
    }

    pub(super) fn started(&mut self, task: usize, pid: u32, at: Time) {
        let task = &mut self.tasks[task];
        task.leave_waiting();
        task.status.message.clear();
        (task.status.state, task.status.pid, task.status.started_at) = (TaskState::Running, Some(pid), Some(at));
    }

    pub(super) fn failed_to_start(&mut self, task: usize, cause: &str, rules: Rules, now: Time) {
        self.tasks[task].leave_waiting();
        self.tasks[task].status.exit_code = None;
        let cause: String = cause.chars().take(LONGEST_CAUSE).collect();
        self.judge(task, false, format!("failed to start: {cause}"), rules, now);
    }

    pub(super) fn exited(&mut self, index: usize, exit: &Exit, rules: Rules) {
        let (exit_code, mut cause) = match exit.outcome {
            Outcome::Exited(code) => (Some(code), format!("exited with code {code}")),
            Outcome::Signaled(signal) => (Some(128 + signal.number()), format!("was killed by {signal}")),
            Outcome::Lost => (None, "was interrupted by a reboot or the loss of its supervisor".into()),
        };
        if exit.dropped_log_bytes > 0 {
            cause += &format!(" ({} bytes of its output could not be stored)", exit.dropped_log_bytes);
        }
        let at = time_of(exit.finished_at);
        let status = &mut self.tasks[index].status;
        (status.pid, status.finished_at, status.exit_code) = (None, Some(at), exit_code);
        match (exit.stopped_by, exit.outcome) {
            (Some(StoppedBy::Agent), _) => {
                (status.state, status.message) = (TaskState::Ended, cause);
                // Already so, unless the order could not be stored.
                self.end(Phase::Stopped, String::new());
            }
            (_, Outcome::Lost) => self.interrupted(index, cause, rules),
            (Some(StoppedBy::Supervisor), _) => self.interrupted(index, "ended with its supervisor".into(), rules),
            (None, _) => self.judge(index, exit_code == Some(0), cause, rules, at),
        }
    }

    /// The task is not at fault, so it starts again at once and nothing is counted.
    fn interrupted(&mut self, task: usize, cause: String, rules: Rules) {
        let task = &mut self.tasks[task];
        (task.status.state, task.status.message) = (TaskState::Waiting, cause);
        task.attempt = task.attempt.wrapping_add(1);
        self.awaiting_word |= !rules.replaceable;
    }

    fn judge(&mut self, index: usize, succeeded: bool, cause: String, rules: Rules, now: Time) {
        let task = &mut self.tasks[index];
        let verdict;
        (verdict, task.window) = restart::after_exit(rules.restart, rules.job_type, succeeded, task.window, now);
        task.attempt = task.attempt.wrapping_add(1);
        task.status.finished_at = Some(now);
        task.succeeded = verdict == Verdict::Done;
        task.exhausted = matches!(verdict, Verdict::FailOrRestart(_));
        let used_up = || format!("{cause}; no restart attempts are left");
        (task.status.state, task.due, task.status.message) = match verdict {
            Verdict::Done => (TaskState::Ended, None, cause),
            Verdict::Restart(_) if self.ending.is_some() => (TaskState::Ended, None, cause),
            Verdict::Restart(due) => {
                (TaskState::Waiting, Some(due), format!("{cause}; restarting after {}", Span(due.since(now))))
            }
            Verdict::FailOrRestart(due) => (TaskState::Waiting, Some(due), used_up()),
            Verdict::Fail => (TaskState::Ended, None, used_up()),
        };
        if verdict == Verdict::Fail {
            self.fail_for(index);
        }
    }

    /// The status to show. `obstacle` says what outside the record keeps the allocation waiting.
    pub(super) fn report(&self, finish_is_stored: bool, obstacle: Option<&str>) -> Report {
        let tasks: Vec<_> = self.tasks.iter().map(|task| task.status.clone()).collect();
        let all_started = !tasks.is_empty() && tasks.iter().all(|task| task.started_at.is_some());
        let phase = if all_started { Phase::Running } else { Phase::Pending };
        let (phase, message) = match (&self.ending, obstacle) {
            (Some(ending), _) if self.finished && finish_is_stored => ending.clone(),
            (_, Some(obstacle)) => (phase, obstacle.into()),
            (Some((Phase::Failed, cause)), _) => (phase, format!("{cause}; stopping the other tasks")),
            // The order to stop is reason enough, and saying more would cost a write.
            (Some(_), _) => (phase, String::new()),
            _ if self.awaiting_word => (phase, "waiting for the cluster to confirm that it is still wanted".into()),
            _ => {
                let waiting = tasks.iter().find(|task| task.state == TaskState::Waiting && !task.message.is_empty());
                (phase, waiting.map(|task| format!("task {} {}", task.name, task.message)).unwrap_or_default())
            }
        };
        Report { phase, message, tasks }
    }
}
