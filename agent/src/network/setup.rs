//! What the network is given when the agent starts.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use orch_api::{NodeName, Text, Uid};
use orch_supervisor::{Launcher, Lifetime};

use crate::addresses::{is_own, source_toward};
use crate::attributes::NodeAttributes;
use crate::table::SharedTable;

pub(crate) struct Setup {
    pub node: NodeName,
    pub data_folder: PathBuf,
    pub allocations: PathBuf,
    /// Runs a keeper.
    pub launcher: Launcher,
    pub lifetime: Lifetime,
    pub is_switched_off: bool,
    pub mtu: Option<u32>,
    pub publish_on: Option<IpAddr>,
    /// That of `--dns-listen`, which knows the services of all namespaces.
    pub other_dns: Option<SocketAddr>,
    pub task_users: Range<u32>,
    pub attributes: Arc<NodeAttributes>,
    pub table: SharedTable,
}

impl Setup {
    /// None until the node has one.
    pub(super) fn advertised(&self) -> Option<IpAddr> {
        self.attributes.get().attribute("node.address")?.parse().ok()
    }

    /// Behind a translating router, the advertised address is not the machine's.
    pub(super) fn node_address(&self) -> Option<IpAddr> {
        let advertised = self.advertised()?;
        let own = if is_own(advertised) {
            None
        } else {
            source_toward(advertised)
        };
        Some(own.unwrap_or(advertised))
    }

    /// The name and the main process of each.
    pub(super) fn running_tasks(&self, allocation: Uid) -> Vec<(Text, u32)> {
        let table = self.table.lock();
        let tasks = table.status_of(allocation).into_iter().flat_map(|status| &status.tasks);
        tasks.filter_map(|task| Some((task.name.clone(), task.pid?))).collect()
    }
}
