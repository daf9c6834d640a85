//! Brings the records of a job's data in line with where that data is. Nothing is placed until they are.

use orch_api::{Folder, Job, NodeName, ObjectKey, Phase, StopReason, UnlistedFolder, Volume};

use super::locations::DataLocations;
use super::records::{
    HOST_FOLDERS, active_folder, is_pinned_by_host, machine_of, named_record, new_record, unrecorded, usage_of,
};
use super::renaming::new_names;
use crate::nodes::capacity::Capacity;
use crate::plan::{PlanBuilder, Step};
use crate::versions::group_run_by;
use crate::view::JobView;

/// Makes the steps of the first stage that has any, since each stage reads what the one before it writes.
pub(crate) fn update_records(view: &JobView, builder: &mut PlanBuilder) {
    let owner = view.job.map_or_else(|| view.key.clone(), Job::data_owner);
    find_again(&owner, view, builder);
    let Some(job) = view.job else { return };
    for stage in [follow_renaming, record_host_folders, note_machines, stop_for_moves] {
        if builder.plan.steps.is_empty() {
            stage(job, view, builder);
        }
    }
}

/// After a restore, the nodes know local volumes that the cluster does not, or that it has on another node.
fn find_again(owner: &ObjectKey, view: &JobView, builder: &mut PlanBuilder) {
    let capacity = &*builder.capacity;
    let mut unlisted = capacity.folders.unlisted_of(owner);
    // One at a time, as two nodes may have a folder for one slot.
    let step = unlisted.find_map(|(node, found)| record_found(owner, view.job, node, found, capacity));
    drop(unlisted);
    builder.plan.steps.extend(step);
}

fn record_found(
    owner: &ObjectKey,
    job: Option<&Job>,
    node: &NodeName,
    found: &UnlistedFolder,
    capacity: &Capacity,
) -> Option<Step> {
    let folder = Folder {
        node: node.clone(),
        ..found.folder.clone()
    };
    let mut records = capacity.folders.of(owner);
    let Some(known) = records.find(|one| one.folder().is_some_and(|(known, _)| known.id == folder.id)) else {
        let is_per_node = job.is_some_and(|job| job.spec.r#type.is_per_node());
        let has_its_slot = |other: &Folder| {
            other.group == folder.group
                && other.index == folder.index
                && other.volume == folder.volume
                && (!is_per_node || other.node == *node)
        };
        let released = capacity.folders.of(owner).filter_map(active_folder).any(has_its_slot);
        let mut record = named_record(ObjectKey::new(&owner.namespace, &found.name), folder, capacity);
        record.spec.released = released;
        return Some(Step {
            create_volumes: vec![record],
            ..Step::default()
        });
    };
    let (wanted, actual) = known.folder()?;
    // An agent that was given another name has the same data.
    let is_renamed = found.moves == actual.moves && capacity.nodes.named(&actual.node).is_none();
    let is_here = (found.moves > actual.moves || is_renamed) && wanted.node != *node && actual.node != *node;
    is_here.then(|| amended(known, |folder| folder.node = node.clone()))
}

fn amended(volume: &Volume, change: impl FnOnce(&mut Folder)) -> Step {
    let mut volume = volume.clone();
    if let Some(folder) = &mut volume.spec.folder {
        change(folder);
    }
    Step {
        update_volume: Some(volume),
        ..Step::default()
    }
}

/// A group's local volumes go with it to its new name.
fn follow_renaming(job: &Job, view: &JobView, builder: &mut PlanBuilder) {
    let records = || {
        builder
            .capacity
            .folders
            .of(&job.data_owner())
            .filter_map(|one| Some((one, active_folder(one)?)))
    };
    let orphans = records().filter(|(_, folder)| folder.is_local() && job.spec.group(&folder.group).is_none());
    let steps = orphans.filter_map(|(volume, folder)| {
        let new_name = new_names(job, &view.versions, &folder.group)
            .certain
            .filter(|new_name| job.spec.group(new_name).is_some())?;
        // One that comes back has volumes of its own.
        let is_taken = records().any(|(_, own)| {
            own.group == *new_name
                && own.index == folder.index
                && own.volume == folder.volume
                && (!job.spec.r#type.is_per_node() || own.node == folder.node)
        });
        (!is_taken).then(|| amended(volume, |folder| folder.group = new_name.to_string()))
    });
    let steps = Vec::from_iter(steps.take(builder.context.most_steps.max(1)));
    builder.plan.steps.extend(steps);
}

/// Pins host folders where they are.
fn record_host_folders(job: &Job, view: &JobView, builder: &mut PlanBuilder) {
    for group in &job.spec.groups {
        let unrecorded = unrecorded(job, group, view);
        if unrecorded.is_empty() {
            continue;
        }
        let locations = DataLocations::of(job, group, view, builder.capacity);
        for allocation in unrecorded {
            let mut marked = allocation.clone();
            let spec = &allocation.spec;
            let known = locations.find(spec.index, &spec.node_name, HOST_FOLDERS);
            let known = known
                .and_then(|usage| builder.capacity.folders.get(&job.data_owner(), &usage.name))
                .cloned();
            let is_live = allocation.is_wanted() && !allocation.status.phase.is_finished();
            let volume = known
                .clone()
                .unwrap_or_else(|| new_record(job, group, HOST_FOLDERS, spec, builder));
            if builder.is_full() {
                return;
            }
            let Some(folder) = active_folder(&volume) else { return };
            marked.spec.folders.push(usage_of(&volume, folder));
            let step = match known {
                None => Step {
                    create_volumes: vec![volume],
                    ..Step::default()
                },
                Some(_) if is_live && folder.node != spec.node_name => amended(&volume, |folder| {
                    folder.node = spec.node_name.clone();
                    folder.machine.clear();
                }),
                Some(_) => Step::default(),
            };
            builder.plan.steps.push(Step {
                update: Some(marked),
                ..step
            });
        }
    }
    unpin_host_folders(job, view, builder);
}

/// Should a folder be pinned again later, it is pinned where it then is.
fn unpin_host_folders(job: &Job, view: &JobView, builder: &mut PlanBuilder) {
    for allocation in view.wanted() {
        let is_unpinned = || group_run_by(allocation, &view.versions).is_some_and(|own| !is_pinned_by_host(job, own));
        if allocation.spec.folders.iter().any(|usage| usage.volume == HOST_FOLDERS) && is_unpinned() {
            let mut unmarked = allocation.clone();
            unmarked.spec.folders.retain(|usage| usage.volume != HOST_FOLDERS);
            builder.update(unmarked);
        }
    }
}

/// Host folders are on the machine that their instance runs on, whatever id that had before.
fn note_machines(job: &Job, view: &JobView, builder: &mut PlanBuilder) {
    let owner = job.data_owner();
    let capacity = &*builder.capacity;
    let running = view
        .allocations
        .iter()
        .filter(|one| one.is_wanted() && one.status.phase == Phase::Running);
    let steps = running
        .filter(|one| !one.spec.folders.is_empty() && capacity.nodes.node_of(one).is_some())
        .filter_map(|one| {
            let usage = one.spec.folders.iter().find(|usage| usage.volume == HOST_FOLDERS)?;
            let volume = capacity.folders.get(&owner, &usage.name)?;
            let machine = machine_of(&one.spec.node_name, capacity);
            let has_other_machine =
                |folder: &Folder| folder.node == one.spec.node_name && !machine.is_empty() && folder.machine != machine;
            active_folder(volume)
                .is_some_and(has_other_machine)
                .then(|| amended(volume, |folder| folder.machine = machine.into()))
        });
    let steps = Vec::from_iter(steps.take(builder.context.most_steps.max(1)));
    builder.plan.steps.extend(steps);
}

/// A local volume is copied only once its instance has ended.
fn stop_for_moves(job: &Job, view: &JobView, builder: &mut PlanBuilder) {
    let owner = job.data_owner();
    for allocation in view
        .allocations
        .iter()
        .filter(|one| one.is_wanted() && !one.status.phase.is_finished())
    {
        let mut local = allocation
            .spec
            .folders
            .iter()
            .filter(|usage| usage.volume != HOST_FOLDERS);
        let is_leaving = local.any(|usage| {
            let folder = builder
                .capacity
                .folders
                .get(&owner, &usage.name)
                .and_then(|one| one.spec.folder.as_ref());
            folder.is_some_and(|folder| folder.id == usage.id && folder.node != allocation.spec.node_name)
        });
        if is_leaving {
            builder.stop(allocation, StopReason::VolumeMoved);
        }
    }
}
