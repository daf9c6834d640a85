//! How one attempt of a task is named, and what is known of it.

use orch_api::{DriverName, Uid};
use orch_supervisor::{LogSpec, Signal, StopPolicy, Task, TaskId, Trace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Names one attempt of a task, to any driver.
pub(crate) fn task_id(allocation: Uid, task: &str, attempt: u32) -> TaskId {
    TaskId::new(format!("{allocation}/{task}/{attempt}"))
}

pub(crate) fn task_of(id: &TaskId) -> &str {
    id.as_str().split('/').nth(1).unwrap_or_default()
}

pub(crate) fn allocation_of(id: &TaskId) -> Option<Uid> {
    serde_json::from_value(id.as_str().split('/').next()?.into()).ok()
}

/// Who should ask the drivers for exits again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wake {
    Allocation(Uid),
    All,
}

/// What a driver knows of an attempt besides its exit.
#[derive(Default)]
pub(crate) struct AttemptInfo {
    /// The attempt as it is now, if the driver can learn more of it after it was found.
    pub current: Option<Task>,
    /// How it was to be stopped when it started.
    pub stop: Option<StopPolicy>,
    /// The signal that its image asks to be stopped with, or that its job did when it started.
    pub stop_signal: Option<Signal>,
    /// Such as its container's id, from its start until it is forgotten.
    pub runtime_id: Option<String>,
    /// It can be stopped, but its output and exit code are lost, and no command can be run beside it.
    pub is_abandoned: bool,
}

/// What an attempt itself shows of its allocation. A task can have put anything there, and what is unknown is empty.
#[derive(Clone, Default)]
pub(crate) struct AllocationLabels {
    pub cluster_id: Uid,
    pub namespace: String,
    pub allocation: String,
    pub job: String,
    pub group: String,
}

impl AllocationLabels {
    /// `label` is given the name of each field.
    pub(super) fn read(cluster_id: Uid, label: impl Fn(&str) -> String) -> Self {
        Self {
            cluster_id,
            namespace: label("namespace"),
            allocation: label("allocation"),
            job: label("job"),
            group: label("group"),
        }
    }
}

/// By this a driver finds a running attempt again after the data folder is lost. The agent stores it elsewhere.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Attempt", rename_all = "camelCase")]
pub(crate) struct TaskHandle {
    pub task: Task,
    pub stop: StopPolicy,
    /// Of its main process, if the agent could see that.
    pub trace: Option<Trace>,
    /// None for a process.
    pub container: Option<ContainerFacts>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ContainerFacts {
    pub logs: LogSpec,
    pub shares_network: bool,
}

impl TaskHandle {
    /// The stored form does not name it.
    pub(super) fn driver(&self) -> DriverName {
        if self.container.is_some() { DriverName::Docker } else { DriverName::Process }
    }
}
