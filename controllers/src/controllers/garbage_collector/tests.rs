use std::collections::BTreeSet;

use orch_api::{
    Allocation, ControllerName, Desired, GroupStatus, Job, JobVersion, Liveness, Phase, Rollout, StopReason, Time,
    Volume,
};

use super::*;
use crate::controllers::garbage_collector::nodes::NODE_GONE_AFTER;
use crate::testing;
use crate::testing::{Harness, allocation};

#[test]
fn an_allocation_goes_only_when_it_is_over_unwanted_and_old() {
    for (case, phase, desired, replace, second, kept) in [
        ("has the slot's attempts", Phase::Failed, Desired::Run, true, 9999, true),
        ("still stopping", Phase::Running, Desired::Stop, true, 9999, true),
        ("its logs are recent", Phase::Stopped, Desired::Stop, true, 3599, true),
        ("retired", Phase::Stopped, Desired::Stop, true, 3600, false),
        ("lost and replaced", Phase::Lost, Desired::Stop, true, 3600, false),
        (
            "lost, and must not run twice",
            Phase::Lost,
            Desired::Stop,
            false,
            9999,
            true,
        ),
    ] {
        let mut harness = Harness::new(ControllerName::GarbageCollector);
        let mut allocation = allocation(phase);
        allocation.spec.desired = desired;
        harness.put(testing::job(|group| group.disconnect.replace = replace));
        harness.put(allocation);
        harness.run_at(second);
        assert_eq!(
            harness.cache.within(Kind::Allocation, "default").count(),
            usize::from(kept),
            "{case}"
        );
    }
}

#[test]
fn a_lost_exclusive_allocation_is_remembered_until_it_is_written_off() {
    for (reason, kept) in [(StopReason::JobStopped, 1), (StopReason::Fenced, 0)] {
        let mut harness = Harness::new(ControllerName::GarbageCollector);
        let mut allocation = allocation(Phase::Lost);
        allocation.stop(reason.clone());
        harness.put(testing::job(|group| group.exclusive = Some(true)));
        harness.put(allocation);
        harness.run_at(9999);
        assert_eq!(harness.cache.all::<Allocation>().count(), kept, "{reason}");
    }
}

#[test]
fn an_owner_of_an_unknown_kind_is_not_taken_for_gone() {
    for (kind, kept) in [("Job", 0), ("Widget", 1)] {
        let mut harness = Harness::new(ControllerName::GarbageCollector);
        let mut job = testing::job(|_| {});
        let owner = orch_api::OwnerReference {
            api_version: "orch.dev/v1".into(),
            kind: kind.into(),
            ..Default::default()
        };
        job.metadata.owner_references.push(owner);
        harness.put(job);
        harness.run_at(1);
        assert_eq!(harness.cache.all::<Job>().count(), kept, "{kind}");
    }
}

#[test]
fn old_versions_go_unless_a_rollout_or_an_allocation_needs_them() {
    let mut harness = Harness::new(ControllerName::GarbageCollector);
    let mut job = testing::job(|_| {});
    let mut allocation = allocation(Phase::Running);
    for generation in 1..=16 {
        job.metadata.generation = generation;
        match generation {
            1 => allocation.spec.job_version = job.version_name(),
            2 => allocation.spec.next_version = job.version_name(),
            _ => {}
        }
        harness.put(JobVersion::of(&job));
    }
    let rollout = Some(Rollout {
        version: 5,
        ..Rollout::default()
    });
    job.status.groups = vec![GroupStatus {
        good_version: Some(3),
        rollout,
        ..GroupStatus::default()
    }];
    harness.put(allocation);
    for (second, expected) in [(1, &[1, 2, 3, 5][..]), (2, &[1, 2])] {
        harness.put(job.clone());
        harness.run_at(second);
        let kept = harness
            .cache
            .versions_of(&job.metadata.key())
            .map(|version| version.spec.version);
        assert_eq!(
            BTreeSet::from_iter(kept),
            expected.iter().copied().chain(7..=16).collect()
        );
        job.status.groups.clear();
    }
}

#[test]
fn a_dead_node_stays_if_it_is_cordoned_or_the_clock_has_merely_been_set() {
    for (is_cordoned, offset, second, stays) in [
        (false, 0, 300_000, false),
        (true, 0, 300_000, true),
        (false, 300_000, 4000, true),
    ] {
        let mut harness = Harness::new(ControllerName::GarbageCollector);
        let mut node = testing::node("n", Liveness::Expired);
        node.status.phase = NodePhase::Down;
        node.spec.unschedulable = is_cordoned;
        harness.put(node);
        harness.run_at(10);
        harness.clock_offset = offset;
        harness.run_at(second);
        assert_eq!(harness.cache.node("n").is_some(), stays, "{is_cordoned} {offset}");
    }
}

#[test]
fn a_volume_keeps_its_dead_node_and_its_namespaces_secrets() {
    let mut harness = Harness::new(ControllerName::GarbageCollector);
    let mut node = testing::node("n", Liveness::Expired);
    node.status.phase = NodePhase::Down;
    harness.put(node);
    let deleted = |key| orch_api::ObjectMeta {
        deletion_timestamp: Some(Time::default()),
        ..orch_api::ObjectMeta::named(key)
    };
    let mut volume = Volume {
        metadata: deleted(ObjectKey::new("team", "v")),
        ..Volume::default()
    };
    volume.status.attachments.push(Default::default());
    volume.status.attachments[0].node.name = "n".into();
    harness.put(volume);
    let secret = ObjectKey::new("team", "s");
    harness.put(orch_api::Secret {
        metadata: orch_api::ObjectMeta::named(secret.clone()),
        ..Default::default()
    });
    harness.put(orch_api::Namespace {
        metadata: deleted(ObjectKey::global("team")),
        ..Default::default()
    });
    harness.run_at(1);
    harness.run_at(NODE_GONE_AFTER.as_secs());
    assert!(harness.cache.node("n").is_some() && harness.cache.object(Kind::Secret, &secret).is_some());
}

#[test]
fn a_long_dead_node_goes_unless_work_that_may_still_run_remembers_it() {
    let long = NODE_GONE_AFTER.as_secs();
    for (case, node_phase, phase, replace, second, kept) in [
        ("not dead for long", NodePhase::Down, Phase::Lost, true, long - 1, true),
        ("long dead", NodePhase::Down, Phase::Lost, true, long, false),
        (
            "not given up",
            NodePhase::Disconnected,
            Phase::Stopped,
            true,
            long,
            true,
        ),
        ("within lostAfter", NodePhase::Down, Phase::Unknown, true, long, true),
        ("must not run twice", NodePhase::Down, Phase::Lost, false, long, true),
        (
            "known to have ended",
            NodePhase::Down,
            Phase::Stopped,
            false,
            long,
            false,
        ),
    ] {
        let mut harness = Harness::new(ControllerName::GarbageCollector);
        let mut node = testing::node("n", Liveness::Expired);
        node.status.phase = node_phase;
        harness.put(node);
        harness.put(testing::job(|group| group.disconnect.replace = replace));
        harness.put(allocation(phase));
        harness.run_at(1);
        harness.run_at(second);
        assert_eq!(harness.cache.node("n").is_some(), kept, "{case}");
    }
}
