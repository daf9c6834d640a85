use std::time::Duration;

use orch_api::*;

use crate::testing::{Harness, node};

/// Runs the nodes `a` to `e` for 200 s. `vouched` says which of them the server's summary lists at each second, and
/// None stalls the control plane. Returns each change of liveness as `SECOND:NODE:LIVENESS`.
fn history(stopped: &str, vouched: impl Fn(u64) -> Option<&'static str>) -> String {
    history_of(
        |node| node.status.agent_stopped = stopped.contains(&*node.metadata.name),
        vouched,
    )
}

fn history_of(prepare: impl Fn(&mut Node), vouched: impl Fn(u64) -> Option<&'static str>) -> String {
    let names = ["a", "b", "c", "d", "e"];
    let mut harness = Harness::new(ControllerName::HeartbeatExpiry);
    for name in names {
        let mut node = node(name, Liveness::Heard);
        prepare(&mut node);
        harness.put(node);
    }
    let mut changes = Vec::new();
    for second in 0..200 {
        harness.now = Duration::from_secs(second);
        let Some(vouched) = vouched(second) else {
            harness.healthy_since = Duration::from_secs(second + 1);
            continue;
        };
        let nodes = names
            .into_iter()
            .filter(|name| vouched.contains(name))
            .map(NodeName::from)
            .collect();
        harness.put(HeartbeatSummary {
            spec: HeartbeatSummarySpec {
                server: "s".into(),
                nodes,
            },
            ..Default::default()
        });
        let livenesses = |harness: &Harness| names.map(|name| (name, harness.cache.node(name).unwrap().liveness()));
        let before = livenesses(&harness);
        harness.run_at(second);
        let changed = livenesses(&harness).into_iter().filter(|now| !before.contains(now));
        changes.extend(changed.map(|(name, liveness)| format!("{second}:{name}:{liveness:?}")));
    }
    changes.join(" ")
}

#[test]
fn a_node_expires_half_a_ttl_after_the_last_server_stops_vouching() {
    assert_eq!(
        history("", |second| Some(if (20..24).contains(&second) {
            "abcd"
        } else {
            "abcde"
        })),
        ""
    );
    assert_eq!(
        history("", |second| Some(if (20..25).contains(&second) {
            "abcd"
        } else {
            "abcde"
        })),
        "24:e:Expired 25:e:Heard"
    );
}

#[test]
fn a_stall_of_the_control_plane_gives_every_node_a_fresh_ttl() {
    let vouched = |second| (!(22..80).contains(&second)).then_some(if second < 20 { "abcde" } else { "abcd" });
    assert_eq!(history("", vouched), "88:e:Expired");
}

#[test]
fn when_most_nodes_fall_silent_they_are_held_and_then_given_up_one_by_one() {
    let vouched = |second| Some(if second < 20 { "abcde" } else { "ab" });
    assert_eq!(
        history("", vouched),
        "24:c:Held 24:d:Held 24:e:Held 58:c:Expired 59:d:Expired 60:e:Expired"
    );
}

#[test]
fn while_no_node_is_heard_none_is_given_up() {
    let vouched = |second| {
        Some(if second < 20 {
            "abcde"
        } else if second < 150 {
            ""
        } else {
            "abcd"
        })
    };
    let history = history("", vouched);
    assert!(
        history.starts_with("24:a:Held") && history.ends_with("150:d:Heard 158:e:Expired"),
        "{history}"
    );
    assert_eq!(history.matches("Expired").count(), 1, "{history}");
}

#[test]
fn after_a_restore_nodes_are_given_up_together_a_ttl_after_the_last_return() {
    let vouched = |second| Some(["", "a", "ab"][usize::from(second >= 50) + usize::from(second >= 55)]);
    let history = history_of(|node| node.set_unconfirmed("", Time::default()), vouched);
    assert_eq!(history, "50:a:Heard 55:b:Heard 63:c:Expired 63:d:Expired 63:e:Expired");
}

#[test]
fn agents_that_were_stopped_cleanly_get_a_longer_grace() {
    let vouched = |second| Some(if second < 20 { "abcde" } else { "ab" });
    assert_eq!(history("cde", vouched), "136:c:Expired 136:d:Expired 136:e:Expired");
}

/// When `b` is given up, if the server that lists these nodes writes for the last time at second 5.
fn expiry_beside_a_late_server(listed: &[&str]) -> Option<u64> {
    let mut harness = Harness::new(ControllerName::HeartbeatExpiry);
    for name in ["a", "b"] {
        harness.put(node(name, Liveness::Heard));
    }
    let summary = |server: &str, nodes: &[&str]| HeartbeatSummary {
        metadata: ObjectMeta::named(ObjectKey::global(server)),
        spec: HeartbeatSummarySpec {
            server: server.into(),
            nodes: nodes.iter().copied().map(NodeName::from).collect(),
        },
        ..Default::default()
    };
    (0..30).find(|second| {
        harness.now = Duration::from_secs(*second);
        harness.put(summary("steady", &["a"]));
        if *second <= 5 {
            harness.put(summary("late", listed));
        }
        harness.run_at(*second);
        harness.cache.node("b").unwrap().liveness() == Liveness::Expired
    })
}

#[test]
fn a_server_that_is_late_with_its_summaries_delays_a_verdict() {
    assert_eq!(expiry_beside_a_late_server(&[]), Some(13));
}

#[test]
fn a_node_has_a_whole_ttl_from_the_last_heartbeat_that_a_failing_server_could_take() {
    assert_eq!(expiry_beside_a_late_server(&["b"]), Some(17));
}

#[test]
fn an_agent_that_is_back_from_its_leave_has_half_a_ttl_for_its_first_heartbeat() {
    let mut harness = Harness::new(ControllerName::HeartbeatExpiry);
    harness.put(node("a", Liveness::Heard));
    let mut away = node("b", Liveness::Heard);
    away.status.agent_stopped = true;
    harness.put(away);
    let expired_at = (0..100).find(|second| {
        harness.now = Duration::from_secs(*second);
        let spec = HeartbeatSummarySpec {
            server: "s".into(),
            nodes: ["a".into()].into(),
        };
        harness.put(HeartbeatSummary {
            spec,
            ..Default::default()
        });
        if *second == 60 {
            harness.put(node("b", Liveness::Heard));
        }
        harness.run_at(*second);
        harness.cache.node("b").unwrap().liveness() == Liveness::Expired
    });
    assert_eq!(expired_at, Some(64));
}
