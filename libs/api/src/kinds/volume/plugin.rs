//! CSI plugins: how a task says that it is one, and what its node finds out about it.

use std::collections::BTreeMap;

use crate::kinds::prelude::*;
use crate::validation::climbs;
use crate::{ConditionStatus, ConditionType, HeldFolder, Node, NodeReference, Task};

fields! {
    /// The task serves CSI on the socket in `$CSI_ENDPOINT`. It needs an agent with `--allow-privileged`.
    pub struct CsiPlugin {
        /// What a Volume names as its `plugin`, from any namespace.
        pub id: String,
        /// `monolith` (default), `controller` or `node`.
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
        pub unlisted_folders: Vec<HeldFolder>,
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
    Monolith,
    Controller,
    Node,
}

impl CsiPlugin {
    pub fn serves_node(&self) -> bool {
        self.r#type != PluginType::Controller
    }

    pub(crate) fn validate(&self, task: &Task, path: &str, problems: &mut Problems) {
        problems.name(format_args!("{path}.csiPlugin.id"), &self.id, 63, "-.");
        let (folder, is_process) = (&self.mount_dir, !task.is_container());
        let is_plain = folder.is_empty() || (folder.starts_with('/') && folder.len() > 1 && !climbs(folder));
        let may_mount = task.docker.privileged || task.docker.cap_add.iter().any(|name| name.ends_with("SYS_ADMIN"));
        for (is_wrong, field, rule) in [
            (!is_plain, "csiPlugin.mountDir", "must be a path such as /csi"),
            (is_process && !folder.is_empty(), "csiPlugin.mountDir", "needs an image"),
            (task.lifecycle.is_some(), "lifecycle", "cannot be set for a CSI plugin"),
            (
                is_process && !task.user.is_empty(),
                "user",
                "cannot be set for a CSI plugin, which runs as the agent does",
            ),
            (
                is_process && self.serves_node() && !task.mounts.is_empty(),
                "mounts",
                "would hide from the node what this CSI plugin mounts",
            ),
            (
                !is_process && self.serves_node() && !may_mount,
                "docker.privileged",
                "must be true for a CSI plugin that mounts volumes, unless capAdd has SYS_ADMIN",
            ),
        ] {
            problems.require(!is_wrong, format_args!("{path}.{field}"), rule);
        }
    }
}

impl Node {
    pub fn reference(&self) -> NodeReference {
        NodeReference { name: self.name(), uid: self.metadata.uid }
    }

    pub fn healthy_plugins<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a PluginStatus> {
        self.status.storage.plugins.iter().filter(move |plugin| plugin.id == id && plugin.healthy_since.is_some())
    }

    pub fn silent_since(&self) -> Option<Time> {
        let heard = self.status.conditions.get(ConditionType::Heard)?;
        (heard.status != ConditionStatus::True).then_some(heard.last_transition_time)
    }

    /// Whether an operator has said, during its present silence, that the machine is off.
    pub fn is_fenced(&self) -> bool {
        self.spec.fenced_silence.is_some() && self.spec.fenced_silence == self.silent_since()
    }
}
