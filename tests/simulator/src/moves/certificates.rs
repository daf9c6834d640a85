//! The operator names an authority, and orders meet trouble.

use std::time::Duration;

use fastrand::Rng;
use orch_api::{Kind, ObjectKey};
use orch_controllers::acme::Request;
use orch_controllers::{Errand, ErrandOutcome};
use serde_json::json;

use super::applying::create;
use super::control_plane_faults::{extend, fault_end};
use crate::clock::{TICK, seconds};
use crate::control_plane::RunningErrand;
use crate::feature::pick;
use crate::ingress::Authority;
use crate::world::World;

/// Covers a new leader's wait for its lease, and its way to the next errand.
const AMBUSH: Duration = seconds(20);

/// Unless it is there.
pub(super) fn create_issuer(world: &mut World) {
    let spec = json!({"directory": Authority::DIRECTORY, "acceptTerms": true});
    create(
        world,
        Kind::CertificateIssuer,
        ObjectKey::global("default"),
        json!({"spec": spec}),
    );
}

pub(super) fn begin_orders(world: &mut World, random: &mut Rng) {
    world.tell(format_args!("an issuer is applied"));
    create_issuer(world);
    match random.u8(..4) {
        0 => {}
        1 => {
            let (from, until) = (world.now() + TICK * random.u32(..80), fault_end(world, random));
            world.later(from, move |world| {
                extend(&mut world.ingress.authority.down_until, until);
                world.causes.fault(until);
                world.tell(format_args!("the authority is down until {:.2} s", until.as_secs_f64()));
                Ok(())
            });
        }
        _ => {
            let ambush = Ambush {
                spared: pick(random, &[0, 0, 0, 1, 2, 3, 4, 5]),
                crashes: random.u8(1..=3),
                until: world.now() + seconds(5),
            };
            ambush.wait(world);
        }
    }
}

/// Crashes a controller that has done a step of an order, before it hears the answer.
struct Ambush {
    /// So many answers get through first.
    spared: u8,
    crashes: u8,
    until: Duration,
}

impl Ambush {
    fn wait(mut self, world: &mut World) {
        let now = world.now();
        let is_about_to_end = |one: &RunningErrand| {
            let is_step =
                matches!(&one.errand, Errand::Acme(it) if matches!(**it, Request::Order { .. } | Request::Step { .. }));
            is_step && one.due_at <= now && matches!(one.outcome, Some(ErrandOutcome::Acme(Ok(_))))
        };
        let mut processes = world.plane.processes.iter();
        match processes.position(|process| process.errands.iter().any(is_about_to_end)) {
            Some(_) if self.spared > 0 => self.spared -= 1,
            Some(index) => {
                let process = &mut world.plane.processes[index];
                process.crash(process.faults.stopped, &mut world.environment);
                world.causes.control_plane_fault(now);
                world.tell(format_args!("controller process {index} crashes amid an order"));
                self.crashes -= 1;
                self.until = now + AMBUSH;
            }
            None => {}
        }
        if self.crashes > 0 && now < self.until {
            world.later(now + TICK, move |world| {
                self.wait(world);
                Ok(())
            });
        }
    }
}
