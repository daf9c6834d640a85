//! What the agent's decisions need to know of its machine. None of it changes while the agent runs.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use orch_api::{Task, Uid};

use crate::driver::Capabilities;

#[derive(Debug)]
pub struct MachineFacts {
    /// Changes with each reboot.
    pub boot: String,
    /// Changes with that too, and when the container that the agent runs in is started again.
    pub process_table: String,
    /// The folder that has a folder for each allocation.
    pub allocations: PathBuf,
    /// The address of each `--host-network`.
    pub networks: BTreeMap<String, IpAddr>,
    /// Where ports are published, if not on the advertised address.
    pub publish_on: Option<IpAddr>,
    pub keep_rendered_secrets: bool,
    /// Those of the driver that runs a task.
    pub capabilities: fn(&Task) -> Capabilities,
}

#[derive(Clone)]
pub struct TaskFolders {
    pub own: PathBuf,
    pub local: PathBuf,
    pub secrets: PathBuf,
    pub shared: PathBuf,
}

impl TaskFolders {
    pub fn new(allocations: &Path, allocation: Uid, task: &str) -> Self {
        let root = allocations.join(allocation.to_string());
        let own = root.join("tasks").join(task);
        Self {
            local: own.join("local"),
            secrets: own.join("secrets"),
            shared: root.join("alloc"),
            own,
        }
    }
}
