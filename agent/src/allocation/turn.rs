//! An allocation asks for a turn when its inputs have changed, takes them in it, and must then turn healthy anew. No I/O.

use orch_api::{Input, TaskState, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Record;
use super::halt::Purpose;
use super::restart::Window;
use super::task::TaskRecord;
use crate::templates::Standing;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct InputsRecord {
    pub standing: Standing,
    /// Its turn has come, and it has yet to be given the inputs or told of them.
    pub is_taking: bool,
    /// Why telling it failed, in its last turn.
    pub reload_failure: String,
}

impl Record {
    /// Brings the request in line with the tasks. It is taken back if their inputs return to what they have.
    pub(super) fn settle_request(&mut self) {
        let asks = |task: &TaskRecord| task.stale || (task.inputs.standing.is_outdated && !task.inputs.is_taking);
        let asks = self.tasks.iter().filter(|task| !task.is(TaskState::Ended)).any(asks);
        self.restart_request = self.restart_done.saturating_add(asks.into());
    }

    /// The task has been given files that it reads only when it starts.
    pub(super) fn require_restart(&mut self, task: usize, now: Time) {
        match self.tasks[task].inputs.is_taking {
            true => self.halt(task, Purpose::Restart, now),
            false => self.tasks[task].stale = true,
        }
    }

    /// Acts on the cluster's grant. What went wrong before may be mended now, so it no longer counts.
    pub(super) fn take_turn(&mut self, now: Time) {
        self.restart_done = self.assignment.spec.restart_grant;
        self.health.begin(now);
        for index in 0..self.tasks.len() {
            if std::mem::take(&mut self.tasks[index].stale) {
                self.halt(index, Purpose::Restart, now);
            }
            let task = &mut self.tasks[index];
            (task.crashes, task.window, task.exhausted) = (None, Window::default(), false);
            task.due.iter_mut().for_each(|due| *due = now);
            task.inputs.reload_failure.clear();
            // Any other takes them when it starts.
            task.inputs.standing.is_outdated &= task.is_up();
            task.inputs.is_taking = task.inputs.standing.is_outdated;
        }
        self.settle_request();
    }

    pub(super) fn reload_failure(&self) -> Option<String> {
        let task = self.tasks.iter().find(|task| task.is_up() && !task.inputs.reload_failure.is_empty())?;
        Some(format!("task {} failed to reload: {}", task.status.name, task.inputs.reload_failure))
    }

    /// What its tasks have seen, and why one cannot be given that. While they differ on an input, it is there twice.
    pub(super) fn inputs(&self) -> (Vec<Input>, String) {
        let readers = || self.tasks.iter().filter(|task| !task.is(TaskState::Ended));
        let mut seen = Vec::from_iter(readers().flat_map(|task| task.inputs.standing.seen.iter().cloned()));
        seen.sort_by(|one, other| (&one.name, &one.revision).cmp(&(&other.name, &other.revision)));
        seen.dedup();
        let refusing = readers().find(|task| !task.inputs.standing.failure.is_empty());
        (
            seen,
            refusing
                .map(|task| format!("task {}: {}", task.status.name, task.inputs.standing.failure))
                .unwrap_or_default(),
        )
    }
}
