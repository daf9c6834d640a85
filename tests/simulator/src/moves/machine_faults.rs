//! What goes wrong on a machine.

use std::time::Duration;

use fastrand::Rng;
use orch_api::{Node, NodeName, ObjectKey};

use super::control_plane_faults::{extend, fault_end, wrong_clock};
use super::instances::{choose_allocation, is_running};
use super::nodes;
use crate::clock::{NEVER, WallClock, milliseconds, seconds};
use crate::feature::{Feature, pick};
use crate::host::{AgentState, DataFolder};
use crate::world::World;

fn node_of(world: &World, machine: usize) -> NodeName {
    world.machines[machine].host.plan.node.clone()
}

fn announce(world: &mut World, machine: usize, what: &str, until: Duration) {
    let node = node_of(world, machine);
    world.causes.fault(until);
    world.tell(format_args!(
        "machine {machine} ({node}) {what} until {:.2} s",
        until.as_secs_f64()
    ));
}

fn harm(world: &mut World, machine: usize, what: &str, until: Duration) {
    announce(world, machine, what, until);
    world.causes.harm(&node_of(world, machine), until);
}

pub(super) fn crash_task(world: &mut World, job: &ObjectKey, random: &mut Rng) {
    let Some(one) = choose_allocation(world, job, is_running, random) else {
        return;
    };
    let now = world.now();
    let until = now + seconds(pick(random, &[0, 5, 14]));
    world.tell(format_args!(
        "the main tasks of {} crash until {:.2} s",
        one.metadata.key(),
        until.as_secs_f64()
    ));
    world.causes.fault(until);
    world.causes.unpace(job, until);
    world.causes.cursed.insert(job.clone());
    for machine in &mut world.machines {
        machine.host.kernel.curse(one.metadata.uid, until, now);
    }
}

pub(super) fn step_clock(world: &mut World, machine: usize, random: &mut Rng) {
    let (clock, until) = wrong_clock(world, random);
    announce(
        world,
        machine,
        &format!("has a clock that is {} s ahead", clock.seconds_ahead),
        until,
    );
    world.machines[machine].host.clock = clock;
    world.later(until, move |world| {
        world.machines[machine].host.clock = WallClock::default();
        Ok(())
    });
}

/// Within its TTL, or with leave, that costs no task.
pub(super) fn restart_agent(world: &mut World, machine: usize, random: &mut Rng) {
    let now = world.now();
    let is_steady = now >= world.causes.faults_end + seconds(3);
    let sort = random.u8(..4);
    let until = if sort < 2 {
        now + milliseconds(random.u64(..2500))
    } else {
        fault_end(world, random)
    };
    if sort == 2 {
        world.machines[machine].stop_agent(until, &mut world.plane, &mut world.environment);
    } else {
        world.machines[machine].kill_agent(until);
    }
    let what = if sort == 2 {
        "has its agent stopped"
    } else {
        "has its agent killed"
    };
    if sort == 3 || !is_steady {
        harm(world, machine, what, until)
    } else {
        world.causes.blind(until);
        announce(world, machine, what, until)
    }
}

pub(super) fn reboot(world: &mut World, machine: usize, random: &mut Rng) {
    let now = world.now();
    let until = fault_end(world, random) + seconds(1);
    if random.u8(..4) == 0 && now >= world.machines[machine].host.faults.off {
        let until = world.machines[machine].shut_down(until - now, now);
        return harm(world, machine, "shuts down, and is off at most", until);
    }
    world.machines[machine].lose_power(until);
    harm(world, machine, "is without power", until);
    if random.bool() {
        fence_later(world, machine, until.saturating_sub(seconds(1)));
    }
}

fn fence_later(world: &mut World, machine: usize, at: Duration) {
    let node = node_of(world, machine);
    world.later(at, move |world| {
        nodes::fence(world, &node);
        Ok(())
    });
}

pub(super) fn die(world: &mut World, machine: usize, random: &mut Rng) {
    // One node always survives, or no silence could be believed.
    if machine > 0 {
        power_off(world, machine, random);
    }
}

fn power_off(world: &mut World, machine: usize, random: &mut Rng) {
    let node = node_of(world, machine);
    world.tell(format_args!("machine {machine} ({node}) dies"));
    world.machines[machine].lose_power(NEVER);
    world.causes.harm(&node, world.now() + seconds(1));
    if random.bool() {
        fence_later(world, machine, world.now() + seconds(random.u64(9..16)));
    }
}

/// By an empty one of the same name.
pub(super) fn replace(world: &mut World, machine: usize, random: &mut Rng) {
    let plan = world.machines[machine].host.plan.clone();
    if !plan.is_older {
        power_off(world, machine, random);
        let new = world.add_machine(plan, DataFolder::default());
        let until = fault_end(world, random);
        world.machines[new].host.faults.off = until;
        harm(world, new, "takes its place, and is off", until);
    }
}

pub(super) fn partition(world: &mut World, machine: usize, random: &mut Rng) {
    let until = fault_end(world, random) + seconds(pick(random, &[0, 10]));
    let faults = &mut world.machines[machine].host.faults;
    let (fault, what) = match random.u8(..5) {
        0 => (&mut faults.mute, "is mute"),
        1 => (&mut faults.deaf, "is deaf"),
        2 => (&mut faults.no_heartbeats, "loses its heartbeats"),
        _ => {
            extend(&mut faults.mute, until);
            (&mut faults.deaf, "is cut off")
        }
    };
    extend(fault, until);
    harm(world, machine, what, until);
}

fn sicken(world: &mut World, machine: usize, what: &str, until: Duration) {
    announce(world, machine, what, until);
    world.causes.sick.insert(node_of(world, machine));
    world.causes.blind(until);
    world.causes.disrupt_all(until);
}

pub(super) fn fill_disk(world: &mut World, machine: usize, random: &mut Rng) {
    let until = fault_end(world, random) + seconds(3);
    extend(&mut world.machines[machine].host.faults.full_disk, until);
    sicken(world, machine, "has a full disk", until);
}

pub(super) fn lose_docker(world: &mut World, machine: usize, random: &mut Rng) {
    let until = fault_end(world, random) + seconds(5);
    extend(&mut world.machines[machine].host.faults.docker_away, until);
    sicken(world, machine, "gets no answer from Docker", until);
}

/// The last release knows of neither a lost nor a copied state, in its agents or in its servers.
fn knows_locations(world: &World, machine: usize) -> bool {
    let node = world
        .plane
        .store
        .get::<Node>(&ObjectKey::global(&node_of(world, machine)));
    !world.has(Feature::OlderRelease) || node.is_some_and(|node| node.status.agent_location.is_some())
}

pub(super) fn lose_state(world: &mut World, machine: usize, random: &mut Rng) {
    if knows_locations(world, machine) {
        let until = world.now() + milliseconds(random.u64(..5000));
        world.machines[machine].kill_agent(until);
        world.machines[machine].host.folder.state = AgentState {
            file: world.environment.new_uid(),
            ..AgentState::default()
        };
        world.causes.forgetful.insert(node_of(world, machine));
        harm(world, machine, "loses agent.redb, and has no agent", until);
    }
}

/// A second machine starts from a copy of the state, and is switched off when someone notices.
pub(super) fn clone_state(world: &mut World, machine: usize, random: &mut Rng) {
    if !knows_locations(world, machine) {
        return;
    }
    let original = &world.machines[machine].host;
    let folder = DataFolder {
        state: original.folder.state.clone(),
        allocations: original.folder.allocations.clone(),
        network: original.folder.network.read(&original.plan.node),
        ..DataFolder::default()
    };
    let twin = world.add_machine(original.plan.clone(), folder);
    let until = fault_end(world, random) + seconds(8);
    world.machines[twin].lose_power(world.environment.now);
    world.causes.twins.insert(twin);

    world.causes.forgetful.insert(node_of(world, machine));
    harm(
        world,
        twin,
        &format!("runs from a copy of the state of machine {machine}"),
        until,
    );
    world.later(until, move |world| {
        world.machines[twin].lose_power(NEVER);
        Ok(())
    });
}
