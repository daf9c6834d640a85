//! All that a driver needs to know to start one attempt of a task.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use orch_api::{Group, Network, ObjectKey, Protocol, Task, Uid};
use orch_supervisor::{Limits, LogSpec, StopPolicy, TaskId};

use super::attempt::task_id;
use crate::folders::TaskFolders;
use crate::host::Host;
use crate::network::ResolverFiles;

/// Every `${...}` in it has been replaced. Drivers take the image, user, resources and `docker` from `task`.
pub(crate) struct Launch<'a> {
    pub allocation: Uid,
    /// The cluster that placed it.
    pub cluster_id: Uid,
    /// The allocation's namespace and name.
    pub key: &'a ObjectKey,
    pub job: &'a str,
    pub group: &'a Group,
    pub task: &'a Task,
    pub attempt: u32,
    pub command: Vec<String>,
    pub args: Vec<String>,
    /// A process also gets `PATH` and `HOME`, unless they are here. A container gets its image's variables.
    pub environment: BTreeMap<String, String>,
    /// Empty for the default. A process's relative one starts from its own folder.
    pub working_dir: String,
    pub network: Network,
    pub service_network: LaunchNetwork,
    /// All that the group publishes.
    pub ports: Vec<PortMap>,
    pub mounts: Vec<Mount>,
    /// They must exist. A container sees them as `/local`, `/secrets` and `/alloc`.
    pub folders: TaskFolders,
    pub logs: LogSpec,
    /// For when the task must be stopped with no agent there to ask.
    pub stop: StopPolicy,
    /// It is batch work, or a prestart, poststart or poststop task.
    pub runs_to_completion: bool,
}

/// What a task has of the service network.
#[derive(Clone, Default)]
pub(crate) struct LaunchNetwork {
    /// Where its allocation's namespace can be opened, if the task is to run in that.
    pub namespace: Option<PathBuf>,
    pub files: Option<ResolverFiles>,
    /// The group's `network.dns` applies to it.
    pub follows_group: bool,
    /// The names that Docker is to give its container, where that stands in for the service network.
    pub aliases: Option<Vec<String>>,
}

pub(crate) struct PortMap {
    /// Unspecified for all the node's addresses.
    pub host_ip: IpAddr,
    pub host_port: u16,
    pub container_port: u16,
    pub protocols: Vec<Protocol>,
}

/// The drivers check it against the agent's flags, and let no symlink lead it elsewhere.
#[derive(Clone)]
pub(crate) struct Mount {
    pub source: MountSource,
    /// The part of the source to mount; empty for all of it.
    pub sub_path: PathBuf,
    /// Where the task sees it. A relative path lies in the task's folder.
    pub path: PathBuf,
    pub read_only: bool,
}

#[derive(Clone)]
pub(crate) enum MountSource {
    HostPath(PathBuf),
    /// By name.
    HostVolume(String),
    /// A folder that the agent itself has chosen, such as where a CSI volume is published.
    Provided(PathBuf),
    /// Likewise, and what a container mounts within it reaches the node.
    Propagating(PathBuf),
    /// Relative to the task's own folder.
    TaskFile(PathBuf),
}

impl Launch<'_> {
    pub(crate) fn id(&self) -> TaskId {
        task_id(self.allocation, &self.task.name, self.attempt)
    }

    pub(super) fn limits(&self, host: &Host) -> Limits {
        let resources = &self.task.resources;
        let memory = resources.memory_max.unwrap_or(resources.memory);
        Limits {
            cpu_millis: resources.cpu.0,
            memory_bytes: memory.0,
            pids: host.max_task_pids,
        }
    }
}
