//! The kind Volume.

use std::collections::BTreeSet;

use crate::kind::field;
use crate::kinds::prelude::*;
use crate::{Bytes, Folder, FolderStatus, NodeName, Reclaim, VolumePhase, VolumeSpec, VolumeStatus};

object! {
    /// Storage from a CSI plugin, which follows the allocations that claim it from node to node; or a folder
    /// of one node, which its instance stays with.
    pub struct Volume {
        /// What is asked of it.
        pub spec: VolumeSpec,
        /// How far it has come.
        pub status: VolumeStatus,
    }
}

impl Volume {
    /// The names of the nodes that the volume concerns, joined by commas. A selector matches any one of them.
    pub const NODES_FIELD: &str = field::VOLUME_NODES;

    pub const DISK_FIELD: &str = field::VOLUME_DISK;

    /// The plugin's id for it. Empty until it is created.
    pub fn disk(&self) -> &str {
        if self.status.external_id.is_empty() {
            &self.spec.external_id
        } else {
            &self.status.external_id
        }
    }

    /// Of a CSI volume: whether its plugin has nothing left to do before the object goes.
    pub fn is_torn_down(&self) -> bool {
        let VolumeStatus {
            phase,
            claims,
            attachments,
            call,
            ..
        } = &self.status;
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
        let VolumeStatus {
            claims,
            attachments,
            call,
            ..
        } = &self.status;
        let users = claims
            .iter()
            .map(|claim| &claim.node)
            .chain(attachments.iter().map(|one| &one.node));
        let homes = self
            .folder()
            .into_iter()
            .flat_map(|(wanted, is)| is.left_on.iter().chain([&wanted.node, &is.node]));
        users
            .chain(call.iter().map(|call| &call.caller))
            .map(|node| &node.name)
            .chain(homes)
            .collect()
    }

    /// As `get` shows it.
    pub fn display_status(&self) -> String {
        match self.status.phase {
            _ if self.metadata.deletion_timestamp.is_some() => "Terminating".into(),
            _ if self.is_moving() => "Moving".into(),
            _ if self.spec.folder.is_some() && !self.status.message.is_empty() => "Unavailable".into(),
            _ if self.spec.released => "Released".into(),
            phase => format!("{phase:?}"),
        }
    }

    /// None for a volume of a CSI plugin.
    pub fn folder(&self) -> Option<(&Folder, &FolderStatus)> {
        self.spec.folder.as_deref().zip(self.status.folder.as_deref())
    }

    /// The node that it is being copied to.
    pub fn destination(&self) -> Option<&NodeName> {
        self.folder()
            .filter(|(wanted, is)| wanted.node != is.node)
            .map(|(wanted, _)| &wanted.node)
    }

    /// Whether it is being copied, or its new node has yet to take the copy into use.
    pub fn is_moving(&self) -> bool {
        self.destination().is_some() || (self.folder().is_some() && self.status.phase == VolumePhase::Creating)
    }
}

fn joined<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.collect::<Vec<_>>().join(",")
}

impl Definition for Volume {
    fn cells(&self, _: Time) -> Vec<String> {
        let Self { spec, status, .. } = self;
        if let Some((folder, is)) = self.folder() {
            let size = is
                .size
                .map(|size| format!("{} used", size.approximate()))
                .unwrap_or_default();
            let node = is.node.to_string();
            let id = folder.id.to_string();
            let message = status.message.clone();
            return vec![
                self.display_status(),
                size,
                node,
                String::new(),
                message,
                folder.describe(),
                String::new(),
                id,
            ];
        }
        vec![
            self.display_status(),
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
            let bare = VolumeSpec {
                folder: spec.folder.clone(),
                released: spec.released,
                ..VolumeSpec::default()
            };
            problems.require(
                *spec == bare,
                "spec",
                "of a folder can have nothing else but `released`",
            );
            return problems.name("spec.folder.node", &folder.node, 253, "-.");
        }
        problems.name("spec.plugin", &spec.plugin, 63, "-.");
        problems.one_of(
            "spec",
            &[spec.capacity.is_some(), !spec.external_id.is_empty()],
            "capacity and externalId",
        );
        let is_sized = spec.capacity.is_none_or(|size| (1 << 20..=1 << 62).contains(&size.0));
        problems.require(
            is_sized,
            "spec.capacity",
            "must be at least 1Mi, and have a unit such as Gi",
        );
        if !spec.secret.is_empty() {
            problems.name("spec.secret", &spec.secret, 253, "-.");
        }
        problems.require(
            spec.max_retry_delay >= Span::seconds(1),
            "spec.maxRetryDelay",
            "must be at least 1s",
        );
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        let is = &self.spec;
        let was = &old.spec;
        problems.require(
            is.released || !was.released || is.folder.is_some(),
            "spec.released",
            "cannot be taken back",
        );
        // Until then a mistake in the request can be mended.
        let is_made = old.status.phase != VolumePhase::Pending || old.status.call.is_some();
        let is_used = !old.status.attachments.is_empty() || old.status.call.is_some();
        let mut refuse_change = |field: &str, is_same: bool, when: &str| {
            problems.require(
                is_same,
                format_args!("spec.{field}"),
                format_args!("cannot change {when}"),
            );
        };
        if is_made {
            let when = "once the volume may exist";
            refuse_change("plugin", is.plugin == was.plugin, when);
            refuse_change("capacity", is.capacity == was.capacity, when);
            refuse_change("externalId", is.external_id == was.external_id, when);
            refuse_change("parameters", is.parameters == was.parameters, when);
            refuse_change("topology", is.topology == was.topology, when);
        }
        if is_used {
            refuse_change(
                "accessMode",
                is.access_mode == was.access_mode,
                "while the volume is in use",
            );
        }
    }
}
