use orch_api::{Cluster, ControllerName, Span, Stray};

use super::*;
use crate::testing::{Harness, allocation, job, node};

#[test]
fn an_allocation_is_unknown_until_its_node_has_been_given_up_for_lost_after() {
    for (liveness, lost_after, at_once, after_a_minute) in [
        (Liveness::Heard, 0, Phase::Running, Phase::Running),
        (Liveness::Held, 0, Phase::Unknown, Phase::Unknown),
        (Liveness::Expired, 0, Phase::Lost, Phase::Lost),
        (Liveness::Expired, 60, Phase::Unknown, Phase::Lost),
        (Liveness::Expired, 61, Phase::Unknown, Phase::Unknown),
    ] {
        let mut harness = Harness::new(ControllerName::NodeLifecycle);
        harness.put(job(|group| group.disconnect.lost_after = Span::seconds(lost_after)));
        harness.put(node("n", liveness));
        harness.put(allocation(Phase::Running));
        for (second, phase) in [(0, at_once), (60, after_a_minute)] {
            harness.run_at(second);
            assert_eq!(
                harness.allocation().status.phase,
                phase,
                "{liveness:?} {lost_after} at {second}"
            );
        }
    }
}

#[test]
fn exclusive_work_is_written_off_by_a_fence_or_by_a_deletion_that_its_agent_does_not_contradict() {
    let exclusive = |replace| {
        job(|group| {
            group.exclusive = Some(true);
            group.disconnect.replace = replace;
        })
    };
    let silent = node("n", Liveness::Expired);
    let mut fenced = silent.clone();
    fenced.spec.fenced_silence = silent.silent_since();
    for (case, node, phase, replace, written_off_at) in [
        ("silent", Some(silent), Phase::Running, true, None),
        ("fenced", Some(fenced), Phase::Running, false, Some(0)),
        ("deleted", None, Phase::Running, true, Some(10)),
        ("deleted, and heard since", None, Phase::Lost, true, None),
        ("deleted, with replace: false", None, Phase::Running, false, None),
    ] {
        let mut harness = Harness::new(ControllerName::NodeLifecycle);
        harness.put(exclusive(replace));
        if let Some(node) = node {
            harness.put(node);
        }
        harness.put(allocation(phase));
        let first = [0, 9, 10, 9999].into_iter().find(|second| {
            harness.run_at(*second);
            harness.allocation().is_written_off()
        });
        assert_eq!(first, written_off_at, "{case}");
    }
}

#[test]
fn time_spent_held_does_not_count_towards_lost_after() {
    let mut harness = Harness::new(ControllerName::NodeLifecycle);
    harness.put(job(|group| group.disconnect.lost_after = Span::seconds(60)));
    harness.put(allocation(Phase::Running));
    for (second, liveness, phase) in [
        (0, Liveness::Held, Phase::Unknown),
        (100, Liveness::Expired, Phase::Unknown),
        (160, Liveness::Expired, Phase::Lost),
    ] {
        harness.put(node("n", liveness));
        harness.run_at(second);
        assert_eq!(harness.allocation().status.phase, phase, "at {second}");
    }
}

#[test]
fn a_stray_is_adopted_if_known_and_stopped_only_by_the_cluster_that_placed_it() {
    let [ours, theirs, forgotten, foreign, renewed] = [1, 2, 3, 4, 5].map(Uid::from_random_bits);
    let mut harness = Harness::new(ControllerName::NodeLifecycle);
    let mut cluster = Cluster::default();
    cluster.metadata.name = Cluster::NAME.into();
    cluster.metadata.uid = ours;
    let known = allocation(Phase::Lost);
    let stray = |name: &str, uid, cluster_id| Stray {
        namespace: "default".into(),
        name: name.into(),
        uid,
        cluster_id,
        ..Stray::default()
    };
    let mut node = node("n", Liveness::Heard);
    node.metadata.uid = renewed;
    node.status.strays = vec![
        stray("a", known.metadata.uid, ours),
        stray("b", forgotten, ours),
        stray("c", foreign, theirs),
    ];
    harness.put(cluster);
    harness.put(known);
    let mut unheard = node.clone();
    unheard.status.conditions = Default::default();
    harness.put(unheard);
    harness.run_at(0);
    assert_ne!(harness.allocation().spec.node_uid, renewed);
    harness.put(node);
    harness.run_at(0);
    assert_eq!(harness.allocation().spec.node_uid, renewed);
    assert_eq!(harness.cache.node("n").unwrap().status.strays_to_stop, [forgotten]);
}

#[test]
fn a_node_that_was_never_heard_can_be_fenced() {
    let mut harness = Harness::new(ControllerName::NodeLifecycle);
    harness.put(job(|group| group.exclusive = Some(true)));
    let mut node = node("n", Liveness::Heard);
    node.status.conditions = Default::default();
    node.metadata.creation_timestamp = Some(Default::default());
    node.spec.fenced_silence = node.unheard_since();
    harness.put(node);
    harness.put(allocation(Phase::Lost));
    harness.run_at(0);
    assert!(harness.allocation().is_written_off());
}
