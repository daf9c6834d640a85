//! What an API server asks of an agent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::forward::Destination;
use crate::{Resources, Signal, Uid, V0_2};

/// One line of `GET nodes/NAME/calls`. Empty lines keep the stream alive.
///
/// The agent answers by streaming a POST to `nodes/NAME/calls?id=ID`, with `&refused=true` if the body is a JSON
/// [`Status`](crate::Status) instead. The response begins once the caller has taken the answer, carries the caller's
/// input, and ends when the caller has gone. An agent changes nothing before it begins, so a call that found no answer
/// can be made again.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub id: Uid,
    pub request: CallRequest,
}

/// The answer to `Logs` is text, to `Exec` it is [`exec`](super::exec) frames, and to `Forward` it is
/// [`forward`](super::forward) frames. To the others it is one JSON `Result`, whose error is a `Status`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum CallRequest {
    Logs {
        allocation: Uid,
        options: LogOptions,
    },
    Exec {
        allocation: Uid,
        options: ExecOptions,
    },
    /// Without a task, all that run.
    Restart {
        allocation: Uid,
        task: Option<String>,
    },
    /// Without a task, all that run.
    Signal {
        allocation: Uid,
        task: Option<String>,
        signal: Signal,
    },
    /// Gives a [`Usage`] with those of the tasks that run.
    AllocationUsage {
        allocation: Uid,
        tasks: Vec<String>,
    },
    /// Gives the [`Usage`] of the whole machine.
    NodeUsage {},
    /// Gives a [`FailingTunnel`](super::network::FailingTunnel) for each that there is.
    #[schemars(extend("x-since" = V0_2))]
    Tunnels {},
    /// Gives a local volume that is moving, if its Volume still has this generation.
    #[schemars(extend("x-since" = V0_2))]
    Archive {
        folder: Uid,
        generation: u64,
        part: ArchivePart,
    },
    /// A local volume is to come here, so the agent must watch its Volumes.
    #[schemars(extend("x-since" = V0_2))]
    Invitation {},
    /// Opens a TCP connection to the allocation.
    #[schemars(extend("x-since" = V0_2))]
    Forward {
        allocation: Uid,
        destination: Destination,
    },
}

/// What `GET volumes/NAME/archive` gives. The query has `generation`, and `skip` for the entries.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ArchivePart {
    /// A tar file, without its first entries.
    Entries { skip: u64 },
    /// A JSON `Result` with a digest of all the files. Spaces come first, for as long as that takes.
    Digest {},
}

/// The query of `GET allocations/NAME/log`, with `task` always set by the time an agent sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LogOptions {
    pub task: String,
    pub follow: bool,
    pub tail_lines: Option<u64>,
    pub since_seconds: Option<u64>,
    pub timestamps: bool,
    pub previous: bool,
    pub limit_bytes: Option<u64>,
}

/// The query of `allocations/NAME/exec`, with `task` always set by the time an agent sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ExecOptions {
    pub task: String,
    pub command: Vec<String>,
    pub stdin: bool,
    pub stdout: bool,
    pub stderr: bool,
    pub tty: bool,
}

/// The answer to `GET nodes/NAME/usage` and `allocations/NAME/usage`: what is really in use just now.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub total: Resources,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskUsage>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskUsage {
    pub name: String,
    pub used: Resources,
}
