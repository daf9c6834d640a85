//! Work that runs beside a runner, so that none of it delays another task.

use std::time::Duration;

use super::check_monitor::CheckMonitor;
use crate::attempt::TaskId;
use crate::version::VersionKey;

/// A task may take connections in a way that no list of sockets shows.
pub const LONGEST_OPENING: Duration = Duration::from_secs(60);
/// A node that is cut off from the API never learns that an instance leaves.
pub const NODES_PATIENCE: Duration = Duration::from_secs(3);

/// At most one operation has each of these.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OperationId {
    /// Preparing, launching, following and stopping a task, of which each takes over from the one before.
    Task(usize),
    /// By the check's name.
    Check(String),
    /// By the service's name.
    NewPort(String),
    /// By the task that is the plugin.
    Plugin(usize),
    Prefetch,
    Listening,
    Drain,
}

/// Each names the [`Event`](super::Event)s that it sends.
#[derive(Debug)]
pub enum Operation {
    /// `Progress`, then `Prepared`.
    Prepare(Prepare),
    /// Starts what was prepared. `Progress`, then `Launched`, but only when it is certain whether the task started.
    Launch(Launch),
    /// Keeps a running task's files up to date by a [`ChangeAgenda`](super::ChangeAgenda). `InputsCompared`,
    /// `RestartRequired` and `InputsUpdated`.
    FollowInputs { task: usize, attempt: TaskId },
    /// `StopCommandEnded`.
    RunStopCommand { task: usize, attempt: TaskId },
    /// Repeats a check, by its place in the group, and sends what the monitor makes of each result.
    Check {
        check: usize,
        task: usize,
        attempt: TaskId,
        monitor: CheckMonitor,
    },
    /// `NewPortAnswers`, once the service's port takes connections, or if the old one takes none either.
    ProbeNewPort { service: String, old_port: String },
    /// Keeps the Node's report on a CSI plugin true.
    ProbePlugin { task: usize },
    /// Pulls the images of the version that is about to replace the allocation. `Prefetched`, until it succeeds.
    Prefetch { version: VersionKey, images: Vec<String> },
    /// `Listening`, once the ports of its services are open, or after [`LONGEST_OPENING`].
    AwaitListening,
    /// `Drained`, once no node sends it new connections and those that are open have ended. It waits for the nodes for
    /// at most [`NODES_PATIENCE`], and then for the connections for at most `patience`.
    Drain { patience: Duration },
}

/// Gets a task's folders, image, artifacts, volumes and inputs.
#[derive(Debug)]
pub struct Prepare {
    pub task: usize,
    pub has_run: bool,
    /// It was healthy with the inputs that it had, so changed ones wait for a grant.
    pub keeps_inputs: bool,
    /// So it is a poststop task, and must not wait for a volume that its allocation has lost.
    pub is_told_to_stop: bool,
    /// What tags are known to stand for.
    pub images: Vec<String>,
}

#[derive(Debug)]
pub struct Launch {
    pub task: usize,
    pub attempt: u32,
    /// With its digest, or empty.
    pub image: String,
    /// It is called off after this long.
    pub limit: Duration,
    /// How long the answer is waited for once it is called off, before the start is undone. None for however long.
    pub patience: Option<Duration>,
}
