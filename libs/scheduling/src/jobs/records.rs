//! Brings the records of a job's data in line with where that data is. Nothing is placed until they are.

use orch_api::{Folder, Job, ObjectKey, Phase, StopReason, Volume};

use super::homes::{self, Homes, is_pinned_by_host, kept, usage_of};
use super::plan::Draft;
use super::renaming::heirs;
use super::{JobView, Step};

/// Makes the steps of the first stage that has any, since each stage reads what the one before it writes.
pub(super) fn keep_up(view: &JobView, draft: &mut Draft) {
    let owner = view.job.map_or_else(|| view.key.clone(), Job::data_owner);
    find_again(&owner, view, draft);
    let Some(job) = view.job else { return };
    for stage in [follow_renaming, record_host_folders, note_machines, stop_for_moves] {
        if draft.plan.steps.is_empty() {
            stage(job, view, draft);
        }
    }
}

/// After a restore, the nodes know local volumes that the cluster does not, or that it has on another node.
fn find_again(owner: &ObjectKey, view: &JobView, draft: &mut Draft) {
    let (capacity, is_per_node) = (&*draft.capacity, view.job.is_some_and(|job| job.spec.r#type.is_per_node()));
    let mut steps = capacity.folders.unlisted_of(owner).filter_map(|(node, held)| {
        let folder = Folder { node: node.clone(), ..held.folder.clone() };
        let mut records = capacity.folders.of(owner);
        let Some(known) = records.find(|one| one.folder().is_some_and(|(known, _)| known.id == folder.id)) else {
            let has_its_slot = |other: &Folder| {
                (&other.group, other.index, &other.volume) == (&folder.group, folder.index, &folder.volume)
                    && (!is_per_node || other.node == *node)
            };
            let released = capacity.folders.of(owner).filter_map(kept).any(has_its_slot);
            let mut found = homes::named(ObjectKey::new(&owner.namespace, &held.name), folder, capacity);
            found.spec.released = released;
            return Some(Step { make: vec![found], ..Step::default() });
        };
        let (wanted, is) = known.folder()?;
        // An agent that was given another name has the same data.
        let is_renamed = held.moves == is.moves && capacity.named(&is.node).is_none();
        let is_here = (held.moves > is.moves || is_renamed) && wanted.node != *node && is.node != *node;
        is_here.then(|| amended(known, |folder| folder.node = node.clone()))
    });
    // One at a time, as two nodes may have a folder for one slot.
    let first = steps.next();
    drop(steps);
    draft.plan.steps.extend(first);
}

fn amended(volume: &Volume, change: impl FnOnce(&mut Folder)) -> Step {
    let mut volume = volume.clone();
    if let Some(folder) = &mut volume.spec.folder {
        change(folder);
    }
    Step { amend: Some(volume), ..Step::default() }
}

/// A group's local volumes go with it to its new name.
fn follow_renaming(job: &Job, view: &JobView, draft: &mut Draft) {
    let records = || draft.capacity.folders.of(&job.data_owner()).filter_map(|one| Some((one, kept(one)?)));
    let orphans = records().filter(|(_, folder)| folder.is_local() && job.spec.group(&folder.group).is_none());
    let steps = orphans.filter_map(|(volume, folder)| {
        let heir = heirs(job, &view.versions, &folder.group).certain.filter(|heir| job.spec.group(heir).is_some())?;
        // One that comes back has volumes of its own.
        let is_taken = records().any(|(_, own)| {
            own.group == *heir
                && (own.index, &own.volume) == (folder.index, &folder.volume)
                && (!job.spec.r#type.is_per_node() || own.node == folder.node)
        });
        (!is_taken).then(|| amended(volume, |folder| folder.group = heir.to_string()))
    });
    let steps = Vec::from_iter(steps.take(draft.round.most_steps.max(1)));
    draft.plan.steps.extend(steps);
}

/// Pins host folders where they are.
fn record_host_folders(job: &Job, view: &JobView, draft: &mut Draft) {
    for group in &job.spec.groups {
        let unrecorded = homes::unrecorded(job, group, view);
        let homes = if unrecorded.is_empty() { continue } else { Homes::of(job, group, view, draft.capacity) };
        for allocation in unrecorded {
            let (mut marked, spec) = (allocation.clone(), &allocation.spec);
            let known = homes.find(spec.index, &spec.node_name, "");
            let known = known.and_then(|usage| draft.capacity.folders.get(&job.data_owner(), &usage.name)).cloned();
            let is_live = allocation.is_wanted() && !allocation.status.phase.is_finished();
            let volume =
                known.clone().unwrap_or_else(|| homes::record(job, group, "", (spec.index, &spec.node_name), draft));
            let Some(folder) = kept(&volume).filter(|_| !draft.is_full()) else { return };
            marked.spec.folders.push(usage_of(&volume, folder));
            let step = match known {
                None => Step { make: vec![volume], ..Step::default() },
                Some(_) if is_live && folder.node != spec.node_name => {
                    amended(&volume, |folder| (folder.node, folder.machine) = (spec.node_name.clone(), String::new()))
                }
                Some(_) => Step::default(),
            };
            draft.plan.steps.push(Step { update: Some(marked), ..step });
        }
    }
    // Should its folder be pinned again later, it is pinned where it then is.
    for allocation in view.allocations.iter().filter(|one| one.is_wanted()) {
        let is_unpinned =
            || homes::group_run_by(allocation, &view.versions).is_some_and(|own| !is_pinned_by_host(job, own));
        if allocation.spec.folders.iter().any(|usage| usage.volume.is_empty()) && is_unpinned() {
            let mut unmarked = (*allocation).clone();
            unmarked.spec.folders.retain(|usage| !usage.volume.is_empty());
            draft.update(unmarked);
        }
    }
}

/// Host folders are on the machine that their instance runs on, whatever id that had before.
fn note_machines(job: &Job, view: &JobView, draft: &mut Draft) {
    let (owner, capacity) = (job.data_owner(), &*draft.capacity);
    let running = view.allocations.iter().filter(|one| one.is_wanted() && one.status.phase == Phase::Running);
    let steps =
        running.filter(|one| !one.spec.folders.is_empty() && capacity.home_of(one).is_some()).filter_map(|one| {
            let usage = one.spec.folders.iter().find(|usage| usage.volume.is_empty())?;
            let (volume, machine) =
                (capacity.folders.get(&owner, &usage.name)?, homes::machine_of(&one.spec.node_name, capacity));
            let is_news =
                |folder: &Folder| folder.node == one.spec.node_name && !machine.is_empty() && folder.machine != machine;
            kept(volume).is_some_and(is_news).then(|| amended(volume, |folder| folder.machine = machine.into()))
        });
    let steps = Vec::from_iter(steps.take(draft.round.most_steps.max(1)));
    draft.plan.steps.extend(steps);
}

/// A local volume is copied only once its instance has ended.
fn stop_for_moves(job: &Job, view: &JobView, draft: &mut Draft) {
    let owner = job.data_owner();
    for allocation in view.allocations.iter().filter(|one| one.is_wanted() && !one.status.phase.is_finished()) {
        let mut local = allocation.spec.folders.iter().filter(|usage| !usage.volume.is_empty());
        let is_leaving = local.any(|usage| {
            let folder = draft.capacity.folders.get(&owner, &usage.name).and_then(|one| one.spec.folder.as_ref());
            folder.is_some_and(|folder| folder.id == usage.id && folder.node != allocation.spec.node_name)
        });
        if is_leaving {
            draft.stop(allocation, StopReason::VolumeMoved);
        }
    }
}
