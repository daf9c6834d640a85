//! What is asked of a volume.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::kinds::prelude::*;
use crate::releases::Outline;
use crate::{Addition, Bytes, Folder, Scalar};

fields! {
    pub struct VolumeSpec {
        /// Required. The `csiPlugin.id` of the tasks that serve it.
        pub plugin: String = String::new(),
        /// Who may use it at once. It cannot change while the volume is in use. Default SingleNodeWriter.
        pub access_mode: AccessMode = AccessMode::SingleNodeWriter,
        /// Creates a volume of at least this size, which is 1Mi or more. Give this or `externalId`.
        pub capacity: Option<Bytes>,
        /// Adopts the volume that the plugin knows by this id.
        pub external_id: String,
        /// What becomes of the data when this object is deleted: `retain` (default) or `delete`.
        pub reclaim: Reclaim = Reclaim::Retain,
        /// The file system, which is passed to the plugin.
        pub fs_type: String,
        /// Mount options, which are passed to the plugin.
        pub mount_flags: Vec<String>,
        /// For the plugin: how to create the volume or, with `externalId`, its volume context.
        pub parameters: BTreeMap<String, Scalar>,
        /// A Secret of the namespace, whose values go with each call that takes secrets.
        pub secret: String,
        /// Where the volume must be reachable, in the plugin's own keys.
        pub topology: BTreeMap<String, Scalar>,
        /// Takes the volume from a node that has been silent this long, though it may still write. Default: never.
        pub detach_after: Option<Span>,
        /// The longest wait before a failed call is repeated. Default 20s; at least 1s.
        pub max_retry_delay: Span = Span::seconds(20),
        /// In place of a plugin: the local volume or the host folders that this stands for.
        #[schemars(extend("x-since" = V0_2))]
        pub folder: Option<Box<Folder>>,
        /// It is given up: an instance leaves its folder behind, and a deletion waits for no plugin and no silent
        /// node. `orchctl volume release` sets it.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub released: bool,
    }

    /// An allocation's use of a Volume of its namespace.
    pub struct VolumeUse {
        pub name: String,
        pub plugin: String,
        pub read_only: bool,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AccessMode {
    /// One allocation.
    SingleNodeWriter,
    /// One allocation, which the plugin is told if it knows this mode.
    SingleNodeSingleWriter,
    /// One allocation, which only reads.
    SingleNodeReaderOnly,
    /// Any number of allocations, on one node.
    SingleNodeMultiWriter,
    /// Any number of allocations, which only read.
    MultiNodeReaderOnly,
    /// One allocation that writes, and any number with `readOnly`.
    MultiNodeSingleWriter,
    /// Any number of allocations.
    MultiNodeMultiWriter,
}

impl AccessMode {
    pub fn spans_nodes(self) -> bool {
        matches!(
            self,
            Self::MultiNodeReaderOnly | Self::MultiNodeSingleWriter | Self::MultiNodeMultiWriter
        )
    }

    /// Whether two allocations may have the volume at once.
    pub fn allows_pair(self, on_one_node: bool, both_write: bool) -> bool {
        match self {
            Self::SingleNodeWriter | Self::SingleNodeSingleWriter | Self::SingleNodeReaderOnly => false,
            Self::SingleNodeMultiWriter => on_one_node,
            Self::MultiNodeSingleWriter => !both_write,
            Self::MultiNodeReaderOnly | Self::MultiNodeMultiWriter => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Reclaim {
    /// Keeps the data.
    Retain,
    /// Has the plugin delete it.
    Delete,
}

impl VolumeSpec {
    /// The newest thing that an agent must know in order to mount this. None if any agent can.
    pub fn agent_need(&self) -> Option<Addition> {
        static OUTLINE: LazyLock<Outline> = LazyLock::new(Outline::of::<VolumeSpec>);
        Addition::newest(Addition::all_for_agents(&OUTLINE, "spec", self))
    }
}
