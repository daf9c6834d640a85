//! Everything that goes wrong.

use std::time::Duration;

use orch_api::{ControllerName, Phase};

use crate::user;
use crate::world::World;

/// Mostly a few seconds, and now and then longer than every wait that a controller has.
fn fault_end(world: &mut World, calm_at: Duration) -> Duration {
    let longest = [2, 6, 6, 15, 15, 70][world.environment.random.usize(..6)];
    world.environment.within(Duration::from_secs(longest)).min(calm_at)
}

pub(crate) fn harm_the_control_plane(world: &mut World, calm_at: Duration) {
    let until = fault_end(world, calm_at);
    let World {
        servers,
        processes,
        environment,
        ..
    } = world;
    let one = environment.random.usize(..servers.len());
    let other = environment.random.usize(..processes.len());
    let server = &mut servers[one];
    let process = &mut processes[other];
    let extend = |fault: &mut Duration, what| {
        *fault = until.max(*fault);
        what
    };
    let what = match environment.random.u8(..19) {
        0 => {
            server.crash(until, environment);
            "the server crashes"
        }
        1 => extend(&mut server.faults.paused, "the server pauses"),
        2 => extend(&mut server.faults.cut_from_store, "the server loses the store"),
        3 => extend(&mut server.faults.deaf, "the server is deaf"),
        4 => {
            server.faults.lag = Duration::from_millis(environment.random.u64(..3000));
            extend(&mut server.faults.lagging, "the server's cache lags")
        }
        5 | 6 => {
            process.crash(until, environment);
            "the process crashes"
        }
        7 => extend(&mut process.faults.stopped, "the process pauses"),
        8 => extend(&mut process.faults.deaf, "the process is deaf"),
        9 => {
            if process.cursor.is_some() && !environment.random.bool() {
                process.cursor = None;
            }
            extend(&mut process.faults.stale, "the process's copy is stale")
        }
        10 => {
            process.skew = environment.new_skew();
            server.skew = environment.new_skew();
            "the clocks of both jump"
        }
        11 => extend(&mut world.store.stalled_until, "the store stalls"),
        12 => extend(&mut world.network.lossy_until, "answers get lost"),
        13 => extend(&mut world.network.slow_until, "writes are held up"),
        14 => {
            for server in servers.iter_mut() {
                server.crash(until, environment);
            }
            for process in processes.iter_mut() {
                process.crash(until, environment);
            }
            "the whole control plane is off"
        }
        15 => {
            for server in servers.iter_mut() {
                server.faults.deaf = until.max(server.faults.deaf);
            }
            "every server is deaf"
        }
        16 => {
            for server in servers.iter_mut() {
                server.faults.paused = until.max(server.faults.paused);
            }
            "every server pauses"
        }
        _ => {
            let controller = ControllerName::ALL[environment.random.usize(..ControllerName::ALL.len())];
            if let Some((revoke, restore)) = user::revocation(&world.built_in_roles, controller) {
                world.planned.extend([(environment.now, revoke), (until, restore)]);
            }
            "a controller is refused"
        }
    };
    environment.trace(format_args!(
        "FAULT (server {one}, process {other}) {what} until {until:.2?}"
    ));
}

pub(crate) fn harm_a_node(world: &mut World, calm_at: Duration) {
    let until = fault_end(world, calm_at) + Duration::from_secs(8);
    let World {
        agents, environment, ..
    } = world;
    let index = environment.random.usize(..agents.len());
    let Some(agent) = agents.get_mut(index).filter(|agent| agent.faults.off != Duration::MAX) else {
        return;
    };
    let faults = &mut agent.faults;
    let (fault, until, what) = match environment.random.u8(..11) {
        // One node always survives, or no silence could be believed.
        0 if index > 0 => (&mut faults.off, Duration::MAX, "dies"),
        0 | 1 => (&mut faults.off, until, "is off"),
        2 => (&mut faults.mute, until, "is mute"),
        3 => (&mut faults.deaf, until, "is deaf"),
        4 => (&mut faults.no_heartbeats, until, "loses its heartbeats"),
        9 | 10 => (&mut faults.full, until, "has a full disk"),
        5 | 6 => {
            faults.mute = until;
            (&mut faults.deaf, until, "is cut off")
        }
        _ => {
            if let Some(task) = agent.tasks.values_mut().find(|task| task.phase == Phase::Running) {
                task.next = Some((environment.now, Phase::Failed));
            }
            return environment.trace(format_args!("FAULT a task fails on {}", agent.name));
        }
    };
    *fault = until;
    environment.trace(format_args!("FAULT {} {what} until {until:.2?}", agent.name));
}
