//! A group's volumes, and where its tasks see them.

use crate::Group;
use crate::kinds::prelude::*;
use crate::validation::climbs;

fields! {
    /// Storage that the group's tasks can mount. It has one source.
    pub struct GroupVolume {
        /// Unique within the group.
        pub name: String,
        /// The name of a Volume in the job's namespace.
        pub source: String,
        /// Each instance has a Volume of its own, named `SOURCE-INDEX`.
        pub per_allocation: bool,
        /// A path on the node, within a folder that the agent names with `--allow-host-path`.
        pub host_path: String,
        /// A folder that the agent names with `--host-volume`.
        pub host_volume: String,
        /// `{}` gives each instance a folder that the agent makes, and keeps until someone deletes it.
        #[schemars(extend("x-since" = V0_2))]
        pub local: Option<LocalVolume>,
        pub read_only: bool,
        /// The host folder has the same data on every node, so an instance that writes to it may move.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub shared: bool,
        /// What is written to the host folder may be lost, so an instance may move and start without it.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub disposable: bool,
    }

    /// It has no settings.
    pub struct LocalVolume {}

    /// Puts a volume, or a file of the task's own folder, at a path.
    pub struct Mount {
        /// The name of a volume of the group.
        pub volume: String,
        /// A path in the task's folder, such as `local/app.conf`.
        pub file: String,
        /// Where the task sees it. A relative path lies in the task's folder.
        pub path: String,
        /// The part of the volume to mount.
        pub sub_path: String,
        pub read_only: bool,
    }
}

impl GroupVolume {
    /// The name of the Volume that the instance with this index claims.
    pub fn source_for(&self, index: u32) -> Option<String> {
        let source = Some(&self.source).filter(|source| !source.is_empty())?;
        Some(if self.per_allocation { format!("{source}-{index}") } else { source.clone() })
    }
}

impl Group {
    /// The host folders that a task mounts for writing.
    pub(super) fn written_host_folders(&self) -> impl Iterator<Item = &GroupVolume> {
        self.volumes.iter().filter(|volume| {
            let mut mounts = self.tasks.iter().flat_map(|task| &task.mounts);
            (!volume.host_path.is_empty() || !volume.host_volume.is_empty())
                && !volume.read_only
                && mounts.any(|mount| mount.volume == volume.name && !mount.read_only)
        })
    }

    /// The host paths and host volumes that keep an instance on its node.
    pub fn pinned_host_folders(&self) -> impl Iterator<Item = &String> {
        let pinned = self.written_host_folders().filter(|volume| !volume.shared && !volume.disposable);
        pinned.map(|volume| if volume.host_path.is_empty() { &volume.host_volume } else { &volume.host_path })
    }

    pub fn local_volumes(&self) -> impl Iterator<Item = &String> {
        self.volumes.iter().filter(|volume| volume.local.is_some()).map(|volume| &volume.name)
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

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    problems.names(&format!("{path}.volumes"), group.volumes.iter().map(|volume| volume.name.as_str()));
    let has_local = group.local_volumes().next().is_some();
    let rule = "cannot be false with a local volume, which has one writer at a time";
    problems.require(!has_local || group.exclusive != Some(false), format_args!("{path}.exclusive"), rule);
    let rule = format_args!("may have at most {} local volumes", Group::MAX_LOCAL_VOLUMES);
    problems.require(group.local_volumes().count() <= Group::MAX_LOCAL_VOLUMES, format_args!("{path}.volumes"), rule);
    let mut sources = std::collections::BTreeSet::new();
    for (path, volume) in problems.each(path, "volumes", &group.volumes) {
        let GroupVolume { source, per_allocation, host_path, host_volume, .. } = volume;
        if source.is_empty() {
            problems.require(!per_allocation, format_args!("{path}.perAllocation"), "needs a source");
        } else {
            problems.name(format_args!("{path}.source"), source, 240, "-.");
            problems.require(sources.insert(source), format_args!("{path}.source"), "is already used by the group");
        }
        let given = [!source.is_empty(), !host_path.is_empty(), !host_volume.is_empty(), volume.local.is_some()];
        problems.one_of(&path, &given, "source, hostPath, hostVolume and local");
        for (field, is_set) in [("shared", volume.shared), ("disposable", volume.disposable)] {
            let is_host = !host_path.is_empty() || !host_volume.is_empty();
            problems.require(!is_set || is_host, format_args!("{path}.{field}"), "needs a hostPath or a hostVolume");
        }
        problems.require(!(volume.shared && volume.disposable), &path, "cannot be both shared and disposable");
        let is_plain = host_path.is_empty() || (host_path.starts_with('/') && !climbs(host_path));
        problems.require(is_plain, format_args!("{path}.hostPath"), "must start with / and hold no ..");
    }
    for (path, task) in problems.each(path, "tasks", &group.tasks) {
        for (path, mount) in problems.each(&path, "mounts", &task.mounts) {
            problems.one_of(&path, &[!mount.volume.is_empty(), !mount.file.is_empty()], "volume and file");
            if mount.file.is_empty() {
                let volumes = group.volumes.iter().map(|volume| &*volume.name);
                problems.reference(format_args!("{path}.volume"), &mount.volume, volumes);
            } else {
                problems.require(mount.sub_path.is_empty(), format_args!("{path}.subPath"), "needs a volume");
            }
            problems.inner_path(format_args!("{path}.file"), &mount.file);
            problems.inner_path(format_args!("{path}.subPath"), &mount.sub_path);
            let is_plain = !mount.path.trim_matches('/').is_empty() && !climbs(&mount.path);
            problems.require(is_plain, format_args!("{path}.path"), "is required, and cannot be / or hold ..");
        }
    }
}
