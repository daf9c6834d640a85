//! Data that lies on one node: a local volume, or the host folders that an instance writes to.

use crate::kinds::prelude::*;
use crate::{Bytes, JobName, NodeName};

fields! {
    /// The home of one instance's data. The scheduler makes these.
    pub struct Folder {
        /// Names the data, on whichever node it is.
        pub id: Uid,
        /// The job whose data it is. For a launch, the periodic job.
        pub job: JobName,
        /// The group of that job.
        pub group: String,
        /// Which instance of the group, from 0.
        pub index: u32,
        /// The name of the group's local volume. Empty for host folders.
        pub volume: String,
        /// The host volumes and host paths that the instance wrote to when it came here.
        pub host_folders: Vec<String>,
        /// Where the data is wanted. Changing it moves a local volume, which `orchctl volume move` does.
        pub node: NodeName,
        /// For host folders: the machine that had the node's name, if it has an id.
        pub machine: String,
    }

    pub struct FolderStatus {
        /// Where the data is. It changes once a copy is proven.
        pub node: NodeName,
        /// How often it has moved, which tells the latest of two copies.
        pub moves: u32,
        /// The nodes that it has moved from, and that have yet to erase it.
        pub left_on: Vec<NodeName>,
        /// What a local volume takes up on the disk.
        pub size: Option<Bytes>,
    }

    /// An allocation's use of a Volume that has a `folder`.
    pub struct FolderUse {
        /// Of the Volume.
        pub name: String,
        pub id: Uid,
        /// The name of the group's local volume. Empty for host folders.
        pub volume: String,
    }

    /// A local volume, as the node that has it knows it.
    pub struct UnlistedFolder {
        pub namespace: String,
        /// Of the Volume.
        pub name: String,
        pub folder: Folder = Folder::default(),
        pub moves: u32,
    }
}

impl Folder {
    pub fn is_local(&self) -> bool {
        !self.volume.is_empty()
    }

    /// Such as `local`, or `host /srv/db`.
    pub fn describe(&self) -> String {
        if self.is_local() {
            "local".into()
        } else {
            format!("host {}", self.host_folders.join(","))
        }
    }
}
