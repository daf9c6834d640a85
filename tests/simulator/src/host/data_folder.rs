//! An agent's data folder. All that is here is durable.

use std::collections::BTreeMap;
use std::sync::Arc;

use orch_agent_core::inputs::SavedInputs;
use orch_agent_core::node::FolderIdentity;
use orch_agent_core::volumes::FolderRecord;
use orch_agent_core::{Record, Version};
use orch_api::{Node, ObjectKey, Uid};

use super::network::NetworkFolder;
use crate::workload::Contents;

#[derive(Clone, Copy)]
pub(crate) struct Credential {
    pub(crate) cluster_id: Uid,
    pub(crate) node_uid: Uid,
}

/// What `agent.redb` holds.
#[derive(Clone, Default)]
pub(crate) struct AgentState {
    /// Differs for a copy of the file.
    pub(crate) file: Uid,
    pub(crate) records: BTreeMap<Uid, (Box<Record>, Option<Arc<Version>>)>,
    pub(crate) secret: String,
    pub(crate) credential: Option<Credential>,
    pub(crate) identity: Option<FolderIdentity>,
    pub(crate) attributes: Arc<Node>,
    pub(crate) namespaces: Vec<String>,
}

#[derive(Clone, Default)]
pub(crate) struct TaskFolder {
    pub(crate) inputs: Option<SavedInputs>,
    /// A secret was rendered outside `secrets/`.
    pub(crate) has_secrets_on_disk: bool,
}

impl TaskFolder {
    /// `secrets/` is in memory.
    pub(crate) fn empty_secrets_folder(&mut self) {
        self.inputs.take_if(|inputs| inputs.has_secrets);
    }
}

#[derive(Default)]
pub(crate) struct LocalVolume {
    pub(crate) record: FolderRecord,
    pub(crate) contents: Contents,
}

/// A CSI volume that may be staged.
#[derive(Default)]
pub(crate) struct Mount {
    pub(crate) key: ObjectKey,
    pub(crate) disk: String,
    pub(crate) has_many_writers: bool,
    /// By allocation, whether it is mounted.
    pub(crate) targets: BTreeMap<Uid, bool>,
}

#[derive(Default)]
pub(crate) struct DataFolder {
    pub(crate) state: AgentState,
    /// By allocation, and then by the task's place in its group.
    pub(crate) allocations: BTreeMap<Uid, BTreeMap<usize, TaskFolder>>,
    pub(crate) local_volumes: BTreeMap<Uid, LocalVolume>,
    pub(crate) mounts: BTreeMap<Uid, Mount>,
    pub(crate) network: NetworkFolder,
}

impl DataFolder {
    pub(super) fn lose_memory(&mut self) {
        for task in self.allocations.values_mut().flat_map(BTreeMap::values_mut) {
            task.empty_secrets_folder();
        }
        for is_mounted in self.mounts.values_mut().flat_map(|mount| mount.targets.values_mut()) {
            *is_mounted = false;
        }
    }
}
