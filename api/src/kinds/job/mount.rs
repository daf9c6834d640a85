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
        pub read_only: bool,
    }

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

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    problems.names(&format!("{path}.volumes"), group.volumes.iter().map(|volume| volume.name.as_str()));
    let mut sources = std::collections::BTreeSet::new();
    for (path, volume) in problems.each(path, "volumes", &group.volumes) {
        let GroupVolume { source, per_allocation, host_path, host_volume, .. } = volume;
        if source.is_empty() {
            problems.require(!per_allocation, format_args!("{path}.perAllocation"), "needs a source");
        } else {
            problems.name(format_args!("{path}.source"), source, 240, "-.");
            problems.require(sources.insert(source), format_args!("{path}.source"), "is already used by the group");
        }
        problems.one_of(
            &path,
            &[source, host_path, host_volume].map(|one| !one.is_empty()),
            "source, hostPath and hostVolume",
        );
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
