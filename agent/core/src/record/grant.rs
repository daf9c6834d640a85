//! An allocation asks for a restart grant when its inputs have changed, takes them once it has that, and must then
//! become healthy anew.

use orch_api::{TaskState, Time};

use super::Record;
use super::restart::Window;
use super::stop::StopPurpose;
use super::task::TaskRecord;

impl Record {
    /// Brings the request in line with the tasks. It is taken back if their inputs return to what they have.
    pub(crate) fn update_restart_request(&mut self) {
        let asks = |task: &TaskRecord| task.stale || (task.inputs.status.is_outdated && !task.inputs.is_updating);
        let asks = self.tasks.iter().filter(|task| !task.is(TaskState::Ended)).any(asks);
        self.restart_request = self.restart_done.saturating_add(asks.into());
    }

    /// The task has been given files that it reads only when it starts.
    pub(crate) fn require_restart(&mut self, task: usize, at_once: bool, now: Time) {
        if at_once || self.tasks[task].inputs.is_updating {
            self.begin_stop(task, StopPurpose::Restart, now);
        } else {
            self.tasks[task].stale = true;
        }
    }

    /// Acts on the cluster's grant. What went wrong before may be mended now, so it no longer counts.
    pub(crate) fn apply_grant(&mut self, now: Time) {
        self.restart_done = self.assignment.spec.restart_grant;
        self.health.begin(now);
        for index in 0..self.tasks.len() {
            if std::mem::take(&mut self.tasks[index].stale) {
                self.begin_stop(index, StopPurpose::Restart, now);
            }
            let task = &mut self.tasks[index];
            task.crashes = None;
            task.window = Window::default();
            task.exhausted = false;
            task.hasten(now);
            task.inputs.reload_failure.clear();
            // Any other takes them when it starts.
            task.inputs.status.is_outdated &= task.is_up();
            task.inputs.is_updating = task.inputs.status.is_outdated;
        }
        self.update_restart_request();
    }

    pub(crate) fn reload_failure(&self) -> Option<String> {
        let task = self
            .tasks
            .iter()
            .find(|task| task.is_up() && !task.inputs.reload_failure.is_empty())?;
        Some(format!(
            "task {} failed to reload: {}",
            task.status.name, task.inputs.reload_failure
        ))
    }
}
