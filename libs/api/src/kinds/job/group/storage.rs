//! What a group's volumes mean for where and how often it runs.

use crate::{Group, GroupVolume, Mount};

impl Group {
    /// The scheduler also looks at the access modes of its Volumes.
    pub fn is_exclusive(&self) -> bool {
        let has_data = || self.local_volumes().next().is_some() || self.written_host_folders().next().is_some();
        self.exclusive.unwrap_or_else(has_data)
    }

    /// Whether an instance on a silent node must be known to have ended before another starts.
    pub fn never_runs_twice(&self) -> bool {
        let has_data =
            || self.local_volumes().next().is_some() || self.written_host_folders().any(|volume| !volume.disposable);
        !self.disconnect.replace || (!self.disconnect.replace_exclusive && self.exclusive.unwrap_or_else(has_data))
    }

    /// The host folders that a task mounts for writing.
    fn written_host_folders(&self) -> impl Iterator<Item = &GroupVolume> {
        self.volumes.iter().filter(|volume| {
            let mut mounts = self.tasks.iter().flat_map(|task| &task.mounts);
            (!volume.host_path.is_empty() || !volume.host_volume.is_empty())
                && !volume.read_only
                && mounts.any(|mount| mount.volume == volume.name && !mount.read_only)
        })
    }

    /// The host paths and host volumes that keep an instance on its node.
    pub fn pinned_host_folders(&self) -> impl Iterator<Item = &String> {
        let pinned = self
            .written_host_folders()
            .filter(|volume| !volume.shared && !volume.disposable);
        pinned.map(|volume| {
            if volume.host_path.is_empty() {
                &volume.host_volume
            } else {
                &volume.host_path
            }
        })
    }

    pub fn local_volumes(&self) -> impl Iterator<Item = &String> {
        self.volumes
            .iter()
            .filter(|volume| volume.local.is_some())
            .map(|volume| &volume.name)
    }

    /// Whether a process can have this mount from an agent that cannot mount, as a link in the task's folder.
    pub fn can_link(&self, mount: &Mount) -> bool {
        let is_local = |one: &GroupVolume| one.name == mount.volume && one.local.is_some() && !one.read_only;
        !mount.read_only
            && mount.sub_path.is_empty()
            && !mount.path.starts_with(['/', '$'])
            && self.volumes.iter().any(is_local)
    }
}
