//! What the operator does with the cluster: rotations, restores and upgrades.

use fastrand::Rng;
use orch_api::wire::{Action, Write};
use orch_api::{Binary, Cluster, Identity, Job, Keyring, Kind, ObjectKey, ObjectMeta, Release, Secret, V0_1};
use serde_json::json;

use super::applying::create;
use crate::causes::Edit;
use crate::clock::{milliseconds, seconds};
use crate::feature::pick;
use crate::situation::Situation;
use crate::violation::Verdict;
use crate::workload::{COUNTER, NEW, add_network_field, add_routes, add_socket};
use crate::world::World;

/// Amid edits of a secret, which go through servers whose view of the keys may be behind.
pub(super) fn rotate_keys(world: &mut World, random: &mut Rng) {
    world.tell(format_args!("the keys are rotated, while a secret is edited"));
    let rotates_at = random.u8(..6);
    for turn in 0..8 {
        let server = random.usize(..world.plane.servers.len());
        world.later(world.now() + milliseconds(random.u64(..600)), move |world| {
            let write = match world.plane.store.get::<Keyring>(&Keyring::key()).cloned() {
                Some(mut keyring) if turn == rotates_at => {
                    keyring.spec.wanted_key = keyring.status.active_key + 1;
                    Write::update(&keyring)
                }
                _ => count_edit(world),
            };
            world
                .plane
                .send(server, Identity::Admin, vec![write], world.environment.now);
            Ok(())
        });
    }
}

/// The secret's value is as long as the count of its edits.
fn count_edit(world: &World) -> Write {
    let key = ObjectKey::new("default", COUNTER);
    let stored = world.plane.store.get::<Secret>(&key);
    let mut secret = stored.cloned().unwrap_or(Secret {
        metadata: ObjectMeta::named(key),
        ..Secret::default()
    });
    secret.data.entry(COUNTER.into()).or_insert(Binary::default()).0.push(0);
    if stored.is_some() {
        Write::update(&secret)
    } else {
        Write::create(&secret)
    }
}

/// The store as it is, which must cost no task; or a snapshot from now, some time later.
pub(super) fn restore(world: &mut World, random: &mut Rng) -> Verdict {
    if random.u8(..3) == 0 {
        world.tell(format_args!("the store is restored as it is"));
        world.causes.control_plane_fault(world.now() + seconds(4));
        return world.plane.restore(None, &mut world.environment);
    }
    world.tell(format_args!("a snapshot is taken"));
    let snapshot = world.plane.store.records.clone();
    world.later(world.now() + seconds(pick(random, &[2, 6, 15, 25])), move |world| {
        world.tell(format_args!("the snapshot is restored"));
        world.environment.reach(Situation::EarlierSnapshotIsRestored);
        let until = world.now() + seconds(4);
        world.causes.control_plane_fault(until);
        world.causes.disrupt_all(until);
        world.causes.cordoned.clear();
        world.plane.restore(Some(&snapshot), &mut world.environment)
    });
    Ok(())
}

pub(super) fn hold(world: &mut World, is_held: bool) {
    world.patch(Kind::Cluster, &Cluster::key(), json!({"spec": {"hold": is_held}}));
}

pub(super) fn set_server_version(world: &mut World, index: usize, version: Release) {
    let until = world.now() + milliseconds(500);
    if world.plane.servers[index].version != version {
        world.tell(format_args!("server {index} moves to {version}"));
        let server = &mut world.plane.servers[index];
        server.version = version;
        server.crash(server.faults.down.max(until), &mut world.environment);
        world.causes.control_plane_fault(until);
    }
}

/// Upgrades all or one, with or without a hold; or takes one back while the cluster is held.
pub(super) fn upgrade_servers(world: &mut World, random: &mut Rng) {
    let Some(cluster) = world.plane.store.get::<Cluster>(&Cluster::key()) else {
        return;
    };
    if cluster.status.version != Some(V0_1.clone()) {
        return;
    }
    let is_held = cluster.spec.hold;
    let count = world.plane.servers.len();
    match random.u8(..6) {
        0 => {
            world.tell(format_args!(
                "the cluster's version is {}",
                if is_held { "released" } else { "held" }
            ));
            hold(world, !is_held);
        }
        1 if is_held => set_server_version(world, random.usize(..count), V0_1.clone()),
        2 => set_server_version(world, random.usize(..count), Release::current()),
        _ => {
            for index in 0..count {
                set_server_version(world, index, Release::current());
            }
        }
    }
}

pub(super) fn upgrade_agent(world: &mut World, machine: usize) {
    let until = world.now() + milliseconds(500);
    if world.machines[machine].host.plan.is_older {
        world.tell(format_args!("the agent of machine {machine} is upgraded"));
        world.machines[machine].stop_agent(until, &mut world.plane, &mut world.environment);
        world.machines[machine].host.plan.is_older = false;
        world.causes.blind(until);
    }
}

/// Tries a new kind, field or value, whether or not the cluster is ready for it.
pub(super) fn use_what_is_new(world: &mut World, key: &ObjectKey, random: &mut Rng) {
    let Some(job) = world.plane.store.get::<Job>(key) else {
        return;
    };
    let is_batch = job.spec.r#type.is_batch();
    let is_container = job.spec.groups[0].tasks[0].driver().runs_images();
    let has_service = !is_batch && !job.spec.groups[0].services.is_empty();
    let mut body = json!(job);
    let group = &mut body["spec"]["groups"][0];
    match random.u8(..5) {
        0 if is_batch => {
            let binding = json!({"role": "viewer", "groups": ["corp:shop"]});
            return create(world, Kind::RoleBinding, key.clone(), binding);
        }
        0 if key.name == "web" => {
            let spec = json!({"spec": {"address": "https://vault.example"}});
            return create(world, Kind::Vault, ObjectKey::global("default"), spec);
        }
        0 => return create(world, Kind::Specimen, key.clone(), json!({})),
        1 if key.name == "web" && !is_batch => group["tasks"][0]["identity"] = json!({}),
        1 => group["specimenNote"] = "x".into(),
        2 if !is_batch => group["update"]["healthCheck"] = NEW.into(),
        // Another network would repeat batch work that has finished.
        4 if !is_batch => add_network_field(group, is_container, random),
        3 if has_service && random.bool() => add_routes(group, &key.name, random),
        3 if has_service && random.bool() => add_socket(group),
        _ => group[NEW] = "x".into(),
    }
    if world
        .write(Write::new(Action::Update, Kind::Job, key.clone(), &body))
        .is_ok()
    {
        world.tell(format_args!("{key} is given something that came with this release"));

        world.causes.edit(key, Edit::Other, world.now());
    }
}
