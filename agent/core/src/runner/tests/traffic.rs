//! An allocation's services on the service network, from their opening to their drain.

use serde_json::{Value, json};

use super::Bench;
use super::happens::Happens::*;
use crate::Event;
use crate::network::Attachment;

fn serving() -> Value {
    json!({
        "tasks": [{"name": "web"}],
        "restart": {"attempts": 1, "interval": "1h", "delay": "5s"},
        "network": {"mode": "cluster"},
        "ports": [{"name": "http", "containerPort": 80, "publish": false}],
        "services": [{"name": "web", "port": "http"}],
    })
}

/// On a node that is on the network, and just before its task has started.
fn launching(group: Value) -> Bench {
    let mut bench = Bench::new("service");
    bench.network = Some(Attachment {
        address: Some([10, 50, 0, 2].into()),
        generation: 0,
    });
    bench.play([
        (Fetched(group), "save"),
        (Stored, "prepare web"),
        (Prepared(0), "launch web/0"),
    ]);
    bench
}

fn listening() -> Bench {
    let mut bench = launching(serving());
    bench.play([
        (Launched(0), "begin Listening, Running ready"),
        (Told(Event::Listening), ""),
        (Acknowledged, ""),
    ]);
    bench
}

/// It has been told to stop, and the cluster no longer shows its service.
fn draining() -> Bench {
    let mut bench = listening();
    let done = [OrderedToStop, Stored, Acknowledged].map(|happens| bench.respond_to(happens));
    let done = done.join(", ");
    assert!(done.contains("begin Drain") && !done.contains("stop"), "{done}");
    bench
}

fn are_starting(bench: &Bench) -> Vec<bool> {
    bench.published().services.iter().map(|it| it.starting).collect()
}

#[test]
fn a_stop_waits_for_the_drain() {
    draining().play([(SecondsPass(5), ""), (Told(Event::Drained), "stop web/0")]);
}

#[test]
fn a_stop_waits_for_a_drain_that_hangs_only_until_its_bound() {
    draining().play([(SecondsPass(9), ""), (SecondsPass(1), "stop web/0")]);
}

#[test]
fn a_clock_that_is_set_back_does_not_prolong_a_drain() {
    let mut bench = draining();
    let done = [ClockIsSetBack(3600), Stored, SecondsPass(10)].map(|happens| bench.respond_to(happens));
    assert!(done.concat().contains("stop web/0"), "{done:?}");
}

#[test]
fn a_stop_waits_for_no_drain_without_a_service_or_without_the_network() {
    let mut group = serving();
    group["services"] = json!([]);
    let mut without_service = launching(group);
    without_service.play([(Launched(0), "Running ready")]);
    let mut without_network = listening();
    without_network.network = None;
    for mut bench in [without_service, without_network] {
        let done = [OrderedToStop, Stored].map(|happens| bench.respond_to(happens));
        let mut done = done.concat();
        if !done.contains("stop") {
            done += &bench.respond_to(Acknowledged);
        }
        assert!(done.contains("stop web/0") && !done.contains("Drain"), "{done}");
    }
}

#[test]
fn an_unchecked_service_is_starting_until_it_listens_after_each_start() {
    let mut bench = launching(serving());
    bench.play([(Launched(0), "begin Listening, Running ready"), (SecondsPass(30), "")]);
    assert_eq!(are_starting(&bench), [true]);
    bench.play([(Told(Event::Listening), "")]);
    assert_eq!(are_starting(&bench), [false]);

    bench.play([
        (Exits(0, 1), "save"),
        (Stored, "Running, forget web/0"),
        (SecondsPass(5), "prepare web"),
        (Prepared(0), "launch web/1"),
        (Launched(0), "begin Listening, Running ready"),
    ]);
    assert_eq!(are_starting(&bench), [true]);
}

#[test]
fn a_checked_service_waits_for_its_check_and_not_for_its_port() {
    let mut group = serving();
    group["checks"] = json!([{"name": "alive", "port": "http", "tcp": {}}]);
    let mut bench = launching(group);
    bench.play([(Launched(0), "check alive, Running")]);
    assert_eq!(are_starting(&bench), [false; 0]);
}
