//! How an allocation is doing.

use std::net::Ipv4Addr;

use crate::kinds::prelude::*;
use crate::{Crashes, Input, ServiceInstance};

/// What the node reports, and what controllers conclude while it cannot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct AllocationStatus {
    pub phase: Phase,
    /// Why it is in this phase.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: Vec<TaskStatus>,
    /// Its own, on the service network.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub address: Option<Ipv4Addr>,
    /// Whether its main tasks run and its checks pass, just now.
    #[serde(skip_serializing_if = "is_default")]
    pub ready: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub health: Health,
    /// Those of its services that are healthy just now.
    #[serde(skip_serializing_if = "is_default")]
    pub services: Vec<ServiceInstance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefetch: Option<Box<Prefetch>>,
    /// Of the task that has the most.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub crashes: Option<Box<Crashes>>,
    /// The images that its tasks run, written as in `spec.images`. One that no registry holds is left out.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub images: Vec<String>,
    /// The secrets and config maps as the node last saw them. The tasks have them, unless it asks for a turn.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub inputs: Vec<Input>,
    /// Why the tasks cannot be given those, and keep what they have.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub input_failure: String,
    /// Why what a running task has from Vault is not being renewed or brought up to date.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub vault_trouble: String,
    /// A fault of its node keeps a task from starting, so it moves if it can.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub stranded: bool,
    /// Its batch work ended with nothing watching, and may have succeeded. It is not tried again unasked.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub outcome_unknown: bool,
    /// Above `restartDone` while changed inputs wait for `spec.restartGrant`.
    #[serde(skip_serializing_if = "is_default")]
    pub restart_request: u32,
    /// The last grant that the node acted on. `health` is `Starting` again in the same report.
    #[serde(skip_serializing_if = "is_default")]
    pub restart_done: u32,
    /// Counts the node's reports, so that one which was held up on its way cannot undo a later one.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub report_number: u32,
    /// When its silent node was given up, which `disconnect.lostAfter` counts from. A report from the node clears this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given_up_at: Option<Time>,
    /// The rescheduler's verdict. A change of phase clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
}

fields! {

    /// How the pulls for `spec.nextVersion` ended.
    pub struct Prefetch {
        pub version: String,
        /// Why they fail; the node keeps trying. Empty once the images are there.
        pub failure: String,
    }

}

/// The node's verdict on a start, which `update` describes. It stands until the next turn, or a relapse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Health {
    #[default]
    Starting,
    /// It was ready for `minHealthyTime` without a break.
    Healthy,
    /// It was not within `healthyDeadline`, keeps crashing or failing its checks, or failed to reload. It may still turn healthy.
    Unhealthy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Stopped,
    /// Its node stayed silent past `disconnect.lostAfter`, or is gone.
    Lost,
    /// Its node is silent.
    Unknown,
}

impl Phase {
    /// The node has reported that no process is left. These phases are final.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Stopped)
    }

    /// It may or may not be running.
    pub fn is_in_doubt(self) -> bool {
        matches!(self, Self::Lost | Self::Unknown)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct TaskStatus {
    #[schemars(with = "String")]
    pub name: Text,
    pub state: TaskState,
    /// Why it waits, or how it last ended.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// The id of its container.
    #[serde(skip_serializing_if = "is_default")]
    pub container: String,
    pub restarts: u32,
    /// When its latest process started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When a process of it last ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// Of the process that last ended; 128 plus the number of a signal that killed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaskState {
    /// Not started yet, or between restarts.
    #[default]
    Waiting,
    Running,
    Ended,
}

/// Whether and when another allocation takes over the slot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Replacement {
    pub state: ReplacementState,
    /// When the wait ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_at: Option<Time>,
    /// The `spec.attempt` of the replacement.
    pub attempt: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReplacementState {
    /// Backing off until `dueAt`.
    #[default]
    Waiting,
    /// The scheduler may replace it now.
    Due,
    /// `reschedule.attempts` are used up.
    Exhausted,
    /// It may still be running, and `disconnect.replace` is false.
    Forbidden,
}
