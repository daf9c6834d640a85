//! What is stored about one task of an allocation, and what its exits lead to.

use orch_api::{Check, Crashes, JobType, Lifecycle, RestartPolicy, Span, TaskState, TaskStatus, Time, V0_2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::inputs::InputsRecord;
use super::restart::{self, Verdict, Window};
use super::stop::{StopPurpose, StopSequence};
use crate::attempt::{Exit, Outcome};

/// A start is not stored, only the attempt before it: the driver knows whether that attempt has a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskRecord {
    pub status: TaskStatus,
    pub lifecycle: Option<Lifecycle>,
    /// Numbers the process that runs, or will run next.
    pub attempt: u32,
    /// When to restart it. None if its next start is no restart.
    pub due: Option<Time>,
    pub window: Window,
    /// The allocation fails if the cluster hears of this before `due`.
    pub exhausted: bool,
    pub succeeded: bool,
    /// How far its stop sequence has come.
    #[serde(rename = "halt")]
    pub stop: Option<StopSequence>,
    /// When a poststop task must be done.
    pub deadline: Option<Time>,
    /// Its files have changed under it, and it restarts with the next grant.
    pub stale: bool,
    /// The addresses that it was started for: the node's, for Docker's published ports, or its own.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub published_for: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub crashes: Option<Box<Crashes>>,
    #[serde(skip_serializing_if = "is_unused")]
    #[schemars(extend("x-since" = V0_2))]
    pub inputs: InputsRecord,
    /// Its image with the digest that the tag stands for. Empty if it runs the image as the job writes it.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub image: String,
}

fn is_unused(inputs: &InputsRecord) -> bool {
    *inputs == InputsRecord::default()
}

/// The part of the job that says what follows an exit.
#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    pub job_type: JobType,
    pub restart: &'a RestartPolicy,
    /// A second copy would do no harm, so it may start again without asking whether it was replaced.
    pub replaceable: bool,
}

/// Its exit code, and words that follow the task's name.
pub(crate) fn describe(exit: &Exit) -> (Option<i32>, String) {
    let (exit_code, mut cause) = match exit.outcome {
        Outcome::Exited(code) => (Some(code), format!("exited with code {code}")),
        Outcome::Signaled(signal) => (Some(128 + signal.number()), format!("was killed by {signal}")),
        Outcome::Lost => (None, "was interrupted by a reboot or the loss of its supervisor".into()),
    };
    if exit.out_of_memory {
        cause = format!("ran out of memory and {cause}");
    }
    if exit.dropped_log_bytes > 0 {
        cause += &format!(" ({} bytes of its output could not be stored)", exit.dropped_log_bytes);
    }
    (exit_code, cause)
}

impl TaskRecord {
    pub fn new(name: &str, lifecycle: Option<Lifecycle>) -> Self {
        Self {
            status: TaskStatus {
                name: name.into(),
                ..TaskStatus::default()
            },
            lifecycle,
            ..Self::default()
        }
    }

    pub(crate) fn is(&self, state: TaskState) -> bool {
        self.status.state == state
    }

    /// It runs, and is not being stopped.
    pub(crate) fn is_up(&self) -> bool {
        self.is(TaskState::Running) && self.stop.is_none()
    }

    /// It is being stopped for a restart that was asked for, or has been and starts again at once.
    pub(crate) fn is_told_to_restart(&self) -> bool {
        let is_between = self.is(TaskState::Waiting) && self.due.is_some() && self.due == self.status.finished_at;
        is_between
            || self
                .stop
                .as_ref()
                .is_some_and(|stop| stop.purpose == StopPurpose::Restart)
    }

    pub(crate) fn is_checked_by(&self, check: &Check) -> bool {
        if check.task.is_empty() {
            self.lifecycle.is_none()
        } else {
            check.task == self.status.name
        }
    }

    /// A main task or a sidecar.
    pub(crate) fn is_lasting(&self) -> bool {
        matches!(self.lifecycle, None | Some(Lifecycle::Sidecar))
    }

    pub fn is_meant_to_end(&self, job_type: JobType) -> bool {
        !self.is_lasting() || (self.lifecycle.is_none() && job_type.is_batch())
    }

    pub(crate) fn leave_waiting(&mut self) {
        self.status.restarts = self.status.restarts.saturating_add(self.due.take().is_some().into());
        self.exhausted = false;
        self.stale = false;
        self.inputs.is_updating = false;
        self.inputs.reload_failure.clear();
    }

    pub(crate) fn resume_stop(&mut self) {
        if let Some(stop) = &mut self.stop {
            stop.resume();
        }
    }

    /// If it waits for its restart, it need wait no longer.
    pub(crate) fn hasten(&mut self, now: Time) {
        if let Some(due) = &mut self.due {
            *due = now;
        }
    }

    /// Waits for its next attempt.
    pub(crate) fn wait(&mut self, due: Option<Time>, message: String) {
        self.status.state = TaskState::Waiting;
        self.status.message = message;
        self.due = due;
        self.attempt = self.attempt.wrapping_add(1);
        if std::mem::take(&mut self.inputs.is_updating) {
            self.inputs.status.is_outdated = false;
        }
    }

    pub(crate) fn conclude(&mut self, succeeded: bool, message: String) {
        self.status.state = TaskState::Ended;
        self.status.message = message;
        self.succeeded = succeeded;
    }

    /// It was waiting, and what was to follow no longer will.
    pub(crate) fn abandon(&mut self) {
        self.status.state = TaskState::Ended;
        if self.due.take().is_some() && !self.exhausted {
            self.status
                .message
                .truncate(self.status.message.rfind(';').unwrap_or(usize::MAX));
        }
    }

    /// Applies the restart policy to a failure at `now`. False if the task has failed for good.
    pub(crate) fn retry(&mut self, cause: &str, rules: Rules, now: Time) -> bool {
        let (verdict, window) = restart::after_failure(rules.restart, rules.job_type, self.window, now);
        self.window = window;
        self.exhausted = matches!(verdict, Verdict::FailOrRestart(_));
        let used_up = format!("{cause}; no restart attempts are left");
        match verdict {
            Verdict::Restart(due) => {
                self.wait(Some(due), format!("{cause}; restarting after {}", Span(due.since(now))))
            }
            Verdict::FailOrRestart(due) => self.wait(Some(due), used_up),
            Verdict::Fail => self.conclude(false, used_up),
        }
        verdict != Verdict::Fail
    }
}
