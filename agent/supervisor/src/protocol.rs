//! What the agent and the supervisor say on the Unix socket `socket` in the supervisor's folder.
//!
//! Each message is one line of JSON. The agent sends a [`Hello`], and the supervisor answers with a [`Greeting`].
//! After a welcome the agent sends numbered [`Call`]s, which are carried out in order. The supervisor sends
//! [`Message`]s: one reply for each call, and each exit as it happens.
//!
//! ```text
//! > {"version":1,"lifetime":"independent"}
//! < {"version":1,"type":"welcome","pid":812,"tasks":[]}
//! > {"call":1,"request":{"type":"signal","id":"web/0","signal":1}}
//! < {"type":"reply","call":1,"result":{"Err":{"type":"unknown_task"}}}
//! ```
//!
//! A supervisor keeps running through upgrades of its agent, so both sides ignore unknown fields, the agent ignores
//! unknown messages, and the supervisor refuses unknown requests and carries on. A field that must not be ignored
//! (the user to run as, say) therefore needs a request type of its own, or a word in the welcome. [`VERSION`] changes
//! only when these rules are not enough.
//! Whatever the version, the first line in each direction has the field `version`; on a mismatch the
//! supervisor sends that, hangs up and changes nothing.
//!
//! One agent is served at a time. A welcome cuts off the previous connection together with its unread calls, so the
//! list in the welcome and the exits that follow it are the whole truth.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Context, Exit, Hierarchy, Signal, StartError, StopPolicy, Task, TaskId, TaskSpec};

pub(crate) const VERSION: u32 = 1;

/// Above the 6 MiB that Linux allows at most for arguments and environment together.
pub(crate) const MAX_CALL_BYTES: usize = 8 << 20;

/// When the supervisor ends. The first agent to connect decides it. SIGTERM stops all tasks and ends it either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Lifetime {
    /// Tasks outlive the agent. The supervisor exits once it has no agent, tasks, sockets or unforgotten exits.
    Independent,
    /// When the agent's connection ends, the supervisor stops all tasks, allowing each 5 s at most, and exits.
    TiedToAgent,
}

/// The part of the first line that every version understands.
#[derive(Serialize, Deserialize)]
pub(crate) struct Versioned {
    pub version: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Hello {
    pub version: u32,
    pub lifetime: Lifetime,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Greeting {
    pub version: u32,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Verdict {
    Welcome {
        pid: u32,
        tasks: Vec<Task>,
        cgroups: Option<Hierarchy>,
        /// It heeds [`Confinement::network`](crate::Confinement::network).
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        #[schemars(extend("x-since" = "0.2.0"))]
        joins_networks: bool,
        /// It heeds [`TaskSpec::ports`].
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        #[schemars(extend("x-since" = "0.2.0"))]
        holds_sockets: bool,
    },
    /// Shutting down, or tied to another agent.
    Busy,
    /// The agent asked to be tied to a supervisor whose tasks were promised to outlive it.
    Independent,
    Incompatible,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Call<R> {
    pub call: u64,
    pub request: R,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(clippy::large_enum_variant)] // Only one exists at a time.
pub(crate) enum Request {
    Start {
        spec: TaskSpec,
    },
    Stop {
        id: TaskId,
        policy: StopPolicy,
    },
    Signal {
        id: TaskId,
        signal: Signal,
    },
    Describe {
        id: TaskId,
    },
    Forget {
        id: TaskId,
    },
    /// Answered only when every process is gone and the folder is free.
    Shutdown {
        grace: Duration,
    },
}

pub(crate) type Reply = Result<Option<Answer>, Refusal>;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Answer {
    Started(Task),
    Described(Context),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Message {
    Reply {
        call: u64,
        result: Reply,
    },
    Exited {
        id: TaskId,
        exit: Exit,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Refusal {
    Start(StartError),
    UnknownTask,
    NotRunning,
    StillRunning,
    ShuttingDown,
    Signal {
        errno: i32,
    },
    #[serde(other)]
    Unsupported,
}

pub(crate) fn encode(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Hello>("hello")
            .with::<Greeting>("greeting")
            .with::<Call<Request>>("call")
            .with::<Message>("message")
            .assert_compatible("supervisor-protocol");
    }
}
