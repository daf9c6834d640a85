//! What the operator does with routes, and what goes wrong with proxies.

use fastrand::Rng;
use orch_api::{Kind, ObjectKey, Route, Tls};
use serde_json::json;

use super::control_plane_faults::fault_end;
use super::jobs::{edit, spoil};
use crate::causes::Edit;
use crate::clock::seconds;
use crate::history::{NAMES, STAGING};
use crate::violation::Verdict;
use crate::workload::{Program, SHARED_HOSTS, SOUGHT_HOST, sought_route};
use crate::world::World;

pub(super) fn release_erring(world: &mut World, job: &ObjectKey, random: &mut Rng) -> Verdict {
    let serial = world.next_serial();
    edit(world, job, Edit::Breaks(Program::Errs), |spec| {
        let is_routed = spec.groups.iter().any(|group| group.has_routes());
        is_routed.then(|| spoil(spec, Program::Errs, serial, random))
    })
}

/// The job asks for a route that others may want too, or gives that up.
pub(super) fn reroute(world: &mut World, job: &ObjectKey, random: &mut Rng) -> Verdict {
    edit(world, job, Edit::Other, |spec| {
        let routes = &mut spec.groups[0].services.first_mut()?.routes;
        match routes.len() {
            0 => None,
            1 => {
                let route: Route = serde_json::from_value(sought_route(random)).expect("it is a route");
                let words = format!("with the route {route}");
                routes.push(route);
                Some(words)
            }
            _ => Some(format!("without the route {}", routes.pop()?)),
        }
    })
}

/// The API refuses a host that another namespace holds, so two jobs contend for one only once its sharing ends.
pub(super) fn share_host(world: &mut World, random: &mut Rng) -> Verdict {
    if !set_shared_host(world, Some(SOUGHT_HOST)) {
        return Ok(());
    }
    world.causes.has_shared_host = true;
    let mut jobs = ["default", STAGING].map(|namespace| ObjectKey::new(namespace, NAMES[0]));
    random.shuffle(&mut jobs);
    for job in jobs {
        edit(world, &job, Edit::Other, |spec| {
            let service = spec.groups[0].services.first_mut();
            let routes = &mut service.filter(|service| !service.routes.is_empty())?.routes;
            routes.truncate(1);
            routes.push(Route {
                host: SOUGHT_HOST.into(),
                tls: Tls::Auto,
                ..Route::default()
            });
            Some(format!("with the route {SOUGHT_HOST}"))
        })?;
    }
    world.later(world.now() + seconds(random.u64(1..10)), |world| {
        set_shared_host(world, None);
        Ok(())
    });
    Ok(())
}

/// Returns whether it was taken.
fn set_shared_host(world: &mut World, host: Option<&str>) -> bool {
    let patch = json!({"metadata": {"annotations": {SHARED_HOSTS: host}}});
    let is_taken = world.patch(Kind::Namespace, &ObjectKey::global(STAGING), patch);
    if is_taken {
        world.tell(format_args!("{STAGING} may share {}", host.unwrap_or("no host")));
    }
    is_taken
}

pub(super) fn of_proxy(world: &mut World, random: &mut Rng) {
    let until = fault_end(world, random);
    let Some(index) = random.choice(0..world.ingress.proxies.len()) else {
        return;
    };
    let is_down = random.bool();
    world.ingress.proxies[index].lose_servers(until, is_down);
    world.causes.fault(until);
    let what = if is_down { "down" } else { "cut off" };
    world.tell(format_args!(
        "proxy {index} is {what} until {:.2} s",
        until.as_secs_f64()
    ));
}
