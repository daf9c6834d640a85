//! The parent of an agent's process tasks, and the agent's way to talk to it. Linux only.
//!
//! Each agent has one supervisor: a single-threaded process that starts tasks, writes their logs and keeps their
//! exits. The agent can therefore be killed or upgraded without a task noticing.
//!
//! - [`serve`] is the supervisor process. `server/table.rs` describes what it stores, and `server/orphans.rs` what
//!   happens when it dies itself.
//! - [`serve_launches`] starts supervisors in a service of their own.
//! - [`Supervisor`] is the agent's client. `protocol.rs` describes the wire format.
//! - [`Abandoned`] is a task that no supervisor can be asked about, as after the loss of the folder.
//! - [`Confinement`] is what holds a task in: a cgroup, a user and mounts of its own.
//! - [`Ports`] asks for listening sockets that outlive the task. `server/sockets.rs` describes their life.
//! - [`read_logs`] reads a task's output, with or without a supervisor. `logs/record.rs` describes the files.

mod cgroup;
mod client;
mod confinement;
mod folder;
mod logs;
mod protocol;
mod server;
mod task;
mod view;

pub use cgroup::{Hierarchy, Limits, Usage};
pub use client::{CallError, ConnectError, Connection, Exits, Launcher, Supervisor};
pub use confinement::{Confinement, Context, Identity};
pub use logs::{LogError, LogOptions, LogRelay, read_logs};
// The supervisor knows nothing of restarts, so to it each attempt is a task.
pub use orch_agent_core::{Attempt as Task, Exit, Outcome, Signal, StopPolicy, StoppedBy, TaskId, UnknownSignal};
pub use protocol::Lifetime;
pub use server::{
    Abandoned, ServeError, Trace, dismiss_predecessors, kill_family, serve, serve_launches, session_of, session_usage,
    set_aside,
};
pub use task::{LogSpec, Ports, Socket, StartError, StartErrorKind, TaskSpec};
pub use view::{Bind, Passage, View};
