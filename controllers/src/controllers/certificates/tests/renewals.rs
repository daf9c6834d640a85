//! When a certificate is replaced.

use orch_api::{CertificateIssuer, Route};

use super::world::{DAY, World, at};
use crate::errand::acme::{Advice, Failure, Fault, Request};

#[test]
fn without_advice_it_is_renewed_with_a_third_of_its_life_left_or_half_of_a_short_one() {
    for (life, age) in [
        (90 * DAY, 60 * DAY),
        (12 * DAY, 8 * DAY),
        (9 * DAY, 9 * DAY / 2),
        (20, 10),
    ] {
        let mut world = World::new();
        world.life = life;
        world.run_until(age * 5 / 2);
        assert_eq!(world.ordered_at(), [0, age, 2 * age]);
        assert!(world.orders.iter().all(|order| order.replaces.is_none()));
    }
}

#[test]
fn advice_moves_the_renewal_but_never_to_the_last_moment() {
    for (case, window, renewed) in [
        ("earlier", 30..32, 30 * DAY..=32 * DAY),
        ("later", 65..66, 65 * DAY..=66 * DAY),
        ("past, as before a revocation", 0..1, 10 * DAY..=10 * DAY + DAY / 2 + 60),
        ("beyond its end", 100..101, 72 * DAY..=72 * DAY),
    ] {
        let advice = |days: std::ops::Range<u64>| Advice {
            window: at(days.start * DAY)..at(days.end * DAY),
            ask_after: None,
        };
        let mut world = World::new();
        world.advice = Some(advice(59..61));
        world.run_until(10 * DAY);
        world.advice = Some(advice(window));
        while world.orders.len() < 2 {
            world.run_until(world.second + 3600);
        }
        assert!(renewed.contains(&world.orders[1].second), "{case}");
        assert_eq!(world.orders[1].replaces.as_deref(), Some("issuer.0"), "{case}");
        assert!(world.orders.len() <= 5, "{case}");
    }
}

#[test]
fn a_renewal_that_fails_leaves_the_old_pair() {
    let mut world = World::new();
    world.run_until(DAY);
    let pair =
        |world: &World| [Route::CHAIN_KEY, Route::PRIVATE_KEY].map(|key| world.secret().unwrap().data[key].clone());
    let before = pair(&world);
    world.fault = |request| matches!(request, Request::Step { .. }).then(|| Failure::new(Fault::Lasting, "no"));
    world.run_until(61 * DAY);
    assert!(world.orders.len() > 2 && world.status().issued.is_some());
    assert_eq!((pair(&world), &*world.status().message), (before, "no"));
}

#[test]
fn another_authority_replaces_it_at_once() {
    let mut world = World::new();
    world.run_until(10);
    world.use_authority("https://two.example");
    world.run_until(20);
    assert_eq!(world.status().issued.as_ref().unwrap().directory, "https://two.example");
    assert_eq!(world.ordered_at(), [0, 10]);
}

#[test]
fn an_account_that_the_authority_has_lost_is_made_again() {
    let mut world = World::new();
    world.fault = |request| matches!(request, Request::Order { .. }).then(|| Failure::new(Fault::NoAccount, "who?"));
    world.run_until(10);
    let issuer = world.harness.cache.all::<CertificateIssuer>().next().unwrap();
    assert_eq!((&*issuer.status.account, &*issuer.status.message), ("", "who?"));
    world.fault = |_| None;
    world.run_until(70);
    assert!(world.status().issued.is_some());
}
