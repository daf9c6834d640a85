//! Validates a group's volumes, and its tasks' mounts.

use std::collections::BTreeSet;

use crate::syntax::climbs;
use crate::{Group, GroupVolume, Problems};

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    problems.names(
        &format!("{path}.volumes"),
        group.volumes.iter().map(|volume| volume.name.as_str()),
    );
    let has_local = group.local_volumes().next().is_some();
    let rule = "cannot be false with a local volume, which has one writer at a time";
    problems.require(
        !has_local || group.exclusive != Some(false),
        format_args!("{path}.exclusive"),
        rule,
    );
    let rule = format_args!("may have at most {} local volumes", Group::MAX_LOCAL_VOLUMES);
    problems.require(
        group.local_volumes().count() <= Group::MAX_LOCAL_VOLUMES,
        format_args!("{path}.volumes"),
        rule,
    );
    let mut sources = BTreeSet::new();
    for (path, volume) in problems.each(path, "volumes", &group.volumes) {
        let GroupVolume {
            source,
            per_allocation,
            host_path,
            host_volume,
            ..
        } = volume;
        if source.is_empty() {
            problems.require(!per_allocation, format_args!("{path}.perAllocation"), "needs a source");
        } else {
            problems.name(format_args!("{path}.source"), source, 240, "-.");
            problems.require(
                sources.insert(source),
                format_args!("{path}.source"),
                "is already used by the group",
            );
        }
        let given = [
            !source.is_empty(),
            !host_path.is_empty(),
            !host_volume.is_empty(),
            volume.local.is_some(),
        ];
        problems.one_of(&path, &given, "source, hostPath, hostVolume and local");
        for (field, is_set) in [("shared", volume.shared), ("disposable", volume.disposable)] {
            let is_host = !host_path.is_empty() || !host_volume.is_empty();
            problems.require(
                !is_set || is_host,
                format_args!("{path}.{field}"),
                "needs a hostPath or a hostVolume",
            );
        }
        problems.require(
            !(volume.shared && volume.disposable),
            &path,
            "cannot be both shared and disposable",
        );
        let is_plain = host_path.is_empty() || (host_path.starts_with('/') && !climbs(host_path));
        problems.require(
            is_plain,
            format_args!("{path}.hostPath"),
            "must start with / and hold no ..",
        );
    }
    for (path, task) in problems.each(path, "tasks", &group.tasks) {
        for (path, mount) in problems.each(&path, "mounts", &task.mounts) {
            problems.one_of(
                &path,
                &[!mount.volume.is_empty(), !mount.file.is_empty()],
                "volume and file",
            );
            if mount.file.is_empty() {
                let volumes = group.volumes.iter().map(|volume| &*volume.name);
                problems.reference(format_args!("{path}.volume"), &mount.volume, volumes);
            } else {
                problems.require(
                    mount.sub_path.is_empty(),
                    format_args!("{path}.subPath"),
                    "needs a volume",
                );
            }
            problems.inner_path(format_args!("{path}.file"), &mount.file);
            problems.inner_path(format_args!("{path}.subPath"), &mount.sub_path);
            let is_plain = !mount.path.trim_matches('/').is_empty() && !climbs(&mount.path);
            problems.require(
                is_plain,
                format_args!("{path}.path"),
                "is required, and cannot be / or hold ..",
            );
        }
    }
}
