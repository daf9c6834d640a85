//! From a route to its first certificate.

use orch_api::{Certificate, Kind, ObjectKey, Route, Secret};

use super::world::{DAY, HOST, World};
use crate::errand::acme::{Failure, Fault, NEXT_KEY, Request, Step};

#[test]
fn a_route_gets_one_order_and_a_key_pair() {
    let mut world = World::new();
    world.run_until(DAY);
    assert_eq!((world.orders.len(), world.validations), (1, 1));
    let status = world.status();
    assert!(status.issued.is_some() && status.order.is_none());
    assert_eq!((status.orders, status.retry_at, &*status.message), (0, None, ""));
    let data = &world.secret().unwrap().data;
    assert!(data.contains_key(Route::PRIVATE_KEY) && !data.contains_key(NEXT_KEY));
    let mut secrets = world.harness.cache.all::<Secret>();
    assert!(secrets.all(|secret| secret.metadata.namespace == Certificate::NAMESPACE));
}

#[test]
fn nothing_is_ordered_while_it_could_not_succeed_and_the_message_says_why() {
    type Harm = fn(&mut World);
    let no_account: Harm = |world| {
        world.fault = |request| matches!(request, Request::Register(..)).then(|| Failure::new(Fault::Lasting, "no"));
    };
    let cases: [(Harm, &str); 6] = [
        (
            |world| world.delete(Kind::CertificateIssuer, &ObjectKey::global("default")),
            "there is no CertificateIssuer",
        ),
        (no_account, "has no account yet"),
        (|world| world.overview.proxies.clear(), "no proxy is running"),
        (|world| world.overview.proxies[0].http = None, "no proxy has --http"),
        (|world| world.overview.is_partial = true, "does not answer"),
        (|world| world.owns_hosts = false, "another namespace holds"),
    ];
    for (harm, words) in cases {
        let mut world = World::new();
        harm(&mut world);
        world.run_until(600);
        assert!(world.orders.is_empty(), "{words}");
        assert!(world.status().message.contains(words), "{}", world.status().message);

        let World { overview, fault, .. } = World::new();
        (world.overview, world.fault, world.owns_hosts) = (overview, fault, true);
        world.use_authority("https://one.example");
        world.run_until(620);
        assert!(
            world.status().issued.is_some() && world.status().message.is_empty(),
            "{words}"
        );
    }
}

#[test]
fn the_authority_checks_only_once_every_proxy_has_the_answer() {
    let mut world = World::new();
    world.fault = |request| (*request == Request::Proxies).then(|| Failure::new(Fault::Passing, "no API"));
    world.run_until(10);
    world.fault = |_| None;
    world.overview.is_partial = true;
    world.run_until(7200);
    assert_eq!(world.validations, 0);
    assert!(world.status().message.contains("does not answer"));
    world.overview.is_partial = false;
    world.run_until(7500);
    assert_eq!((world.orders.len(), world.validations), (1, 1));
    assert!(world.status().issued.is_some());
}

#[test]
fn a_kill_after_any_errand_costs_an_order_only_if_that_was_the_order() {
    for fatal in 0..30 {
        let mut world = World::new();
        let (sender, killed) = std::sync::mpsc::channel();
        let mut seen = 0..;
        world.kills = Box::new(move |request| seen.next() == Some(fatal) && sender.send(request.clone()).is_ok());
        world.run_until(10);
        let killed = killed.try_recv().ok();
        let lost = usize::from(matches!(killed, Some(Request::Order { .. })));
        assert_eq!(world.orders.len(), 1 + lost, "{killed:?}");
        assert!(world.status().issued.is_some(), "{killed:?}");
        assert!(
            fatal < 29 || killed.is_none(),
            "an order has more steps than were tried"
        );
    }
}

#[test]
fn an_order_outlasts_an_outage_of_the_authority_for_an_hour() {
    for (outage, orders) in [(3000, 1), (3700, 2)] {
        let mut world = World::new();
        world.fault = |request| {
            let is_look = matches!(request, Request::Step { step: Step::Look, .. });
            is_look.then(|| Failure::new(Fault::Passing, "unreachable"))
        };
        world.run_until(outage);
        world.fault = |_| None;
        world.run_until(DAY);
        assert_eq!(world.orders.len(), orders);
        assert!(world.status().issued.is_some());
    }
}

#[test]
fn what_is_deleted_is_ordered_again_only_if_it_was_the_secret() {
    for (kind, key, orders) in [
        (Kind::Job, ObjectKey::new("default", "j"), 1),
        (Kind::Certificate, ObjectKey::global(HOST), 1),
        (Kind::CertificateIssuer, ObjectKey::global("default"), 1),
        (Kind::Secret, Certificate::secret_of(HOST), 2),
    ] {
        let mut world = World::new();
        world.run_until(10);
        world.delete(kind, &key);
        world.run_until(20);
        assert_eq!(world.certificate().is_none(), kind == Kind::Job);
        world.route([HOST.into()]);
        world.use_authority("https://one.example");
        world.run_until(DAY);
        assert_eq!(world.orders.len(), orders, "{kind:?}");
        assert!(world.status().issued.is_some(), "{kind:?}");
    }
}

#[test]
fn a_secret_without_a_route_goes_when_it_expires_unless_it_is_an_administrators() {
    for is_imported in [false, true] {
        let mut world = World::new();
        if is_imported {
            world.import(90 * DAY);
        }
        world.run_until(10);
        assert_eq!(world.orders.is_empty(), is_imported);
        world.route([]);
        world.run_until(89 * DAY);
        assert!(world.certificate().is_none() && world.secret().is_some());
        world.restart();
        world.run_until(91 * DAY);
        assert_eq!(world.secret().is_some(), is_imported);
    }
}
