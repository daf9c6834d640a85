//! What the scheduler decided for an allocation.

use crate::kinds::prelude::*;
use crate::{Crashes, CsiPlugin, FolderUse, JobName, NodeName, Protocol, Resources, StopReason, VolumeUse};

/// What the scheduler decided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct AllocationSpec {
    pub job: JobName,
    /// The JobVersion to run. It moves only to a version with the same tasks, which restarts nothing.
    #[schemars(with = "String")]
    pub job_version: Text,
    #[schemars(with = "String")]
    pub group: Text,
    /// With the job and the group, this names the slot that the allocation fills.
    pub index: u32,
    pub node_name: NodeName,
    /// A later node of the same name does not inherit the allocation.
    pub node_uid: Uid,
    /// What the allocation holds on its node until it has finished.
    pub resources: Resources,
    /// The ports that it holds likewise, one for each that the group publishes.
    #[serde(skip_serializing_if = "is_default")]
    pub ports: Vec<AssignedPort>,
    /// The Volumes that it claims likewise.
    #[serde(skip_serializing_if = "is_default")]
    pub volumes: Vec<VolumeUse>,
    /// The local volumes and host folders that keep it on this node.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub folders: Vec<FolderUse>,
    /// The CSI plugins among its tasks.
    #[serde(skip_serializing_if = "is_default")]
    pub csi_plugins: Vec<CsiPlugin>,
    /// `Stop` is final.
    pub desired: Desired,
    /// Why it was told to stop.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub stop_reason: StopReason,
    /// The allocation that filled the slot before. If that is ending on the same node, this one waits for it.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub replaces: Text,
    /// Rises with each allocation of a slot, so that their order needs no clock.
    #[serde(skip_serializing_if = "is_default")]
    pub sequence: u32,
    /// How many times in a row the slot was rescheduled after a failure.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// The nodes of those failures, the latest last. It is placed on one of them only if no other has room.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub failed_on: Vec<NodeName>,
    /// The JobVersion that is about to replace it. The node pulls that version's images, and says so in `prefetch`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub next_version: Text,
    /// The images to run, as in the job's `status.groups[].images`. The node resolves a tag that is not here.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub images: Vec<String>,
    /// Likewise for `nextVersion`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub next_images: Vec<String>,
    /// Rises when it is the instance's turn: it takes its version and its changed inputs, and must turn healthy anew.
    #[serde(skip_serializing_if = "is_default")]
    pub restart_grant: u32,
    /// The job's `status.groups[].inputs.change` when it was placed, or last had a turn.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub input_change: u32,
    /// Those of the allocation that it replaces, so that a crash loop stays one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub crashes: Option<Box<Crashes>>,
    /// The job's `status.controls.run` when it was placed.
    #[serde(skip_serializing_if = "is_default")]
    pub run: u32,
    /// Asks the scheduler to move it, within the group's `drain` policy. `orchctl evict` sets `Requested`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eviction: Option<Eviction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Eviction {
    /// Its successor goes to another node if one has room.
    Requested,
    /// Its node is draining. The `drain` controller takes this back if the drain is called off.
    Drain,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Desired {
    #[default]
    Run,
    Stop,
}

fields! {
    pub struct AssignedPort {
        pub name: String,
        /// The number on the node.
        pub port: u16,
        pub protocols: Vec<Protocol>,
        /// Empty for all the node's addresses.
        pub host_network: String,
    }
}
