//! Storage that a CSI plugin provides, or that lies on one node.

mod folder;
mod plugin;
mod status;

use std::collections::{BTreeMap, BTreeSet};

pub use self::folder::*;
pub use self::plugin::*;
pub use self::status::*;
use super::prelude::*;
use crate::{Bytes, NodeName, Scalar};

object! {
    /// Storage from a CSI plugin, which follows the allocations that claim it from node to node; or a folder
    /// of one node, which its instance stays with.
    pub struct Volume {
        pub spec: VolumeSpec,
        pub status: VolumeStatus,
    }
}

fields! {
    pub struct VolumeSpec {
        /// The `csiPlugin.id` of the tasks that serve it.
        pub plugin: String = String::new(),
        /// Default SingleNodeWriter.
        pub access_mode: AccessMode = AccessMode::SingleNodeWriter,
        /// Creates a volume of at least this size.
        pub capacity: Option<Bytes>,
        /// Adopts the volume that the plugin knows by this id.
        pub external_id: String,
        /// What becomes of the data when this object is deleted: `retain` (default) or `delete`.
        pub reclaim: Reclaim = Reclaim::Retain,
        pub fs_type: String,
        pub mount_flags: Vec<String>,
        /// For the plugin: how to create the volume or, with `externalId`, its volume context.
        pub parameters: BTreeMap<String, Scalar>,
        /// A Secret of the namespace, whose values go with each call that takes secrets.
        pub secret: String,
        /// Where the volume must be reachable, in the plugin's own keys.
        pub topology: BTreeMap<String, Scalar>,
        /// Takes the volume from a node that has been silent this long, though it may still write. Default: never.
        pub detach_after: Option<Span>,
        /// The longest wait before a failed call is repeated. Default 20s.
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
    SingleNodeWriter,
    SingleNodeSingleWriter,
    SingleNodeReaderOnly,
    SingleNodeMultiWriter,
    MultiNodeReaderOnly,
    MultiNodeSingleWriter,
    MultiNodeMultiWriter,
}

impl AccessMode {
    pub fn spans_nodes(self) -> bool {
        matches!(self, Self::MultiNodeReaderOnly | Self::MultiNodeSingleWriter | Self::MultiNodeMultiWriter)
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
    Retain,
    Delete,
}

impl Volume {
    /// The names of the nodes that the volume concerns, joined by commas. A selector matches any one of them.
    pub const NODES_FIELD: &str = "status.nodes";

    pub const DISK_FIELD: &str = "status.externalId";

    /// The plugin's id for it. Empty until it is created.
    pub fn disk(&self) -> &str {
        if self.status.external_id.is_empty() { &self.spec.external_id } else { &self.status.external_id }
    }

    /// Of a CSI volume: whether its plugin has nothing left to do before the object goes.
    pub fn is_torn_down(&self) -> bool {
        let VolumeStatus { phase, claims, attachments, call, .. } = &self.status;
        let may_exist = match phase {
            VolumePhase::Pending => !self.spec.external_id.is_empty(),
            VolumePhase::Creating | VolumePhase::Ready => true,
            VolumePhase::Deleted => false,
        };
        claims.is_empty()
            && attachments.is_empty()
            && call.is_none()
            && !(may_exist && self.spec.reclaim == Reclaim::Delete && !self.spec.released)
    }

    /// The nodes that have it, want it, or are to make its next call.
    pub fn nodes(&self) -> BTreeSet<&NodeName> {
        let VolumeStatus { claims, attachments, call, .. } = &self.status;
        let users = claims.iter().map(|claim| &claim.node).chain(attachments.iter().map(|one| &one.node));
        let homes =
            self.folder().into_iter().flat_map(|(wanted, is)| is.left_on.iter().chain([&wanted.node, &is.node]));
        users.chain(call.iter().map(|call| &call.caller)).map(|node| &node.name).chain(homes).collect()
    }

    /// As `get` shows it.
    pub fn standing(&self) -> String {
        match self.status.phase {
            _ if self.metadata.deletion_timestamp.is_some() => "Terminating".into(),
            _ if self.is_moving() => "Moving".into(),
            _ if self.spec.folder.is_some() && !self.status.message.is_empty() => "Unavailable".into(),
            _ if self.spec.released => "Released".into(),
            phase => format!("{phase:?}"),
        }
    }
}

fn joined<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.collect::<Vec<_>>().join(",")
}

impl Resource for Volume {
    const KIND: Kind = Kind::Volume;
    const INFO: KindInfo = KindInfo {
        short_names: &["vol"],
        namespaced: true,
        has_status: true,
        fields: &["spec.plugin", Self::NODES_FIELD, Self::DISK_FIELD],
        columns: &[
            column("Status"),
            column("Capacity"),
            column("Nodes"),
            column("Claims"),
            column("Message"),
            wide("Plugin"),
            wide("Access"),
            wide("Id"),
        ],
        ..KindInfo::new("Volume", "volumes")
    };

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn cells(&self, _: Time) -> Vec<String> {
        let Self { spec, status, .. } = self;
        if let Some((folder, is)) = self.folder() {
            let size = is.size.map(|size| format!("{} used", size.approximate())).unwrap_or_default();
            let (node, id) = (is.node.to_string(), folder.id.to_string());
            let (message, none) = (status.message.clone(), String::new);
            return vec![self.standing(), size, node, none(), message, folder.describe(), none(), id];
        }
        vec![
            self.standing(),
            status.capacity.map(Bytes::approximate).unwrap_or_default(),
            joined(status.attachments.iter().map(|one| one.node.name.0.as_str())),
            status.claims.len().to_string(),
            status.message.clone(),
            spec.plugin.clone(),
            format!("{:?}", spec.access_mode),
            status.external_id.clone(),
        ]
    }

    fn field_values(&self) -> Vec<Text> {
        let nodes = joined(self.nodes().into_iter().map(|name| name.0.as_str()));
        vec![self.spec.plugin.as_str().into(), nodes.into(), self.disk().into()]
    }

    fn validate(&self, problems: &mut Problems) {
        let spec = &self.spec;
        if let Some(folder) = &spec.folder {
            let bare = VolumeSpec { folder: spec.folder.clone(), released: spec.released, ..VolumeSpec::default() };
            problems.require(*spec == bare, "spec", "of a folder can have nothing else but `released`");
            return problems.name("spec.folder.node", &folder.node, 253, "-.");
        }
        problems.name("spec.plugin", &spec.plugin, 63, "-.");
        problems.one_of("spec", &[spec.capacity.is_some(), !spec.external_id.is_empty()], "capacity and externalId");
        let is_sized = spec.capacity.is_none_or(|size| (1 << 20..=1 << 62).contains(&size.0));
        problems.require(is_sized, "spec.capacity", "must be at least 1Mi, and have a unit such as Gi");
        if !spec.secret.is_empty() {
            problems.name("spec.secret", &spec.secret, 253, "-.");
        }
        problems.require(spec.max_retry_delay >= Span::seconds(1), "spec.maxRetryDelay", "must be at least 1s");
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        let (is, was) = (&self.spec, &old.spec);
        problems.require(is.released || !was.released || is.folder.is_some(), "spec.released", "cannot be taken back");
        // Until then a mistake in the request can be mended.
        let is_made = old.status.phase != VolumePhase::Pending || old.status.call.is_some();
        let is_used = !old.status.attachments.is_empty() || old.status.call.is_some();
        for (field, is_same, is_fixed, rule) in [
            ("plugin", is.plugin == was.plugin, is_made, "once the volume may exist"),
            ("capacity", is.capacity == was.capacity, is_made, "once the volume may exist"),
            ("externalId", is.external_id == was.external_id, is_made, "once the volume may exist"),
            ("parameters", is.parameters == was.parameters, is_made, "once the volume may exist"),
            ("topology", is.topology == was.topology, is_made, "once the volume may exist"),
            ("accessMode", is.access_mode == was.access_mode, is_used, "while the volume is in use"),
        ] {
            problems.require(is_same || !is_fixed, format_args!("spec.{field}"), format_args!("cannot change {rule}"));
        }
    }
}
