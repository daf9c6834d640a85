//! What must come to hold of the nodes, the volumes and the cluster itself.

use std::collections::BTreeSet;

use orch_api::wire::Provenance;
use orch_api::{
    Allocation, ClaimState, ConditionType, Keyring, Liveness, Node, NodeName, NodePhase, ObjectKey, Phase, Release,
    Volume,
};

use crate::agent::Machine;
use crate::checks::facts::Scene;
use crate::clock::seconds;
use crate::workload::as_written;

pub(super) fn expect(is_true: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if is_true { Ok(()) } else { Err(otherwise()) }
}

/// The machine that has the name, unless it is dead.
pub(super) fn machine_of<'a>(node: &str, scene: &Scene<'a>) -> Option<&'a Machine> {
    scene
        .world
        .machines
        .iter()
        .find(|machine| *machine.host.plan.node == *node && !machine.host.is_dead())
}

/// Whether the Node is of a machine that is dead, or whose agent has given way to another, and nobody has said so.
pub(super) fn is_unconfirmed_dead(node: &Node, scene: &Scene) -> bool {
    let is_its = |machine: &Machine| {
        let state = &machine.host.folder.state;
        let has_given_way = state
            .identity
            .as_ref()
            .is_some_and(|it| it.provenance == Provenance::Second);
        state
            .credential
            .is_some_and(|credential| credential.node_uid == node.metadata.uid)
            && !(has_given_way && scene.world.plane.store.has_lost_writes)
    };
    !node.is_fenced() && !machine_of(&node.metadata.name, scene).is_some_and(is_its)
}

pub(in crate::checks) fn check_cluster(scene: &Scene) -> Result<(), String> {
    let store = &scene.world.plane.store;
    expect(*store.state.cluster_version() == Release::current(), || {
        "the cluster's version has not advanced".into()
    })?;
    let keyring = store.get::<Keyring>(&Keyring::key());
    expect(
        keyring.is_some_and(|keyring| keyring.status.active_key > 0 && !keyring.is_rotating()),
        || "the keys are still being rotated".into(),
    )?;
    for machine in scene.world.machines.iter().filter(|machine| !machine.host.is_dead()) {
        let name = &machine.host.plan.node;
        let node = store
            .get::<Node>(&ObjectKey::global(name))
            .ok_or_else(|| format!("{name} has not enrolled"))?;
        // It gets no orders until someone says that the machine which has its name is off.
        if is_unconfirmed_dead(node, scene) {
            continue;
        }
        for process in machine.host.kernel.living() {
            let run = &process.run;
            let stored = store.get::<Allocation>(&run.workload.assignment.key);
            let is_wanted = stored.is_some_and(|one| {
                one.is_wanted() && !one.status.phase.is_finished() && !one.status.phase.is_in_doubt()
            });
            let is_ending = scene.facts.troubled_at.contains_key(&as_written(&run.slot.job))
                && scene.now < run.started_at + seconds(6);
            expect(is_wanted || is_ending, || {
                format!(
                    "{run} runs, and the cluster has it as {:?}",
                    stored.map(|one| (one.spec.desired, one.status.phase))
                )
            })?;
        }
    }
    store.all::<Node>().try_for_each(|node| check_node(node, scene))?;
    store.all::<Volume>().try_for_each(|volume| check_volume(volume, scene))
}

fn check_node(node: &Node, scene: &Scene) -> Result<(), String> {
    let store = &scene.world.plane.store;
    let name = node.name();
    let status = &node.status;
    let here = Vec::from_iter(
        store
            .all::<Allocation>()
            .filter(|one| one.spec.node_uid == node.metadata.uid && !one.status.phase.is_finished()),
    );
    if node.is_fenced() || is_unconfirmed_dead(node, scene) {
        // With every node silent, none is given up.
        let is_any_heard = store.all::<Node>().any(|other| other.liveness() == Liveness::Heard);
        let is_given_up = matches!(status.phase, NodePhase::Down | NodePhase::Pending)
            || (status.phase == NodePhase::Disconnected && !is_any_heard);
        expect(is_given_up, || format!("{name} is dead, and is {:?}", status.phase))?;
        expect(here.iter().all(|one| one.status.phase.is_in_doubt()), || {
            format!("{name} is dead, and its allocations are not in doubt")
        })?;
        let has_heir = machine_of(&name, scene).is_some();
        let may_hold_on = !node.is_fenced()
            && (store
                .all::<Allocation>()
                .any(|one| one.spec.node_name == name && !one.status.phase.is_finished() && !one.is_written_off())
                || store.all::<Volume>().any(|volume| volume.nodes().contains(&name)));
        return expect(!has_heir || may_hold_on, || {
            format!("the new machine of {name} does not get its name")
        });
    }
    let is_open = status.phase == NodePhase::Ready
        && !status.awaiting_report
        && !status.agent_stopped
        && status.strays.is_empty()
        && status.problems.is_empty();
    expect(is_open, || format!("{name} is stuck as {status:?}"))?;
    expect(
        status.conditions.is_true(ConditionType::Ready) == status.failing_starts.is_empty(),
        || format!("{name} is wrong about being Ready"),
    )?;
    if let Some(one) = here.iter().find(|one| one.status.phase.is_in_doubt()) {
        return Err(format!(
            "{} is still {:?} on a node that is heard",
            one.metadata.name, one.status.phase
        ));
    }
    let Some(drain) = &node.spec.drain else { return Ok(()) };
    // A service may have nowhere to go, batch work may wait for an input, and a plugin for its volumes.
    let is_held = |one: &&Allocation| {
        // A deadline that was set by another clock than the controller's may be an hour off.
        (drain.deadline.is_none() || scene.world.causes.has_skewed_deadline || scene.may_have_lost_time())
            && (one.spec.eviction.is_some()
                || one.status.phase == Phase::Pending
                || scene.facts.troubled_at.contains_key(&as_written(&one.job_key())))
    };
    let is_unserved =
        |volume: &Volume| volume.folder().is_none() && volume.nodes().contains(&name) && !is_served(volume, scene);
    let awaits_plugin = store.all::<Volume>().any(is_unserved);
    let is_drained = status.conditions.is_true(ConditionType::Drained);
    expect(
        is_drained == here.is_empty() && (is_drained || awaits_plugin || here.iter().any(is_held)),
        || format!("the drain of {name} is stuck"),
    )
}

fn check_volume(volume: &Volume, scene: &Scene) -> Result<(), String> {
    let store = &scene.world.plane.store;
    let Volume { metadata, status, .. } = volume;
    let is_alive = |name: &NodeName| {
        store
            .get::<Node>(&ObjectKey::global(name))
            .is_some_and(|node| node.liveness() == Liveness::Heard)
    };
    if let Some((folder, is)) = volume.folder() {
        let has_data = machine_of(&is.node, scene)
            .is_some_and(|machine| machine.host.folder.local_volumes.contains_key(&folder.id));
        let is_stuck = volume.is_moving() && is_alive(&folder.node) && is_alive(&is.node) && has_data;
        return expect(!is_stuck, || {
            format!("the move of {} is stuck: {status:?}", metadata.name)
        });
    }
    if !volume.nodes().into_iter().all(is_alive) || !is_served(volume, scene) {
        return Ok(());
    }
    // Every released claim has ended detached, and every other is published.
    let users = store.all::<Allocation>().filter(|one| {
        one.volume_keys().any(|key| key == metadata.key())
            && one.is_wanted()
            && !one.status.phase.is_finished()
            && !one.status.phase.is_in_doubt()
    });
    let users = BTreeSet::from_iter(users.map(|one| one.metadata.uid));
    let published = BTreeSet::from_iter(
        status
            .claims
            .iter()
            .filter(|claim| claim.state == ClaimState::Published)
            .map(|claim| claim.allocation_uid),
    );
    // A machine that waits for the name of a dead one has no plugin to unmount with.
    let has_its_node = |machine: &&Machine| {
        let node = store.get::<Node>(&ObjectKey::global(&machine.host.plan.node));
        !machine.host.is_dead() && node.is_some_and(|node| !is_unconfirmed_dead(node, scene))
    };
    let living = scene.world.machines.iter().filter(has_its_node);
    let mounted = living
        .filter(|machine| machine.host.folder.mounts.contains_key(&metadata.uid))
        .count();
    let attached = scene
        .world
        .environment
        .cloud
        .disks
        .get(&status.external_id)
        .map(|disk| disk.attached_to.len());
    let is_settled = users == published
        && published.len() == status.claims.len()
        && mounted == status.attachments.len()
        && (attached == Some(mounted) || store.has_lost_writes)
        && status.call.is_none()
        && metadata.deletion_timestamp.is_none();
    let is_restless = scene
        .facts
        .troubled_at
        .get(&as_written(&metadata.key()))
        .is_some_and(|at| scene.now < *at + seconds(15));
    expect(is_settled || is_restless, || {
        format!(
            "{} has {} users, {mounted} mounts and {attached:?} attachments: {status:?}",
            metadata.name,
            users.len()
        )
    })
}

/// Whether the plugins that the volume needs are there, and no dead node may have it.
pub(super) fn is_served(volume: &Volume, scene: &Scene) -> bool {
    let nodes = || scene.world.plane.store.all::<Node>();
    let heard = || nodes().filter(|node| node.liveness() == Liveness::Heard);
    let has_controller = heard()
        .flat_map(|node| &node.status.storage.plugins)
        .any(|plugin| plugin.controller.is_some());
    let has_node_plugin = |name: &&NodeName| {
        heard()
            .any(|node| node.name() == **name && node.status.storage.plugins.iter().any(|plugin| plugin.node.is_some()))
    };
    let awaits_report = volume.status.unconfirmed && nodes().any(|node| is_unconfirmed_dead(node, scene));
    has_controller
        && !awaits_report
        && volume
            .status
            .claims
            .iter()
            .map(|claim| &claim.node.name)
            .all(|name| has_node_plugin(&name))
}
