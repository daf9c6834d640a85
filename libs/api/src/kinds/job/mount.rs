//! A group's volumes, and where its tasks see them.

use std::collections::BTreeSet;

use crate::kinds::prelude::*;
use crate::{Power, PowerUse};

fields! {
    /// Storage that the group's tasks can mount. It has one source.
    pub struct GroupVolume {
        /// Required, and unique within the group. Up to 63 lower-case letters, digits and `-`.
        pub name: String,
        /// The name of a Volume in the job's namespace.
        pub source: String,
        /// Each instance has a Volume of its own, named `SOURCE-INDEX`. Default false.
        pub per_allocation: bool,
        /// A path on the node, within a folder that the agent names with `--allow-host-path`. It takes a right.
        pub host_path: String,
        /// A folder that the agent names with `--host-volume`. It takes a right.
        pub host_volume: String,
        /// `{}` gives each instance a folder that the agent makes, and keeps until someone deletes it.
        #[schemars(extend("x-since" = V0_2))]
        pub local: Option<LocalVolume>,
        /// Makes every mount of it read-only. Default false.
        pub read_only: bool,
        /// The host folder has the same data on every node, so an instance that writes to it may move. Default false.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub shared: bool,
        /// What is written to the host folder may be lost, so an instance may move and start without it. Default false.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub disposable: bool,
    }

    /// It has no settings.
    pub struct LocalVolume {}

    /// Puts a volume, or a file of the task's own folder, at a path.
    pub struct Mount {
        /// The name of a volume of the group.
        pub volume: String,
        /// In place of a volume: a path in the task's folder, such as `local/app.conf`.
        pub file: String,
        /// Required. Where the task sees it. A relative path lies in the task's folder.
        pub path: String,
        /// The part of the volume to mount. Default: all of it.
        pub sub_path: String,
        /// Makes this mount read-only. Default false.
        pub read_only: bool,
    }
}

impl GroupVolume {
    /// The name of the Volume that the instance with this index claims.
    pub fn source_for(&self, index: u32) -> Option<String> {
        let source = Some(&self.source).filter(|source| !source.is_empty())?;
        Some(if self.per_allocation {
            format!("{source}-{index}")
        } else {
            source.clone()
        })
    }

    /// Without the fields that a running instance does not notice.
    pub(crate) fn as_mounted(&self) -> Self {
        Self {
            shared: false,
            disposable: false,
            ..self.clone()
        }
    }

    /// Adds the ways in which it reaches beyond its namespace.
    pub(crate) fn add_powers(&self, powers: &mut BTreeSet<PowerUse>) {
        // No `..`: a new field must be judged here.
        #[rustfmt::skip]
        let Self {
            host_path, host_volume,
            name: _, source: _, per_allocation: _, local: _, read_only: _, shared: _, disposable: _,
        } = self;
        if !host_volume.is_empty() {
            powers.insert(Power::HostVolume.named(host_volume));
        }
        if !host_path.is_empty() {
            powers.insert(Power::HostPath.named(host_path));
        }
    }
}
