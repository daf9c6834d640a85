//! What goes wrong in the control plane. None of it is a reason to stop a task.

use std::time::Duration;

use fastrand::Rng;
use orch_api::{ControllerName, Kind, ObjectKey, Role, Verb};
use orch_authorization::built_in_rules;
use serde_json::json;

use crate::clock::{WallClock, milliseconds, seconds};
use crate::control_plane::LONGEST_DELAY;
use crate::feature::pick;
use crate::world::World;

/// Mostly a few seconds, and now and then longer than every wait that a controller has.
pub(super) fn fault_end(world: &World, random: &mut Rng) -> Duration {
    let longest = pick(random, &[2, 2, 6, 6, 6, 15, 15, 45]);
    world.now() + milliseconds(random.u64(..longest * 1000))
}

pub(super) fn extend(fault: &mut Duration, until: Duration) {
    *fault = until.max(*fault);
}

fn announce(world: &mut World, what: &str, until: Duration) {
    world.causes.control_plane_fault(until);
    world.tell(format_args!("{what} until {:.2} s", until.as_secs_f64()));
}

pub(super) fn of_server(world: &mut World, random: &mut Rng) {
    let until = fault_end(world, random);
    let sort = random.u8(..5);
    let index = random.usize(..world.plane.servers.len());
    let server = &mut world.plane.servers[index];
    let (fault, what) = match sort {
        0 => {
            server.crash(server.faults.down, &mut world.environment);
            (&mut server.faults.down, "is down")
        }
        1 => (&mut server.faults.paused, "is paused"),
        2 => (&mut server.faults.cut_from_store, "has lost the store"),
        3 => (&mut server.faults.deaf, "is deaf"),
        _ => {
            server.faults.lag = milliseconds(random.u64(..3000));
            (&mut server.faults.lagging, "lags")
        }
    };
    extend(fault, until);
    announce(world, &format!("server {index} {what}"), until);
}

pub(super) fn of_controller(world: &mut World, random: &mut Rng) {
    let until = fault_end(world, random);
    let sort = random.u8(..6);
    if sort == 0 {
        let controller = pick(random, &world.controllers);
        return revoke(world, controller, until);
    }
    let index = random.usize(..world.plane.processes.len());
    let process = &mut world.plane.processes[index];
    let (fault, what) = match sort {
        1 | 2 => {
            process.crash(process.faults.stopped, &mut world.environment);
            (&mut process.faults.stopped, "is down")
        }
        3 => (&mut process.faults.stopped, "is paused"),
        4 => (&mut process.faults.deaf, "is deaf"),
        _ => {
            process.cursor.take_if(|_| random.bool());
            (&mut process.faults.stale, "gets no updates")
        }
    };
    extend(fault, until);
    announce(world, &format!("controller process {index} {what}"), until);
}

fn revoke(world: &mut World, controller: ControllerName, until: Duration) {
    let key = ObjectKey::global(controller.as_str());
    let Some(role) = world.plane.store.get::<Role>(&key) else {
        return;
    };
    let read_only = Vec::from_iter(role.rules.iter().filter(|rule| rule.verbs == [Verb::Watch]));
    world.patch(Kind::Role, &key, json!({"rules": read_only}));
    announce(world, &format!("{controller} is refused its writes"), until);
    world.later(until, move |world| {
        grant(world, controller);
        Ok(())
    });
}

/// Gives a controller its built-in role back.
pub(super) fn grant(world: &mut World, controller: ControllerName) {
    let key = ObjectKey::global(controller.as_str());
    let is_revoked = world
        .plane
        .store
        .get::<Role>(&key)
        .is_some_and(|role| role.rules.iter().all(|rule| rule.verbs == [Verb::Watch]));
    if is_revoked
        && let Some((_, rules)) = built_in_rules(world.plane.store.state.cluster_version())
            .into_iter()
            .find(|(name, _)| *name == controller.as_str())
    {
        world.patch(Kind::Role, &key, json!({"rules": rules}));
    }
}

pub(super) fn of_store(world: &mut World, random: &mut Rng) {
    let until = fault_end(world, random);
    let plane = &mut world.plane;
    let (fault, what) = match random.u8(..3) {
        0 => (&mut plane.store.stalled_until, "the store stalls"),
        1 => (&mut plane.network.lossy_until, "answers get lost"),
        _ => (&mut plane.network.slow_until, "writes are held up"),
    };
    extend(fault, until);
    announce(world, what, until);
    if world.plane.network.slow_until == until {
        world.causes.control_plane_fault(until + LONGEST_DELAY);
    }
}

pub(super) fn outage(world: &mut World, random: &mut Rng) {
    let until = fault_end(world, random);
    let sort = random.u8(..3);
    for server in &mut world.plane.servers {
        match sort {
            0 => server.crash(server.faults.down.max(until), &mut world.environment),
            1 => extend(&mut server.faults.deaf, until),
            _ => extend(&mut server.faults.paused, until),
        }
    }
    if sort == 0 {
        crash_controllers(world, until);
    }
    announce(
        world,
        [
            "the whole control plane is off",
            "every server is deaf",
            "every server is paused",
        ][usize::from(sort)],
        until,
    );
}

fn crash_controllers(world: &mut World, until: Duration) {
    for process in &mut world.plane.processes {
        process.crash(process.faults.stopped.max(until), &mut world.environment);
    }
}

pub(super) fn controllers_away(world: &mut World, random: &mut Rng) {
    let now = world.now();
    let until = now + seconds(random.u64(12..30));
    crash_controllers(world, until);
    world.causes.blind(until);
    let away = &mut world.causes.controllers_away;
    *away = if away.contains(&now) {
        away.start..until.max(away.end)
    } else {
        now..until
    };
    world.tell(format_args!(
        "every controller is down until {:.2} s",
        until.as_secs_f64()
    ));
}

/// A wrong time for a while.
pub(super) fn wrong_clock(world: &mut World, random: &mut Rng) -> (WallClock, Duration) {
    let until = fault_end(world, random);
    world.causes.has_clock_stepped = true;
    world.causes.fault(until);
    (
        WallClock {
            seconds_ahead: pick(random, &[-3600, -20, 20, 3600, 3600]),
        },
        until,
    )
}

/// Of one server's host, with its controllers.
pub(super) fn step_clock(world: &mut World, random: &mut Rng) {
    let (clock, until) = wrong_clock(world, random);
    let host = random.usize(..world.plane.servers.len());
    let set = move |world: &mut World, clock: WallClock| {
        world.tell(format_args!(
            "the clock of server {host} is set to be {} s ahead",
            clock.seconds_ahead
        ));
        let count = world.plane.servers.len();
        world.plane.servers[host].clock = clock;
        for process in world.plane.processes.iter_mut().skip(host).step_by(count) {
            process.clock = clock;
        }
    };
    set(world, clock);
    world.later(until, move |world| {
        set(world, WallClock::default());
        Ok(())
    });
}

pub(super) fn flaky_cloud(world: &mut World, random: &mut Rng) {
    let until = fault_end(world, random);
    extend(&mut world.environment.cloud.flaky_until, until);
    world.causes.fault(until);
    world.tell(format_args!(
        "the cloud's calls fail now and then until {:.2} s",
        until.as_secs_f64()
    ));
}
