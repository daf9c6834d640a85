//! Failures and silent nodes.

use super::harness::*;

#[test]
fn a_failed_allocation_moves_to_another_node_with_its_attempts() {
    let mut harness = Harness::new(&[2, 8], 1).running();
    assert_eq!(harness.report(0, Phase::Failed, None), "");
    assert_eq!(harness.report(0, Phase::Failed, DUE), "stop#0 0@n1");
    assert_eq!(harness.allocations[1].spec.attempt, 3);
    assert_eq!(harness.report(1, Phase::Failed, Some(ReplacementState::Exhausted)), "");
    assert!(harness.has_condition(ConditionType::Stalled));
}

#[test]
fn reschedule_attempts_survive_a_wait_for_room() {
    let mut harness = Harness::new(&[1], 1).running();
    harness.edit_node(0, |node| node.spec.unschedulable = true);
    assert_eq!(harness.report(0, Phase::Failed, DUE), "");
    assert!(
        harness.allocations[0].is_wanted(),
        "the garbage collector leaves what is wanted"
    );
    assert_eq!(harness.ready("j").message, "1 of 1 not placed: 1 node is cordoned");
    harness.edit_node(0, |node| node.spec.unschedulable = false);
    assert_eq!(harness.settle(), "stop#0 0@n0");
    assert_eq!(harness.allocations[1].spec.attempt, 3);
}

#[test]
fn when_a_node_returns_the_original_survives_unless_its_replacement_runs() {
    for (replacement_runs, stopped) in [(false, "stop#1"), (true, "stop#0")] {
        let mut harness = Harness::new(&[2, 8], 1).running();
        assert_eq!(harness.report(0, Phase::Unknown, DUE), "if-still-Unknown 0@n1");
        if replacement_runs {
            assert_eq!(harness.set_health_and_settle(1, Health::Healthy), "");
        }
        assert_eq!(harness.report(0, Phase::Running, None), stopped);
    }
}

#[test]
fn nothing_is_placed_on_a_returning_node_until_it_has_reported() {
    let mut harness = Harness::new(&[2], 1);
    harness.edit_node(0, |node| node.status.awaiting_report = true);
    assert_eq!(harness.settle(), "");
    harness.edit_node(0, |node| node.status.awaiting_report = false);
    assert_eq!(harness.settle(), "0@n0");
}

#[test]
fn work_that_never_runs_twice_is_not_replaced_whatever_the_trigger() {
    let mut harness = Harness::new(&[2, 8], 1)
        .with(|group| group.disconnect.replace = false)
        .running();
    assert_eq!(harness.report(0, Phase::Lost, DUE), "");
    harness.release("v2");
    harness.controls().run += 1;
    harness.change(0, |one| one.spec.eviction = Some(Eviction::Drain));
    assert_eq!(harness.settle(), "");
    harness.edit_job(|job| {
        job.metadata.uid = Uid::from_random_bits(u128::MAX);
        job.status = JobStatus::default();
    });
    assert_eq!(harness.settle(), "stop#0");
    assert_eq!(harness.report(0, Phase::Stopped, None), "0@n0");
}

#[test]
fn a_drain_starts_the_replacement_first_unless_the_group_is_exclusive() {
    for (exclusive, first, then) in [(false, "0@n1", "stop#0"), (true, "stop#0", "0@n1")] {
        let mut harness = Harness::new(&[2], 2)
            .with(|group| group.exclusive = Some(exclusive))
            .running();
        harness.edit_node(0, |node| node.spec.drain = Some(Drain::default()));
        for position in 0..2 {
            harness.change(position, |one| one.spec.eviction = Some(Eviction::Drain));
        }
        assert_eq!(harness.settle(), "", "there is nowhere to go");
        assert_eq!(
            harness.ready("j").message,
            "2 of 2 cannot be replaced yet: 1 node is draining"
        );
        harness.edit_node(1, |_| {});
        assert_eq!(harness.settle(), first);
        assert!(harness.one_agent_reports());
        assert!(harness.settle().starts_with(then));
        assert_eq!(harness.run(), if exclusive { 1 } else { 2 });
        assert!(
            harness
                .allocations
                .iter()
                .all(|one| is_live(one) == (&*one.spec.node_name == "n1"))
        );
    }
}

#[test]
fn an_evicted_instance_serves_on_while_its_failing_successor_backs_off() {
    let mut harness = Harness::new(&[2, 8], 1).running();
    harness.change(0, |one| one.spec.eviction = Some(Eviction::Requested));
    assert_eq!(harness.settle(), "0@n1");
    assert_eq!(harness.report(1, Phase::Failed, WAITING), "");
    assert_eq!(harness.report(1, Phase::Failed, DUE), "stop#1 0@n1");
    assert_eq!(harness.allocations[2].spec.attempt, 3);
    assert_eq!(harness.set_health_and_settle(2, Health::Healthy), "stop#0");
}

#[test]
fn an_exclusive_instance_that_falls_silent_while_it_stops_is_awaited_at_least_until_its_node_is_given_up() {
    let mut harness = Harness::new(&[2, 8], 1)
        .with(|group| {
            group.exclusive = Some(true);
            group.disconnect.replace_exclusive = true;
        })
        .running();
    harness.release("v2");
    assert_eq!(harness.settle(), "stop#0");
    harness.edit_node(0, |node| node.set_liveness(Liveness::Held, "", Time::default()));
    assert_eq!(harness.report(0, Phase::Unknown, None), "");
    harness.change(0, |one| one.status.given_up_at = Some(Time::default()));
    assert_eq!(harness.settle(), "0@n1");
}

#[test]
fn the_room_that_an_update_frees_is_not_taken_by_work_that_waits() {
    for (size, ports) in [(1, Vec::new()), (8, vec![port("http", Some(80))])] {
        let mut harness = Harness::new(&[size], 1)
            .with(|group| group.ports = ports.clone())
            .running();
        // The harness plans it ahead of `j`.
        let mut waiting = job("a", 1);
        waiting.spec.groups[0].ports = ports;
        harness.apply(waiting);
        harness.release("v2");
        harness.run();
        assert_eq!((&*harness.commands(), &*harness.ready("a").reason), ("v2", "Blocked"));
    }
}

#[test]
fn a_drain_stops_no_more_exclusive_instances_than_have_somewhere_to_go() {
    let exclusive = |group: &mut Group| {
        group.exclusive = Some(true);
        group.drain.max_parallel = 2;
    };
    let mut harness = Harness::new(&[3], 2).with(exclusive);
    let mut other = job("k", 1);
    exclusive(&mut other.spec.groups[0]);
    harness.apply(other);
    harness.run();
    harness.edit_node(1, |node| node.status.capacity = cores(1));
    harness.edit_node(0, |node| node.spec.drain = Some(Drain::default()));
    for position in 0..3 {
        harness.change(position, |one| one.spec.eviction = Some(Eviction::Drain));
    }
    assert_eq!(harness.settle(), "stop#0");
    assert_eq!(harness.report(0, Phase::Stopped, None), "0@n1");
    assert_eq!(harness.set_health_and_settle(3, Health::Healthy), "");
}

#[test]
fn a_deleted_job_keeps_no_room() {
    let mut harness = Harness::new(&[1], 1).running();
    harness.apply(job("a", 1));
    harness.release("v2");
    assert_eq!(harness.settle(), "stop#0");
    let deleted = harness.jobs.remove("j").unwrap();
    harness.capacity.set_job(&deleted.metadata.key(), None);
    assert_eq!(harness.report(0, Phase::Stopped, None), "0@n0");
}

#[test]
fn a_successor_on_a_held_node_gets_no_rival_until_that_is_given_up() {
    let mut harness = Harness::new(&[1, 1, 1], 1).running();
    harness.change(0, |one| one.spec.eviction = Some(Eviction::Requested));
    assert_eq!(harness.settle(), "0@n1");
    assert_eq!(harness.report(1, Phase::Unknown, None), "");
    harness.change(1, |one| one.status.given_up_at = Some(Time::default()));
    assert_eq!(harness.report(1, Phase::Unknown, DUE), "0@n2");
}
