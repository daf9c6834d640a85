//! The verdict on a start, and what checks allow.

use orch_api::Health::{Healthy, Starting, Unhealthy};
use orch_api::{Group, HealthCheck, UpdatePolicy};
use serde_json::json;

use super::*;
use crate::record::health::{Condition, HealthRecord};

fn group(checks: serde_json::Value) -> Group {
    serde_json::from_value(json!({"checks": checks})).unwrap()
}

fn condition(is_well: bool) -> Condition {
    Condition {
        is_up: true,
        is_well,
        is_confirmed: true,
    }
}

#[test]
fn a_reload_must_outlast_a_round_of_checks_and_then_be_confirmed() {
    let mut health = HealthRecord::default();
    let group = group(json!([{"interval": "3s"}]));
    health.reloaded(&group);
    for (now, is_confirmed, verdict) in [
        (0, true, Starting),
        (2, true, Starting),
        (3, false, Starting),
        (3, true, Healthy),
    ] {
        health.observe(
            Condition {
                is_confirmed,
                ..condition(true)
            },
            &group,
            at(now),
        );
        assert_eq!(health.verdict, verdict, "{now}");
    }
}

#[test]
fn the_time_in_which_a_start_is_cut_off_does_not_count() {
    let mut group = group(json!([]));
    group.update.healthy_deadline = Span::seconds(60);
    let mut health = HealthRecord::default();
    health.begin(at(0));
    for (now, is_cut_off, verdict) in [
        (10, true, Starting),
        (70, true, Starting),
        (100, false, Starting),
        (149, false, Starting),
        (150, false, Unhealthy),
    ] {
        health.note_contact(is_cut_off, at(now));
        health.observe(condition(false), &group, at(now));
        assert_eq!(health.verdict, verdict, "{now}");
    }
}

fn passing(names: &[&str]) -> HealthRecord {
    HealthRecord {
        passing: names.iter().map(ToString::to_string).collect(),
        ..HealthRecord::default()
    }
}

#[test]
fn a_start_at_100_must_be_ready_for_10_within_60() {
    let min_healthy_time = Span::seconds(10);
    let healthy_deadline = Span::seconds(60);
    let update = UpdatePolicy {
        min_healthy_time,
        healthy_deadline,
        ..UpdatePolicy::default()
    };
    let group = Group {
        update,
        ..Group::default()
    };
    #[rustfmt::skip]
    let cases: [(_, &[(u64, bool)], _, _); 12] = [
        ("not ready yet",          &[(101, false)],                           Starting,  Some(160)),
        ("one second short",       &[(101, true), (110, true)],               Starting,  Some(111)),
        ("long enough",            &[(101, true), (111, true)],               Healthy,   None),
        ("a break",                &[(101, true), (105, false), (111, true)], Starting,  Some(121)),
        ("a late lapse",           &[(101, true), (111, true), (999, false)], Healthy,   Some(1059)),
        ("an early one",           &[(101, true), (111, true), (170, false)], Healthy,   Some(178)),
        ("which lasts",            &[(101, true), (111, true), (170, false), (178, false)], Unhealthy, None),
        ("or does not",            &[(101, true), (111, true), (170, false), (177, true)],  Healthy,   None),
        ("at the deadline",        &[(160, false)],                           Unhealthy, None),
        ("ready too late",         &[(155, true), (160, true)],               Unhealthy, Some(165)),
        ("healthy after all",      &[(160, false), (170, true), (180, true)], Healthy,   None),
        ("the clock was set back", &[(101, true), (20, true)],                Starting,  Some(30)),
    ];
    for (case, observations, verdict, next) in cases {
        let mut health = HealthRecord::default();
        health.begin(at(100));
        let nexts: Vec<_> = observations
            .iter()
            .map(|(now, is)| health.observe(condition(*is), &group, at(*now)))
            .collect();
        assert_eq!(
            (health.verdict, nexts[nexts.len() - 1]),
            (verdict, next.map(at)),
            "{case}"
        );
    }
}

#[test]
fn one_failed_probe_is_no_relapse_however_slow_the_check() {
    let mut health = HealthRecord::default();
    let group = group(json!([{"interval": "20s", "timeout": "5s"}]));
    for (now, is_well, verdict) in [
        (0, true, None),
        (10, true, Some(Healthy)),
        (20, false, None),
        (45, false, Some(Healthy)),
        (46, false, Some(Unhealthy)),
    ] {
        health.observe(condition(is_well), &group, at(now));
        assert!(verdict.is_none_or(|verdict| verdict == health.verdict), "{now}");
    }
}

#[test]
fn a_verdict_is_stored_and_the_agents_absence_does_not_count() {
    for verdict in [Starting, Healthy, Unhealthy] {
        let stored = serde_json::to_value(HealthRecord {
            verdict,
            ..passing(&["page"])
        })
        .unwrap();
        let mut health: HealthRecord = serde_json::from_value(stored).unwrap();
        health.resume(at(9999));
        health.observe(condition(true), &Group::default(), at(9999));
        assert_eq!((health.verdict, health.passing.len()), (verdict, 1));
    }
}

#[test]
fn a_check_speaks_for_its_service_or_for_all() {
    let mut group = group(json!([{"name": "whole"}, {"name": "part", "service": "web"}]));
    let cases: [(&[&str], _); 3] = [
        (&["whole", "part"], [true; 3]),
        (&["whole"], [false, false, true]),
        (&["part"], [false; 3]),
    ];
    for (names, ready_web_admin) in cases {
        let health = passing(names);
        let [web, admin] = ["web", "admin"].map(|service| health.allows_service(&group, service));
        assert_eq!([health.allows_ready(&group), web, admin], ready_web_admin, "{names:?}");
    }
    group.update.health_check = HealthCheck::Running;
    assert!(passing(&[]).allows_ready(&group) && !passing(&[]).allows_service(&group, "web"));
}

#[test]
fn a_new_check_takes_no_healthy_instance_out_of_discovery() {
    let old = group(json!([{"name": "old"}]));
    let new = group(json!([{"name": "new"}]));
    let cases: [(&[&str], _, &[&str]); 3] = [(&["old"], true, &["new"]), (&[], true, &[]), (&["old"], false, &[])];
    for (before, is_up, after) in cases {
        let mut health = passing(before);
        health.carry_over(&old, &new, is_up);
        assert_eq!(health, passing(after));
    }
}
