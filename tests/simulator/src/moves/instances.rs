//! What the operator does with a job's instances, inputs and data.

use fastrand::Rng;
use orch_api::{Allocation, Job, Kind, NodeName, ObjectKey, Phase, Release, Volume};
use serde_json::json;

use super::applying::{apply, set_setting};
use crate::causes::Edit;
use crate::clock::{milliseconds, seconds};
use crate::feature::{Feature, pick};
use crate::situation::Situation;
use crate::workload::{Setting, as_written, kinds_read};
use crate::world::World;

fn choose_input(world: &mut World, job: &ObjectKey, random: &mut Rng) -> Option<Kind> {
    let kind = random.choice(kinds_read(&world.files.get(job)?.spec))?;
    world.causes.new_inputs.insert(job.clone());
    world.causes.edit(job, Edit::Other, world.now());
    Some(kind)
}

pub(super) fn change_setting(world: &mut World, job: &ObjectKey, is_bad: bool, random: &mut Rng) {
    if let Some(kind) = choose_input(world, job, random) {
        let setting = if is_bad {
            pick(random, &[Setting::Fatal, Setting::Sickening])
        } else {
            Setting::Good
        };
        world.tell(format_args!("the {kind:?} {job} gets a {setting:?} value"));
        set_setting(world, kind, job, setting);
    }
}

pub(super) fn delete_setting(world: &mut World, job: &ObjectKey, random: &mut Rng) {
    if let Some(kind) = choose_input(world, job, random)
        && world.delete(kind, job)
    {
        world.tell(format_args!("the {kind:?} {job} is deleted"));
    }
}

/// Now or, so that it falls into whatever comes next, a little later.
pub(super) fn push_image(world: &mut World, random: &mut Rng) {
    world.later(world.now() + milliseconds(random.u64(..4000)), |world| {
        world.tell(format_args!("new images are pushed under the same tags"));
        world.environment.cloud.pushes += 1;
        Ok(())
    });
}

/// By its slot and its age, so that the choice depends on no name.
pub(super) fn choose_allocation(
    world: &World,
    job: &ObjectKey,
    is_fit: impl Fn(&Allocation) -> bool,
    random: &mut Rng,
) -> Option<Allocation> {
    let mut own = Vec::from_iter(
        world
            .plane
            .store
            .all::<Allocation>()
            .filter(|one| as_written(&one.job_key()) == *job && is_fit(one)),
    );
    own.sort_by_key(|one| {
        (
            &one.spec.job,
            &one.spec.group,
            one.spec.index,
            &one.spec.node_name,
            one.spec.sequence,
        )
    });
    random.choice(own).cloned()
}

pub(super) fn is_running(one: &Allocation) -> bool {
    one.is_wanted() && one.status.phase == Phase::Running
}

pub(super) fn evict(world: &mut World, job: &ObjectKey, random: &mut Rng) {
    if let Some(one) = choose_allocation(world, job, is_running, random) {
        world.tell(format_args!(
            "{} on {} is evicted",
            one.metadata.key(),
            one.spec.node_name
        ));
        world.causes.singled_out.insert(one.metadata.uid);
        world.causes.evicted.insert(job.clone());
        world.patch(
            Kind::Allocation,
            &one.metadata.key(),
            json!({"spec": {"eviction": "Requested"}}),
        );
    }
}

/// To delete one whose node is silent is to say that it has ended, and this operator cannot know.
pub(super) fn delete_allocation(world: &mut World, job: &ObjectKey, random: &mut Rng) {
    if let Some(one) = choose_allocation(world, job, |one| !one.status.phase.is_in_doubt(), random) {
        world.tell(format_args!(
            "{} on {} is deleted",
            one.metadata.key(),
            one.spec.node_name
        ));
        world.causes.singled_out.insert(one.metadata.uid);
        world.causes.unpace(job, world.now());
        world.delete(Kind::Allocation, &one.metadata.key());
    }
}

pub(super) fn restart_tasks(world: &mut World, job: &ObjectKey, random: &mut Rng) {
    let Some(one) = choose_allocation(world, job, is_running, random) else {
        return;
    };
    let now = world.now();
    world.tell(format_args!("the tasks of {} are restarted", one.metadata.key()));
    world.causes.unpace(job, now + seconds(3));
    world.causes.singled_out.insert(one.metadata.uid);
    world.causes.has_restarted_tasks = true;
    for machine in world.machines.iter_mut().filter(|machine| machine.is_connected(now)) {
        machine.restart_tasks(one.metadata.uid);
    }
}

fn choose_folder(world: &World, must_be_local: bool, random: &mut Rng) -> Option<Volume> {
    let is_fit = |one: &&Volume| {
        !one.spec.released
            && one
                .folder()
                .is_some_and(|(folder, _)| folder.is_local() || !must_be_local)
    };
    random
        .choice(Vec::from_iter(world.plane.store.all::<Volume>().filter(is_fit)))
        .cloned()
}

fn disrupt_owner(world: &mut World, volume: &Volume) {
    if let Some((folder, _)) = volume.folder() {
        let job = ObjectKey::new(&volume.metadata.namespace, &folder.job);
        world.causes.unpace(&job, world.now());
        world.causes.uprooted.insert(job);
    }
}

pub(super) fn move_volume(world: &mut World, to: &NodeName, random: &mut Rng) {
    if let Some(volume) = choose_folder(world, true, random)
        && world.patch(
            Kind::Volume,
            &volume.metadata.key(),
            json!({"spec": {"folder": {"node": to}}}),
        )
    {
        world.tell(format_args!("the volume {} is moved to {to}", volume.metadata.key()));
        disrupt_owner(world, &volume);
        // A job on every node goes by the node, so its operator has given the data to another instance.
        if let Some((folder, _)) = volume.folder()
            && let Some(file) = world
                .files
                .get(&ObjectKey::new(&volume.metadata.namespace, &folder.job))
            && file.spec.r#type.is_per_node()
        {
            world.causes.released.insert(folder.id);
        }
    }
}

pub(super) fn release_volume(world: &mut World, random: &mut Rng) {
    // An older agent is not told which folder an allocation has, so the checks could not follow.
    if !world.has(Feature::OlderRelease)
        && let Some(volume) = choose_folder(world, false, random)
    {
        release(world, &volume);
    }
}

pub(super) fn release(world: &mut World, volume: &Volume) {
    if world.patch(
        Kind::Volume,
        &volume.metadata.key(),
        json!({"spec": {"released": true}}),
    ) {
        world.tell(format_args!("the volume {} is released", volume.metadata.key()));
        world.environment.reach(Situation::DataIsReleased);
        world
            .causes
            .released
            .extend(volume.folder().map(|(folder, _)| folder.id));
        disrupt_owner(world, volume);
    }
}

/// Deletes a job with its CSI Volumes, which keep their disks, and applies it all again.
pub(super) fn recreate_volume(world: &mut World, job: &ObjectKey, random: &mut Rng) {
    let store = &world.plane.store;
    let is_own = |one: &&Volume| one.folder().is_none() && as_written(&one.metadata.key()) == *job;
    let volumes = Vec::from_iter(store.all::<Volume>().filter(is_own).map(|one| one.metadata.key()));
    if volumes.is_empty() || store.get::<Job>(job).is_none() || *store.state.cluster_version() != Release::current() {
        return;
    }
    world.tell(format_args!("{job} and its volumes are deleted"));
    world.delete(Kind::Job, job);
    for volume in &volumes {
        world.delete(Kind::Volume, volume);
    }
    let at = world.now() + seconds(random.u64(1..10));
    world.causes.unpace(job, at);
    world.causes.edit(job, Edit::Other, world.now());
    let job = job.clone();
    world.later(at, move |world| {
        world.tell(format_args!("{job} and its volumes are applied again"));
        apply(world, &job)
    });
}
