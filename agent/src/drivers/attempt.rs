//! How one attempt of a task is named, and what is known of it.

pub(crate) use orch_agent_core::{AllocationLabels, AttemptInfo, allocation_of, task_id, task_of};
use orch_api::{DriverName, Uid};
use orch_supervisor::{LogSpec, StopPolicy, Task, Trace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Who should ask the drivers for exits again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wake {
    Allocation(Uid),
    All,
}

/// `label` is given the name of each field.
pub(super) fn read_labels(cluster_id: Uid, label: impl Fn(&str) -> String) -> AllocationLabels {
    AllocationLabels {
        cluster_id,
        namespace: label("namespace"),
        allocation: label("allocation"),
        job: label("job"),
        group: label("group"),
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
        if self.container.is_some() {
            DriverName::Docker
        } else {
            DriverName::Process
        }
    }
}
