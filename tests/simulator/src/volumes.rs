//! The seeds whose work is a database on single-writer volumes: what its operator does, and what must hold.

use std::collections::BTreeSet;
use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::*;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::storage::PLUGIN;
use crate::user::DAEMON;
use crate::violation::{Violation, require};
use crate::world::World;

const DATABASE: &str = "db";
const INSTANCES: u32 = 3;

pub(crate) fn is_dead(agent: &Agent) -> bool {
    agent.faults.off == Duration::MAX
}

fn create(kind: Kind, name: &str, spec: Value) -> Write {
    let key = ObjectKey::new("default", name);
    Write::new(
        Action::Create,
        kind,
        key.clone(),
        &json!({"metadata": key, "spec": spec}),
    )
}

fn workload() -> Vec<Write> {
    let reschedule = json!({"attempts": 1000, "delay": "1s", "maxDelay": "4s"});
    let plugin = json!({"name": "main", "command": ["run"], "csiPlugin": {"id": PLUGIN}});
    let plugins = json!({"name": "main", "reschedule": reschedule, "tasks": [plugin]});
    let database = json!({
        "name": "main", "count": INSTANCES, "reschedule": reschedule, "tasks": [{"name": "main", "command": ["run"]}],
        "volumes": [{"name": "data", "source": "data", "perAllocation": true}],
    });
    let volume = |index| {
        create(
            Kind::Volume,
            &format!("data-{index}"),
            json!({"plugin": PLUGIN, "capacity": "1Gi"}),
        )
    };
    let jobs = [
        create(Kind::Job, DAEMON, json!({"type": "system", "groups": [plugins]})),
        create(Kind::Job, DATABASE, json!({"groups": [database]})),
    ];
    (0..INSTANCES).map(volume).chain(jobs).collect()
}

/// Creates what is missing.
pub(crate) fn tend_volumes(world: &mut World) {
    let state = &world.store.state;
    let missing = workload()
        .into_iter()
        .filter(|write| state.get(write.resource, &write.key).is_none());
    world
        .planned
        .extend(missing.map(|write| (world.environment.now, write)));
}

pub(crate) fn fence_dead_nodes(world: &mut World) {
    let state = &world.store.state;
    let fences = world.agents.iter().filter(|agent| is_dead(agent)).filter_map(|agent| {
        let node = state
            .object::<Node>(&ObjectKey::global(&agent.name))
            .filter(|node| !node.is_fenced())?;
        let patch = json!({"spec": {"fencedSilence": node.silent_since()?}});
        Some(Write::new(Action::Patch, Kind::Node, node.metadata.key(), &patch))
    });
    world.planned.extend(fences.map(|write| (world.environment.now, write)));
}

/// Gives the volumes a reason to move, or an obstacle.
pub(crate) fn stir_volumes(world: &mut World, calm_at: Duration) {
    let World {
        environment,
        store,
        agents,
        planned,
        ..
    } = world;
    let write = match environment.random.u8(..6) {
        0 => return environment.cloud.flaky_until = environment.within(Duration::from_secs(20)).min(calm_at),
        1 => {
            return agents
                .iter_mut()
                .for_each(|agent| agent.storage.iter_mut().for_each(|it| it.forget_calls()));
        }
        2 => store
            .state
            .object::<Job>(&ObjectKey::new("default", DATABASE))
            .map(|mut job| {
                job.spec.groups[0].count = environment.random.u32(1..=INSTANCES);
                Write::update(&job)
            }),
        _ => {
            let mut users = store.state.objects::<Allocation>();
            users.retain(|one| one.is_wanted() && !one.spec.volumes.is_empty());
            environment.random.choice(users).map(|mut allocation| {
                allocation.spec.eviction = Some(Eviction::Requested);
                Write::update(&allocation)
            })
        }
    };
    planned.extend(write.map(|write| (environment.now, write)));
}

/// Never two writers.
pub(crate) fn check_writers(world: &World) -> Result<(), Violation> {
    for (disk, nodes) in &world.environment.cloud.disks {
        require(nodes.len() <= 1, || format!("the disk {disk} is attached to {nodes:?}"))?;
    }
    let mut mounted = BTreeSet::new();
    for agent in world.agents.iter().filter(|agent| !is_dead(agent)) {
        for (volume, targets) in agent.storage.iter().flat_map(|storage| &storage.mounts) {
            require(mounted.insert(volume) && targets.len() <= 1, || {
                format!("the volume {volume} has two writers")
            })?;
        }
    }
    Ok(())
}

/// Every released claim has ended detached, and every other is published.
pub(crate) fn check_volumes_settled(world: &World) -> Result<(), Violation> {
    let alive = || world.agents.iter().filter(|agent| !is_dead(agent));
    for Volume { metadata, status, .. } in world
        .store
        .state
        .objects::<Volume>()
        .into_iter()
        .filter(|one| one.folder().is_none())
    {
        let running = alive().flat_map(|agent| agent.running(world.environment.now));
        let users: Vec<_> = running
            .filter(|one| one.volume_keys().any(|key| key == metadata.key()))
            .collect();
        let nodes: BTreeSet<_> = users.iter().map(|one| one.spec.node_name.to_string()).collect();
        let holds = |agent: &&Agent| {
            agent
                .storage
                .iter()
                .any(|storage| storage.mounts.contains_key(&metadata.uid))
        };
        let mounted: BTreeSet<_> = alive().filter(holds).map(|agent| agent.name.to_string()).collect();
        let attached = world.environment.cloud.disks.get(&status.external_id);
        let claims = status.claims.iter().map(|claim| (claim.allocation_uid, claim.state));
        let is_settled = claims.eq(users.iter().map(|one| (one.metadata.uid, ClaimState::Published)))
            && (&mounted, attached, status.attachments.len()) == (&nodes, Some(&nodes), nodes.len())
            && status.call.is_none();
        require(is_settled, || {
            format!(
                "{} is used on {nodes:?}, mounted on {mounted:?}, attached to {attached:?}: {status:?}",
                metadata.name
            )
        })?;
    }
    Ok(())
}
