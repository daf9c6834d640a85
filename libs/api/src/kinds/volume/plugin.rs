//! CSI plugins: how a task says that it is one, and what its node finds out about it.

use std::collections::BTreeMap;

use crate::UnlistedFolder;
use crate::kinds::prelude::*;

fields! {
    /// The task serves CSI on the socket in `$CSI_ENDPOINT`. It needs an agent with `--allow-privileged`.
    pub struct CsiPlugin {
        /// Required. What a Volume names as its `plugin`, from any namespace. Up to 63 lower-case letters, digits, `-`
        /// and `.`.
        pub id: String,
        /// Which services it offers: `monolith` (default), `controller` or `node`.
        pub r#type: PluginType = PluginType::Monolith,
        /// Where a container sees the folder of its socket. Default /csi.
        pub mount_dir: String,
    }

    /// A node's plugins and volumes, as its agent reports them.
    pub struct NodeStorage {
        /// Changes with each reboot, which takes the mounts away.
        pub boot: String,
        pub plugins: Vec<PluginStatus>,
        /// The Volumes that may be mounted here, by uid.
        pub volumes: Vec<Uid>,
        /// The local volumes that it has, and that the cluster has not listed for it.
        #[schemars(extend("x-since" = V0_2))]
        pub unlisted_folders: Vec<UnlistedFolder>,
    }

    pub struct PluginStatus {
        pub id: String,
        pub namespace: String,
        pub allocation: String,
        pub allocation_uid: Uid,
        /// Absent while its probe fails.
        pub healthy_since: Option<Time>,
        /// Why its probe fails.
        pub message: String,
        pub controller: Option<ControllerService>,
        pub node: Option<NodeService>,
    }

    /// What a controller plugin advertises.
    pub struct ControllerService {
        pub creates: bool,
        pub attaches: bool,
        pub attaches_read_only: bool,
        pub has_topology: bool,
    }

    /// What a node plugin advertises.
    pub struct NodeService {
        pub node_id: String,
        pub stages: bool,
        /// Whether a controller may have to attach a volume first.
        pub has_controller: bool,
        /// It names a controller service that it does not serve, so only a controller could say whether it attaches.
        #[schemars(extend("x-since" = V0_2))]
        pub hides_controller: bool,
        pub attach_limit: Option<u32>,
        pub topology: BTreeMap<String, String>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PluginType {
    /// Both services. Run it as a system job.
    Monolith,
    /// Creates and attaches volumes. Run it as a service.
    Controller,
    /// Mounts volumes on its node. Run it as a system job.
    Node,
}

impl CsiPlugin {
    pub fn serves_node(&self) -> bool {
        self.r#type != PluginType::Controller
    }
}
