//! What the operator does with nodes.

use fastrand::Rng;
use orch_api::{Kind, Node, NodeName, ObjectKey};
use serde_json::json;

use crate::agent::Machine;
use crate::clock::seconds;
use crate::feature::pick;
use crate::host::{DataFolder, HostPlan};
use crate::workload::ZONE;
use crate::world::World;

fn stored<'a>(world: &'a World, node: &NodeName) -> Option<&'a Node> {
    world.plane.store.get(&ObjectKey::global(node))
}

/// Or calls its drain off.
pub(super) fn drain(world: &mut World, node: &NodeName, random: &mut Rng) {
    let Some(is_draining) = stored(world, node).map(|node| node.spec.drain.is_some()) else {
        return;
    };
    let key = ObjectKey::global(node);
    if is_draining {
        world.tell(format_args!("the drain of {node} is called off"));
        world.patch(Kind::Node, &key, json!({"spec": {"drain": null}}));
        return;
    }
    let limit = pick(random, &[None, None, Some(seconds(2)), Some(seconds(8))]);
    let deadline = limit.map(|limit| world.now() + limit);
    world.tell(format_args!(
        "{node} is drained{}",
        limit.map(|limit| format!(" within {limit:?}")).unwrap_or_default()
    ));
    world.causes.drained.insert(node.clone());

    // A deadline overrides the policies.
    world
        .causes
        .disrupt_all(deadline.map(|deadline| deadline + seconds(1)).unwrap_or_default());
    // As orchctl does, by the clock of the server that it reaches.
    let clock = world.plane.servers[0].clock;
    if world
        .plane
        .servers
        .iter()
        .any(|other| other.clock.seconds_ahead != clock.seconds_ahead)
    {
        world.causes.has_skewed_deadline |= deadline.is_some();
    }
    world.patch(
        Kind::Node,
        &key,
        json!({"spec": {"drain": {"deadline": deadline.map(|at| clock.at(at))}}}),
    );
}

/// Or uncordons it.
pub(super) fn cordon(world: &mut World, node: &NodeName) {
    let Some(is_open) = stored(world, node).map(|node| !node.spec.unschedulable) else {
        return;
    };
    world.tell(format_args!(
        "{node} is {}",
        if is_open { "cordoned" } else { "uncordoned" }
    ));
    world.patch(
        Kind::Node,
        &ObjectKey::global(node),
        json!({"spec": {"unschedulable": is_open}}),
    );
    if is_open {
        world.causes.cordoned.insert(node.clone());
        world.causes.has_cordoned = true;
    } else {
        world.causes.cordoned.remove(node);
    }
}

pub(super) fn relabel(world: &mut World, node: &NodeName, random: &mut Rng) {
    let zone = pick(random, &[Some("a"), Some("b"), Some("c"), None]);
    if world.patch(
        Kind::Node,
        &ObjectKey::global(node),
        json!({"metadata": {"labels": {ZONE: zone}}}),
    ) {
        world.tell(format_args!("{node} gets the zone {zone:?}"));
        world.causes.relabelled.insert(node.clone());
    }
}

pub(super) fn delete(world: &mut World, node: &NodeName) {
    if world.delete(Kind::Node, &ObjectKey::global(node)) {
        world.tell(format_args!("{node} is deleted"));
        world.causes.harm(node, world.now() + seconds(4));
        world.causes.cordoned.remove(node);
    }
}

pub(super) fn add(world: &mut World) {
    let node = NodeName::from(format!("node{}", world.machines.len()).as_str());
    world.tell(format_args!("{node} joins"));
    let plan = HostPlan {
        node,
        is_older: false,
        ..world.machines[0].host.plan.clone()
    };
    world.add_machine(plan, DataFolder::default());
}

/// Says that the node is off, if it is silent. The operator has seen that its machines are, or are new.
pub(super) fn fence(world: &mut World, node: &NodeName) {
    let Some(stored) = stored(world, node).filter(|node| !node.is_fenced()) else {
        return;
    };
    let now = world.now();
    let may_run_its_work = |machine: &Machine| {
        let host = &machine.host;
        host.plan.node == *node
            && now >= host.faults.off
            && (host.kernel.living().next().is_some() || host.folder.state.credential.is_some())
    };
    if let Some(since) = stored.unheard_since()
        && !world.machines.iter().any(may_run_its_work)
        && world.patch(
            Kind::Node,
            &ObjectKey::global(node),
            json!({"spec": {"fencedSilence": since}}),
        )
    {
        world.tell(format_args!("{node} is fenced"));
    }
}
