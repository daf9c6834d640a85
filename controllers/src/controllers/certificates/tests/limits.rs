//! What keeps the controller within an authority's limits.

use std::time::Duration;

use super::world::{DAY, HOST, World};
use crate::errand::acme::{Failure, Fault, Request};

fn refuse_checks(request: &Request) -> Option<Failure> {
    matches!(request, Request::Step { .. }).then(|| Failure::new(Fault::Lasting, "the check failed"))
}

fn pauses(world: &World) -> Vec<u64> {
    world.ordered_at().windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[test]
fn the_wait_after_a_failure_grows_from_a_minute_to_a_day_whatever_happens_meanwhile() {
    let apply_again: fn(&mut World) = |world| {
        world.route([]);
        world.run_until(world.second);
        world.route([HOST.into()]);
    };
    for disturb in [|_: &mut World| {}, World::restart, apply_again] {
        let mut world = World::new();
        world.fault = refuse_checks;
        for second in (7..4 * DAY).step_by(50) {
            world.run_until(second);
            disturb(&mut world);
        }
        world.run_until(4 * DAY);
        assert_eq!(pauses(&world), [60, 240, 960, 3840, 15_360, 61_440, DAY, DAY, DAY]);
        assert_eq!(world.status().message, "the check failed");

        world.route([]);
        world.run_until(6 * DAY);
        assert!(world.certificate().is_none() && world.secret().is_none());
    }
}

#[test]
fn a_controller_that_dies_of_each_order_backs_off_too() {
    let mut world = World::new();
    world.kills = Box::new(|request| matches!(request, Request::Order { .. }));
    world.run_until(3600);
    assert_eq!(pauses(&world), [0, 60, 240, 960]);
}

#[test]
fn retry_after_outweighs_a_shorter_wait() {
    let mut world = World::new();
    world.fault = |request| {
        matches!(request, Request::Order { .. }).then(|| Failure {
            retry_after: Some(Duration::from_secs(2 * DAY)),
            ..Failure::new(Fault::Passing, "too many certificates")
        })
    };
    world.run_until(DAY);
    world.restart();
    world.run_until(3 * DAY);
    assert_eq!(pauses(&world), [2 * DAY]);
}

#[test]
fn a_certificate_that_is_due_at_once_is_not_ordered_in_a_loop() {
    let mut world = World::new();
    (world.second, world.lag) = (100 * DAY, 100 * DAY);
    world.run_until(100 * DAY + 3600);
    assert_eq!(world.orders.len(), 4);
}

#[test]
fn the_cluster_begins_at_most_250_orders_in_three_hours_and_keeps_some_for_renewals() {
    let mut world = World::new();
    world.life = 4 * 3600;
    for second in [0, 900] {
        world.run_until(second);
        world.route((0..150 + second / 6).map(|index| format!("{index}.example")));
    }
    world.run_until(3600);
    assert_eq!(world.orders.len(), 200);
    world.restart();
    world.run_until(3 * 3600 - 1);
    assert_eq!(world.orders.len(), 250);
    world.run_until(7 * 3600);
    let seconds = world.ordered_at();
    assert!(seconds.len() > 400);
    assert!(seconds.windows(251).all(|run| run[250] - run[0] >= 3 * 3600));
}
