//! What a task is, before, while and after it runs. These types also travel on the wire and into the task table, so
//! a new field needs a default.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Confinement, Signal};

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

/// How to run a task. It gets a session of its own, `/dev/null` as stdin and default signal handling.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct TaskSpec {
    pub id: TaskId,
    /// Stored with each log line. It must differ from that of the previous run in the same log folder.
    pub attempt: u32,
    /// The program and its arguments. A program without a slash is looked up in the `PATH` of `environment`, or in
    /// `/usr/local/bin:/usr/bin:/bin` if there is none.
    pub command: Vec<String>,
    /// The whole environment: nothing is inherited.
    pub environment: BTreeMap<String, String>,
    pub working_directory: PathBuf,
    pub logs: LogSpec,
    /// How the supervisor stops the task when it has to do so unasked.
    pub stop: StopPolicy,
    pub confinement: Confinement,
    /// Its work would be done again if it were restarted, so the successor of a dead supervisor lets it finish.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("x-since" = "0.2.0"))]
    pub runs_to_completion: bool,
}

// Written out because the command and the environment may hold secrets.
impl fmt::Debug for TaskSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("TaskSpec").field("id", &self.id).field("attempt", &self.attempt).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogSpec {
    /// Shared by the successive attempts of one task, and by nothing else. Created if missing; never removed.
    pub directory: PathBuf,
    /// Raised to 1 if lower.
    pub max_files: u32,
    /// Raised to 1 KiB if lower.
    pub max_file_bytes: u64,
}

/// Send `signal` to the task's process group, then SIGKILL after `timeout`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StopPolicy {
    pub signal: Signal,
    pub timeout: Duration,
}

impl Default for StopPolicy {
    fn default() -> Self {
        Self { signal: Signal::TERM, timeout: Duration::from_secs(5) }
    }
}

/// A task that was started and is not yet forgotten.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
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
    /// Of a task that ended by itself just now, with nothing else to tell.
    pub fn new(outcome: Outcome) -> Self {
        let (stopped_by, dropped_log_bytes, out_of_memory, is_unseen) = Default::default();
        Self { outcome, finished_at: Timestamp::now(), stopped_by, dropped_log_bytes, out_of_memory, is_unseen }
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
    /// Through [`crate::Supervisor::stop`].
    Agent,
    /// The supervisor shut down or ended an orphan, or Docker was told to stop it. The task is not at fault.
    Supervisor,
    /// It is a container, and the network that it shared was gone. The task is not at fault.
    LostNetwork,
}

/// Why a task did not start. Nothing ran, and the id is still free.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
pub struct StartError {
    pub kind: StartErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StartErrorKind {
    /// The spec can never run: an empty command, a NUL byte, arguments that are too long.
    Invalid,
    /// The program, or the interpreter that it names, does not exist.
    NotFound,
    PermissionDenied,
    /// The program is neither a binary for this machine nor a script with a `#!` line.
    BadFormat,
    WorkingDirectory,
    /// The node is out of processes, memory, descriptors or disk.
    OutOfResources,
    #[serde(other)]
    Other,
}

impl StartError {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self { kind: StartErrorKind::Invalid, message: message.into() }
    }
}
