//! What the node offers to its allocations.

use std::path::PathBuf;
use std::sync::Arc;

use orch_agent_core::{AttemptStatus, MachineFacts, TaskId};
use orch_api::ObjectKey;

use crate::attributes::NodeAttributes;
use crate::drivers::Drivers;
use crate::folders::Folders;
use crate::health::SharedHealth;
use crate::inventory::Inventory;
use crate::local::LocalVolumes;
use crate::network::Network;
use crate::session::Sessions;
use crate::spawner::Spawner;
use crate::state::State;
use crate::table::SharedTable;
use crate::templates::Sources;
use crate::tenancy::ServedNamespaces;
use crate::vault::Wallets;
use crate::versions::Versions;
use crate::volumes::Volumes;

pub(crate) struct Services {
    pub machine: Arc<MachineFacts>,
    /// The file with the node's own logins for registries.
    pub docker_config: Option<PathBuf>,
    pub attributes: Arc<NodeAttributes>,
    pub health: SharedHealth,
    pub table: SharedTable,
    pub state: Arc<State>,
    pub inventory: Inventory,
    pub namespaces: Arc<ServedNamespaces>,
    pub folders: Arc<Folders>,
    pub drivers: Arc<Drivers>,
    pub network: Arc<Network>,
    pub sessions: Sessions,
    pub versions: Arc<Versions>,
    pub sources: Arc<Sources>,
    pub wallets: Wallets,
    pub volumes: Arc<Volumes>,
    pub local_volumes: Arc<LocalVolumes>,
    pub spawner: Spawner,
}

impl Services {
    /// What it spawns logs within the allocation's span.
    pub(super) fn spawner_for(&self, key: &ObjectKey) -> Spawner {
        // A JSON log line gives the span's own name as `name`.
        self.spawner.within(|parent| tracing::warn_span!(parent: parent, "allocation", namespace = %key.namespace, allocation = %key.name))
    }

    pub(super) fn attempt_status(&self, id: TaskId) -> AttemptStatus {
        AttemptStatus {
            exit: self.drivers.exit_of(&id),
            info: self.drivers.inspect(&id),
            id,
        }
    }
}
