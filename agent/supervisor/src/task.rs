//! How to run a task, and why that failed. These types also travel on the wire and into the task table, so
//! a new field needs a default.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Confinement, StopPolicy, TaskId};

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
    /// Heeded if the supervisor [holds sockets](crate::Supervisor::holds_sockets).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = "0.2.0"))]
    pub ports: Option<Ports>,
}

/// Where a task takes TCP connections on the machine's network. `[::]` stands for every address, of IPv4 too.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Ports {
    /// A socket, with the connections that wait in it, passes only between tasks of one owner.
    pub owner: String,
    /// The supervisor listens on these, and the task gets them as its descriptors from 3 up.
    pub sockets: Vec<Socket>,
    /// The task binds these itself, so a socket that is in their way and has no task is closed.
    pub bound_by_task: Vec<SocketAddr>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Socket {
    /// For `LISTEN_FDNAMES`, so it has no `:`.
    pub name: String,
    pub address: SocketAddr,
}

impl TaskSpec {
    /// Those that the supervisor is to pass to it.
    pub fn sockets(&self) -> &[Socket] {
        self.ports.as_ref().map_or(&[], |ports| &ports.sockets)
    }
}

// Written out because the command and the environment may hold secrets.
impl fmt::Debug for TaskSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("TaskSpec")
            .field("id", &self.id)
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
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
        Self {
            kind: StartErrorKind::Invalid,
            message: message.into(),
        }
    }
}
