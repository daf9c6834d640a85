//! The phase and the message that a record shows. No I/O.

use std::collections::BTreeSet;

use orch_api::{Lifecycle, Phase, TaskState};

use super::Record;
use super::task::TaskRecord;
use crate::ledger::Report;

impl Record {
    /// The status, but for readiness, services and prefetching. `obstacle` says what outside the record holds it up.
    pub(crate) fn report(&self, finish_is_stored: bool, obstacle: Option<&str>) -> Report {
        let has_started = |task: &TaskRecord| task.lifecycle.is_some() || task.status.started_at.is_some();
        let is_running = !self.tasks.is_empty() && self.tasks.iter().all(has_started);
        let phase = if is_running { Phase::Running } else { Phase::Pending };
        let (phase, message) = match (&self.ending, obstacle) {
            (Some(ending), _) if self.finished && finish_is_stored => ending.clone(),
            (_, Some(obstacle)) => (phase, obstacle.into()),
            _ => (phase, self.explain_wait().unwrap_or_default()),
        };
        let (inputs, input_failure) = self.inputs();
        let images = BTreeSet::from_iter(self.tasks.iter().map(|task| &task.image).filter(|image| !image.is_empty()));
        Report {
            crashes: self.crashes().cloned().map(Box::new),
            images: images.into_iter().cloned().collect(),
            inputs,
            input_failure,
            outcome_unknown: self.outcome_unknown,
            phase,
            message,
            tasks: self.tasks.iter().map(|task| task.status.clone()).collect(),
            health: self.health.verdict,
            restart_request: self.restart_request,
            restart_done: self.restart_done,
            ..Report::default()
        }
    }

    fn explain_wait(&self) -> Option<String> {
        let waiting = || self.tasks.iter().filter(|task| task.is(TaskState::Waiting));
        let running =
            |stage| self.tasks.iter().find(|task| task.lifecycle == Some(stage) && task.is(TaskState::Running));
        match &self.ending {
            Some((Phase::Failed, cause)) => Some(format!("{cause}; stopping the other tasks")),
            // The order to stop is otherwise reason enough.
            Some(_) => Some(format!("waiting for the poststop task {}", running(Lifecycle::Poststop)?.status.name)),
            None if self.awaiting_word => Some("waiting for the cluster to confirm that it is still wanted".into()),
            None => match waiting().find(|task| !task.status.message.is_empty()) {
                Some(TaskRecord { status, .. }) => Some(format!("task {} {}", status.name, status.message)),
                None => self.crash_loop().map(|crashes| format!("it keeps crashing: {crashes}")).or_else(|| {
                    let prestart = running(Lifecycle::Prestart).map(|task| &task.status.name);
                    prestart.map(|name| format!("waiting for the prestart task {name}")).or(self.reload_failure())
                }),
            },
        }
    }

    /// What it waits for that is no trouble, and so gives way to any that there is.
    pub(super) fn remark(&self) -> Option<String> {
        let mut tasks = self.tasks.iter().filter(|task| task.is_up() && self.ending.is_none());
        let of_task = tasks.find_map(|TaskRecord { status, lifecycle, inputs, .. }| match lifecycle {
            Some(Lifecycle::Poststart) => Some(format!("waiting for the poststart task {}", status.name)),
            _ => inputs.is_taking.then(|| format!("task {} is taking its changed inputs", status.name)),
        });
        let asks = self.restart_request > self.restart_done && self.ending.is_none();
        of_task.or_else(|| asks.then(|| "its inputs have changed; waiting for its turn to take them".into()))
    }
}
