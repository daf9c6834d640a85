//! What the operator does once the faults have ended: all that orch has a right to wait for a person for.

use std::collections::BTreeMap;

use orch_api::{ConditionType, Job, Kind, ObjectKey, Release, Volume, WaitReason};
use serde_json::json;

use super::applying::{apply, set_setting};
use super::{certificates, cluster, control_plane_faults, instances, jobs, nodes};
use crate::causes::Edit;
use crate::feature::Feature;
use crate::violation::{Verdict, Violation};
use crate::workload::{Setting, is_sound, kinds_read};
use crate::world::World;

/// Puts the next launch years away, so that the cluster can fall quiet.
const LEAP_DAY: &str = "0 0 29 2 *";
const MOST_RETRIES: u32 = 3;

pub(crate) struct Caretaker {
    retries: BTreeMap<ObjectKey, u32>,
}

impl Caretaker {
    pub(crate) fn arrive(world: &mut World) -> Result<Self, Violation> {
        world.tell(format_args!("the faults have ended"));
        cluster::hold(world, false);
        for index in 0..world.plane.servers.len() {
            cluster::set_server_version(world, index, Release::current());
        }
        for machine in 0..world.machines.len() {
            cluster::upgrade_agent(world, machine);
        }
        // A restore may have brought back a role without its rights.
        for controller in world.controllers.clone() {
            control_plane_faults::grant(world, controller);
        }
        for key in Vec::from_iter(world.files.keys().cloned()) {
            if let Some(periodic) = world.files.get_mut(&key).and_then(|file| file.spec.periodic.as_mut()) {
                periodic.schedules = vec![LEAP_DAY.into()];
                world.patch(
                    Kind::Job,
                    &key,
                    json!({"spec": {"periodic": {"schedules": [LEAP_DAY]}}}),
                );
            }
            if world.has(Feature::Mending) {
                mend(world, &key)?;
            }
        }
        Ok(Self {
            retries: BTreeMap::new(),
        })
    }

    pub(crate) fn look_around(&mut self, world: &mut World) {
        let waits_for = |job: &Job, reason| {
            job.status
                .groups
                .iter()
                .flat_map(|group| &group.waits)
                .any(|wait| wait.reason == reason)
        };
        for key in Vec::from_iter(world.files.keys().cloned()) {
            let Some(job) = world.plane.store.get::<Job>(&key).filter(|job| job.is_observed()) else {
                continue;
            };
            let retries = self.retries.entry(key.clone()).or_default();
            if job.status.controls.paused {
                jobs::steer(world, &key, json!({"paused": false}));
            } else if waits_for(job, WaitReason::AwaitingPromotion) {
                jobs::promote(world, &key);
            } else if world.has(Feature::Mending)
                && job.status.conditions.is_true(ConditionType::Stalled)
                && *retries < MOST_RETRIES
                && !waits_for(job, WaitReason::Dependency)
            {
                *retries += 1;
                jobs::run_again(world, &key);
            }
        }
        if world.has(Feature::Ingress) {
            certificates::create_issuer(world);
        }
        if world.has(Feature::Mending) {
            give_up_dead_machines(world);
        }
    }
}

fn mend(world: &mut World, key: &ObjectKey) -> Verdict {
    let Some(mut spec) = world.plane.store.get::<Job>(key).map(|job| job.spec.clone()) else {
        return Ok(());
    };
    for kind in kinds_read(&spec) {
        if world.setting_of(kind, key) != Some(Setting::Good) {
            world.tell(format_args!("the {kind:?} {key} is mended"));
            world.causes.new_inputs.insert(key.clone());
            world.causes.edit(key, Edit::Other, world.now());
            set_setting(world, kind, key, Setting::Good);
        }
    }
    if !spec.groups.iter().all(is_sound) {
        let words = jobs::mend(&mut spec, world.next_serial());
        world.tell(format_args!("{key} is applied {words}"));
        world.causes.edit(key, Edit::Other, world.now());
        world.files.entry(key.clone()).and_modify(|file| file.spec = spec);
        apply(world, key)?;
    }
    Ok(())
}

fn give_up_dead_machines(world: &mut World) {
    let dead = Vec::from_iter(
        world
            .machines
            .iter()
            .filter(|machine| machine.host.is_dead())
            .map(|machine| machine.host.plan.node.clone()),
    );
    for node in &dead {
        nodes::fence(world, node);
    }
    let is_lost = |volume: &&Volume| {
        let Some((folder, is)) = volume.folder().filter(|(folder, _)| folder.is_local()) else {
            return false;
        };
        let mut living = world.machines.iter().filter(|machine| !machine.host.is_dead());
        !volume.spec.released
            && dead.contains(&is.node)
            && !living.any(|machine| machine.host.folder.local_volumes.contains_key(&folder.id))
    };
    for volume in Vec::from_iter(world.plane.store.all::<Volume>().filter(is_lost).cloned()) {
        instances::release(world, &volume);
    }
}
