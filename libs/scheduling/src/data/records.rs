//! The Volumes that record where a slot's data is.
//!
//! One records each local volume of a slot, and one more all its host folders. Each is stored in one transaction with
//! the first allocation that uses it, so no data is ever written that the cluster does not know the node of.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use orch_api::{
    Allocation, AllocationSpec, Bug, Folder, FolderUse, Group, Job, JobName, NodeName, ObjectKey, ObjectMeta, Volume,
};

use crate::nodes::capacity::Capacity;
use crate::plan::PlanBuilder;
use crate::versions::group_run_by;
use crate::view::JobView;

/// In place of a local volume's name, this stands for all of a group's host folders.
pub(crate) const HOST_FOLDERS: &str = "";

/// Leaves room for an ending that makes it unique.
const LONGEST_NAME: usize = 240;

/// What a Volume records, unless that was given up.
pub(crate) fn active_folder(volume: &Volume) -> Option<&Folder> {
    if volume.spec.released || volume.metadata.deletion_timestamp.is_some() {
        return None;
    }
    volume.spec.folder.as_deref()
}

pub(crate) fn usage_of(volume: &Volume, folder: &Folder) -> FolderUse {
    FolderUse {
        name: volume.metadata.name.to_string(),
        id: folder.id,
        volume: folder.volume.clone(),
    }
}

pub(crate) fn machine_of<'a>(node: &NodeName, capacity: &'a Capacity) -> &'a str {
    capacity
        .nodes
        .named(node)
        .map_or("", |id| capacity.nodes.state(id).node.machine())
}

/// A job that runs on every node never leaves one for another.
pub(crate) fn is_pinned_by_host(job: &Job, group: &Group) -> bool {
    !job.spec.r#type.is_per_node()
        && group.pinned_host_folders().next().is_some()
        && !Bug::HostFoldersAreLeft.is_planted()
}

/// The names of its local volumes, and [`HOST_FOLDERS`] if it has any.
pub(crate) fn folders_needed<'a>(job: &Job, group: &'a Group) -> impl Iterator<Item = &'a str> {
    group
        .local_volumes()
        .map(String::as_str)
        .chain(is_pinned_by_host(job, group).then_some(HOST_FOLDERS))
}

/// The last allocation of each slot, if it writes to a host folder and names no record of that: it was placed by the
/// first release, or while the folder was shared or disposable.
pub(crate) fn unrecorded<'a>(job: &Job, group: &Group, view: &JobView<'a>) -> Vec<&'a Allocation> {
    if !is_pinned_by_host(job, group) {
        return Vec::new();
    }
    let mut last = BTreeMap::<u32, &Allocation>::new();
    let rank = |one: &Allocation| (one.is_wanted() && !one.status.phase.is_finished(), one.spec.sequence);
    for one in view.allocations.iter().filter(|one| one.spec.group == group.name) {
        let known = last.entry(one.spec.index).or_insert(one);
        if rank(one) > rank(known) {
            *known = one;
        }
    }
    let lacks_record = |one: &&Allocation| {
        one.spec.folders.iter().all(|usage| usage.volume != HOST_FOLDERS)
            && group_run_by(one, &view.versions).is_some_and(|own| is_pinned_by_host(job, own))
    };
    last.into_values().filter(lacks_record).collect()
}

/// A record of one of the local volumes, or of the [`HOST_FOLDERS`], of that allocation's slot and on its node.
pub(crate) fn new_record(
    job: &Job,
    group: &Group,
    volume: &str,
    allocation: &AllocationSpec,
    builder: &mut PlanBuilder,
) -> Volume {
    let AllocationSpec { index, node_name, .. } = allocation;
    let owner = job.data_owner();
    let slot = if job.spec.r#type.is_per_node() {
        node_name.to_string()
    } else {
        index.to_string()
    };
    let dash = if volume == HOST_FOLDERS { "" } else { "-" };
    let name = format!("{}.{}.{volume}{dash}{slot}", owner.name, group.name);
    let mut folder = Folder {
        id: (builder.new_uid)(),
        job: JobName(owner.name),
        group: group.name.to_string(),
        index: *index,
        volume: volume.into(),
        host_folders: Vec::new(),
        node: node_name.clone(),
        machine: String::new(),
    };
    if volume == HOST_FOLDERS {
        folder.host_folders = group.pinned_host_folders().cloned().collect();
        folder.machine = machine_of(node_name, builder.capacity).into();
    }
    named_record(ObjectKey::new(&owner.namespace, &name), folder, builder.capacity)
}

/// Under that name if it is free, and otherwise with an ending. Two launches that are planned at once choose the same,
/// so that only one of them makes the record.
pub(crate) fn named_record(mut key: ObjectKey, folder: Folder, capacity: &Capacity) -> Volume {
    let wanted = key.name.clone();
    let mut attempt = 0_u32;
    while (attempt == 0 && wanted.len() > LONGEST_NAME) || capacity.has_volume(&key) {
        attempt += 1;
        let ending = BuildHasherDefault::<DefaultHasher>::new().hash_one((&*wanted, attempt)) as u32;
        key.name = format!("{wanted:.LONGEST_NAME$}-{ending:08x}").into();
    }
    let mut volume = Volume {
        metadata: ObjectMeta::named(key),
        ..Volume::default()
    };
    volume.spec.folder = Some(Box::new(folder));
    volume
}

#[cfg(test)]
mod tests {
    use orch_api::Uid;

    use super::*;

    #[test]
    fn two_plans_give_the_record_of_one_slot_the_same_free_name() {
        let mut capacity = Capacity::default();
        let mut taken = Vec::new();
        for _ in 0..3 {
            let [one, other] = [1, 2].map(|number| {
                let folder = Folder {
                    id: Uid::from_random_bits(number << 96),
                    ..Folder::default()
                };
                named_record(ObjectKey::new("default", "db.main.data-0"), folder, &capacity)
            });
            assert!(one.metadata.name == other.metadata.name && !taken.contains(&one.metadata.name));
            capacity.set_volume(&one.metadata.key(), Some(&one));
            taken.push(one.metadata.name);
        }
    }
}
