//! Starts, crashes, stops and new versions, under one agent.

use orch_api::Health;
use serde_json::json;

use super::happens::Happens::*;
use super::{Bench, plain, running};
use crate::{Event, LaunchOutcome, Order, Request, RequestId};

#[test]
fn nothing_starts_before_its_record_is_stored() {
    let mut bench = Bench::new("service");
    bench.play([
        (SecondsPass(1), ""),
        (Fetched(plain()), "save"),
        (SecondsPass(60), ""),
        (DiskFails, ""),
    ]);
    assert_eq!(bench.published().message, "the node cannot store its state: no space");
    bench.play([
        (Stored, "prepare web"),
        (Prepared(0), "launch web/0"),
        (Launched(0), "Running ready"),
    ]);
}

#[test]
fn a_crash_is_stored_before_it_is_forgotten_or_restarted_and_the_last_waits_for_the_cluster() {
    let mut bench = running("service", plain());
    bench.play([
        (Exits(0, 1), "save"),
        (Stored, "Running, forget web/0"),
        (SecondsPass(4), ""),
        (SecondsPass(1), "prepare web"),
        (Prepared(0), "launch web/1"),
        (Launched(0), "Running ready"),
        (Exits(0, 1), "save"),
        (Stored, "Running, forget web/1"),
        (Acknowledged, "save, erase secrets"),
        (Answered, "release"),
        (Answered, "save"),
        (Stored, "Failed"),
    ]);
    assert_eq!(
        bench.published().message,
        "task web exited with code 1; no restart attempts are left"
    );
}

#[test]
fn tasks_start_and_stop_in_the_order_of_their_lifecycles() {
    let group = json!({"tasks": [
        {"name": "init", "lifecycle": "prestart"},
        {"name": "proxy", "lifecycle": "sidecar"},
        {"name": "web", "stop": {"command": ["drain"], "delay": "3s"}},
        {"name": "clean", "lifecycle": "poststop"},
    ]});
    Bench::new("service").play([
        (Fetched(group), "save"),
        (Stored, "prepare init, prepare proxy"),
        (Prepared(0), "launch init/0"),
        (Prepared(1), "launch proxy/0"),
        (Launched(0), ""),
        (Launched(1), ""),
        (Exits(0, 0), "save"),
        (Stored, "prepare web, forget init/0"),
        (Prepared(2), "launch web/0"),
        (Launched(2), "Running ready"),
        (OrderedToStop, "save"),
        (Stored, "Running"),
        (SecondsPass(3), "stop command"),
        (
            Told(Event::StopCommandEnded {
                task: 2,
                outcome: Ok(()),
            }),
            "stop web/0",
        ),
        (Answered, ""),
        (Exits(2, 0), "save"),
        (Stored, "prepare clean, forget web/0"),
        (Prepared(3), "launch clean/0"),
        (Launched(3), ""),
        (Exits(3, 0), "save"),
        (Stored, "stop proxy/0"),
        (Answered, "forget clean/0"),
        (Exits(1, 0), "save, erase secrets"),
        (Answered, "release"),
        (Answered, "save"),
        (Stored, "Stopped, forget proxy/0"),
        (Deleted, "erase secrets"),
        (Answered, "release"),
        (Answered, "RemoveFolder"),
        (Answered, "retire true"),
    ]);
}

#[test]
fn a_stop_that_its_driver_misses_is_shown_and_repeated() {
    let mut bench = running("service", plain());
    bench.play([(OrderedToStop, "save"), (Stored, "stop web/0")]);
    assert_eq!(bench.respond_to(DriverIsAway), "Running");
    assert_eq!(bench.published().message, "cannot stop a task: it is away");
    bench.play([(SecondsPass(1), "stop web/0"), (Answered, "")]);
}

#[test]
fn a_launch_that_is_called_off_is_waited_for() {
    Bench::new("service").play([
        (Fetched(plain()), "save"),
        (Stored, "prepare web"),
        (Prepared(0), "launch web/0"),
        (OrderedToStop, "save, call off 0"),
        (Stored, ""),
        (
            Told(Event::Launched {
                task: 0,
                outcome: LaunchOutcome::GivenUp,
            }),
            "erase secrets",
        ),
    ]);
}

#[test]
fn a_new_version_brings_its_checks_without_a_restart_unless_it_runs_something_else() {
    let mut checked = plain();
    checked["checks"] = json!([{"name": "page", "command": ["true"]}]);
    checked["update"] = json!({"minHealthyTime": "10s"});
    let mut other = checked.clone();
    other["tasks"][0]["command"] = json!(["other"]);
    let result = |outcome| {
        Told(Event::Checked {
            check: "page".into(),
            outcome,
        })
    };
    let mut bench = running("service", plain());
    bench.play([
        (GivenVersion("web-2"), "fetch web-2"),
        (Fetched(checked), "save, check page"),
        (Stored, ""),
        (result(Err("no".into())), "Running"),
        (result(Ok(())), "Running ready"),
        (GivenVersion("web-3"), "fetch web-3"),
        (Fetched(other), ""),
        (
            Told(Event::CheckExhausted {
                check: "page".into(),
                cause: "no".into(),
            }),
            "save",
        ),
        (Stored, "stop web/0"),
    ]);
}

#[test]
fn health_takes_a_fresh_result_after_the_least_healthy_time() {
    let mut group = plain();
    group["checks"] = json!([{"name": "page", "command": ["true"]}]);
    group["update"] = json!({"minHealthyTime": "10s"});
    let passes = || {
        Told(Event::Checked {
            check: "page".into(),
            outcome: Ok(()),
        })
    };
    let mut bench = Bench::new("service");
    bench.play([
        (Fetched(group), "save"),
        (Stored, "prepare web"),
        (Prepared(0), "launch web/0"),
        (Launched(0), "check page, Running"),
        (passes(), "Running ready"),
        (SecondsPass(10), "check page"),
    ]);
    assert_eq!(bench.published().health, Health::Starting);
    bench.play([(passes(), "")]);
    assert_eq!(bench.published().health, Health::Healthy);
}

#[test]
fn orders_are_answered_once_they_are_carried_out() {
    let ask = |task: Option<&str>, order| {
        Told(Event::Requested(Request {
            id: RequestId(1),
            task: task.map(Into::into),
            order,
        }))
    };
    running("service", plain()).play([
        (ask(None, Order::Signal(orch_api::Signal::Sighup)), "SIGHUP web/0"),
        (Answered, "answer Ok(1)"),
        (ask(Some("db"), Order::Find), "answer Err(UnknownTask(\"db\"))"),
        (ask(None, Order::Restart), "save, answer Ok(1)"),
        (Stored, "stop web/0"),
        (Answered, "Running"),
        (Exits(0, 143), "save"),
        (ask(Some("web"), Order::Find), "answer Err(TaskNotRunning(\"web\"))"),
        (Stored, "prepare web, forget web/0"),
    ]);
}

#[test]
fn an_evicted_allocation_loses_its_files_before_its_finish_is_stored() {
    running("service", plain()).play([
        (DiskFails, ""),
        (
            Told(Event::Evicted {
                cause: "it filled the disk".into(),
            }),
            "save, stop web/0",
        ),
        (Answered, "Running"),
        (Exits(0, 143), "save, erase secrets"),
        (Answered, "release"),
        (Answered, "RemoveFolder"),
        (Answered, "save"),
        (Stored, "Failed, forget web/0"),
    ]);
}

#[test]
fn a_start_just_after_a_step_of_the_clock_gets_its_whole_timeout() {
    let mut group = plain();
    group["timeout"] = "1m".into();
    let mut bench = Bench::new("batch");
    bench.play([
        (Fetched(group), "save"),
        (Stored, "prepare web"),
        (Prepared(0), "launch web/0"),
    ]);
    bench.happen(ClockIsSetBack(600));
    for attempt in bench.attempts.values_mut() {
        attempt.started_at = crate::clock::timestamp_of(bench.now.wall);
    }
    bench.play([(Launched(0), "Running ready"), (SecondsPass(59), "")]);
    bench.play([(SecondsPass(1), "save")]);
}

#[test]
fn a_version_that_arrives_during_the_removal_starts_nothing() {
    let mut bench = Bench::new("service");
    bench.play([
        (Deleted, "erase secrets"),
        (Answered, "release"),
        (Answered, "RemoveFolder"),
    ]);
    bench.happen(Fetched(plain()));
    assert_eq!(bench.respond_to(Answered), "retire true");
}

#[test]
fn a_check_of_several_tasks_restarts_none_once_one_has_done_its_work() {
    let check = json!({"name": "page", "port": "http", "tcp": {}, "restart": {"failures": 1}});
    let mut bench = Bench::new("batch");
    bench.play([
        (
            Fetched(json!({"tasks": [{"name": "web"}, {"name": "slow"}], "checks": [check]})),
            "save",
        ),
        (Stored, "prepare web, prepare slow"),
    ]);
    for happens in [Prepared(0), Prepared(1), Launched(0), Launched(1), Exits(0, 0), Stored] {
        bench.respond_to(happens);
    }
    let exhausted = Event::CheckExhausted {
        check: "page".into(),
        cause: "refused".into(),
    };
    bench.play([(Told(exhausted), "")]);
}

#[test]
fn the_wait_for_a_csi_volume_does_not_count_against_the_healthy_deadline() {
    for (volumes, health) in [(0, Health::Unhealthy), (1, Health::Starting)] {
        let mut bench = Bench::new("service");
        bench.object.spec.volumes = vec![Default::default(); volumes];
        for happens in [
            GivenVersion("web-1"),
            Fetched(plain()),
            Stored,
            SecondsPass(3600),
            Prepared(0),
            Launched(0),
        ] {
            bench.respond_to(happens);
        }
        assert_eq!(bench.published().health, health);
    }
}

#[test]
fn what_a_tag_stands_for_is_stored_before_it_runs() {
    let outcome = Ok(crate::Preparation {
        seen: None,
        image: "shop:1@a".into(),
    });
    Bench::new("service").play([
        (Fetched(plain()), "save"),
        (Stored, "prepare web"),
        (Told(Event::Prepared { task: 0, outcome }), "save"),
        (Stored, "launch web/0"),
    ]);
}
