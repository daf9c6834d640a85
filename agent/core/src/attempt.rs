//! One attempt of a task, while and after it runs. These types also travel to the supervisor and into its task table,
//! so a new field needs a default.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use orch_api::Uid;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::signal::Signal;

/// Names one run of a task, in 1 to 255 bytes without control characters. Give each attempt an id of its own, such
/// as `ALLOCATION/TASK/ATTEMPT`, so that a repeated start cannot be confused with a restart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct TaskId(String);

impl TaskId {
    pub fn new(id: impl Into<String>) -> Self {
        Self(id.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Names one attempt of a task, to any driver.
pub fn task_id(allocation: Uid, task: &str, attempt: u32) -> TaskId {
    TaskId::new(format!("{allocation}/{task}/{attempt}"))
}

pub fn task_of(id: &TaskId) -> &str {
    id.as_str().split('/').nth(1).unwrap_or_default()
}

pub fn allocation_of(id: &TaskId) -> Option<Uid> {
    serde_json::from_value(id.as_str().split('/').next()?.into()).ok()
}

/// Send `signal` to the task's process group, then SIGKILL after `timeout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StopPolicy {
    pub signal: Signal,
    pub timeout: Duration,
}

impl Default for StopPolicy {
    fn default() -> Self {
        Self {
            signal: Signal::TERM,
            timeout: Duration::from_secs(5),
        }
    }
}

impl StopPolicy {
    /// `own` is the signal that the task's image asks for, once it runs.
    pub fn of(policy: &orch_api::StopPolicy, own: Option<Signal>) -> Self {
        Self {
            signal: policy.signal.map(Signal::from).or(own).unwrap_or(Signal::TERM),
            timeout: policy.timeout.0,
        }
    }
}

/// One that was started and is not yet forgotten.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub id: TaskId,
    pub attempt: u32,
    pub pid: u32,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// `None` while it runs.
    pub exit: Option<Exit>,
}

/// By the time this is reported, the task's session and cgroup are gone and its output is in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Exit {
    pub outcome: Outcome,
    #[schemars(with = "String")]
    pub finished_at: Timestamp,
    /// `None` if the task ended without being told to stop.
    pub stopped_by: Option<StoppedBy>,
    /// Output that could not be stored, as on a full disk.
    pub dropped_log_bytes: u64,
    /// It failed, and the kernel had killed one of its processes for lack of memory.
    pub out_of_memory: bool,
    /// It ended while nothing watched it, so it may have done its work, whatever `outcome` says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("x-since" = "0.2.0"))]
    pub is_unseen: bool,
}

impl Exit {
    /// Of a task that ended by itself, with nothing else to tell.
    pub fn new(outcome: Outcome, finished_at: Timestamp) -> Self {
        Self {
            outcome,
            finished_at,
            stopped_by: None,
            dropped_log_bytes: 0,
            out_of_memory: false,
            is_unseen: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Exited(i32),
    Signaled(Signal),
    /// The supervisor that started the task died, so its exit status is unknown. The task no longer runs.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StoppedBy {
    /// The agent asked its driver to.
    Agent,
    /// The supervisor shut down or ended an orphan, or Docker was told to stop it. The task is not at fault.
    Supervisor,
    /// It is a container, and the network that it shared was gone. The task is not at fault.
    LostNetwork,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stop_signal_reaches_the_supervisor_as_itself() {
        for name in [
            "SIGHUP", "SIGINT", "SIGQUIT", "SIGKILL", "SIGUSR1", "SIGUSR2", "SIGTERM", "SIGWINCH",
        ] {
            let policy = serde_json::from_value(serde_json::json!({"signal": name})).unwrap();
            assert_eq!(StopPolicy::of(&policy, Some(Signal::KILL)).signal.to_string(), name);
        }
    }
}
