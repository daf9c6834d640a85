use orch_api::{ControllerName, CsiPlugin, Drain, JobType, PluginType, Span, Uid};

use super::*;
use crate::testing::{Harness, allocation, job, node};

/// A node with a minute to drain, and an allocation of each type, named after it.
fn draining() -> Harness {
    let mut harness = Harness::new(ControllerName::Drain);
    for (name, r#type) in [
        ("service", JobType::Service),
        ("batch", JobType::Batch),
        ("system", JobType::System),
    ] {
        let mut job = job(|_| {});
        let mut allocation = allocation(Phase::Running);
        job.metadata.name = name.into();
        job.spec.r#type = r#type;
        allocation.metadata.name = name.into();
        allocation.spec.job = name.into();
        harness.put(job);
        harness.put(allocation);
    }
    let mut node = node("n", Liveness::Heard);
    node.spec.drain = Some(Drain {
        deadline: Some(Time::default() + Span::seconds(60).0),
    });
    harness.put(node);
    harness.run_at(0);
    harness
}

fn get(harness: &Harness, name: &str) -> Allocation {
    harness
        .cache
        .get::<Allocation>(&ObjectKey::new("default", name))
        .unwrap()
        .clone()
}

fn drained(harness: &Harness) -> Option<&orch_api::Condition> {
    harness
        .cache
        .node("n")
        .unwrap()
        .status
        .conditions
        .get(ConditionType::Drained)
}

#[test]
fn a_deadline_is_as_far_off_after_the_clock_is_set() {
    for offset in [3600, 30] {
        let mut harness = draining();
        harness.run_at(39);
        harness.clock_offset = offset;
        for (second, is_wanted) in [(40, true), (59, true), (60, false)] {
            harness.put(get(&harness, "batch"));
            harness.run_at(second);
            assert_eq!(get(&harness, "batch").is_wanted(), is_wanted, "{offset} s, at {second}");
        }
    }
}

#[test]
fn services_move_and_batch_work_may_finish_until_the_deadline_and_system_jobs_go_last() {
    let mut harness = draining();
    let wanted = |harness: &Harness| ["service", "batch", "system"].map(|name| get(harness, name).is_wanted());
    harness.run_at(59);
    assert_eq!(
        (wanted(&harness), get(&harness, "service").spec.eviction),
        ([true; 3], Some(Eviction::Drain))
    );
    assert_eq!(
        drained(&harness).unwrap().message,
        "3 left: default/service waits for its replacement, default/batch may finish, default/system goes last"
    );
    harness.run_at(60);
    for (name, system_is_wanted) in [("service", true), ("batch", true), ("system", false)] {
        assert_eq!(
            (wanted(&harness), &*drained(&harness).unwrap().reason),
            ([false, false, system_is_wanted], "Draining")
        );
        let mut ended = get(&harness, name);
        ended.status.phase = Phase::Stopped;
        harness.put(ended);
        harness.run_at(61);
    }
    assert_eq!(drained(&harness).unwrap().reason, "Drained");
}

#[test]
fn a_drain_that_is_called_off_leaves_no_trace() {
    let mut harness = draining();
    let mut node = harness.cache.node("n").unwrap().clone();
    node.spec.drain = None;
    harness.put(node);
    harness.run_at(99);
    assert_eq!(
        (get(&harness, "service").spec.eviction, drained(&harness)),
        (None, None)
    );
    assert!(get(&harness, "batch").is_wanted());
}

#[test]
fn a_csi_controller_outlasts_the_deadline_and_the_system_jobs_until_the_volumes_are_gone() {
    let mut harness = draining();
    let mut controller = get(&harness, "service");
    controller.spec.csi_plugins.push(CsiPlugin {
        r#type: PluginType::Controller,
        ..CsiPlugin::default()
    });
    harness.put(controller);
    let mut ended = get(&harness, "batch");
    ended.status.phase = Phase::Succeeded;
    harness.put(ended);
    for (volumes, is_wanted) in [(vec![Uid::default()], true), (Vec::new(), false)] {
        let mut node = harness.cache.node("n").unwrap().clone();
        node.status.storage.volumes = volumes;
        harness.put(node);
        harness.run_at(if is_wanted { 60 } else { 61 });
        assert_eq!(
            ["service", "system"].map(|name| get(&harness, name).is_wanted()),
            [is_wanted, false]
        );
    }
}
