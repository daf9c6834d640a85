//! What can be said of a task's driver whether or not this node has it.

use orch_agent_core::Capabilities;
use orch_api::{Group, Task};
use orch_supervisor::{LogSpec, StopPolicy, Trace};

use crate::drivers::REGISTERED;
use crate::drivers::attempt::TaskHandle;
use crate::drivers::driver::Registration;

fn registration(task: &Task) -> Option<&'static Registration> {
    REGISTERED
        .iter()
        .find(|registration| registration.name == task.driver())
}

pub(crate) fn capabilities(task: &Task) -> Capabilities {
    registration(task)
        .map(|registration| registration.capabilities)
        .unwrap_or_default()
}

pub(super) fn title(task: &Task) -> &'static str {
    registration(task).map_or(task.driver().as_str(), |registration| registration.title)
}

/// Whether a mount that the agent makes in the task's folders reaches the task. Blocks, briefly.
pub(crate) fn sees_agent_mounts(task: &Task) -> bool {
    registration(task).is_some_and(|registration| (registration.sees_agent_mounts)())
}

/// For an attempt that runs.
pub(crate) fn task_handle(
    task: &Task,
    group: &Group,
    attempt: orch_supervisor::Task,
    stop: StopPolicy,
    logs: LogSpec,
) -> TaskHandle {
    let mut handle = TaskHandle {
        trace: Trace::of(attempt.pid),
        task: attempt,
        stop,
        container: None,
    };
    if let Some(registration) = registration(task) {
        (registration.complete_handle)(&mut handle, group, logs);
    }
    handle
}
