//! Updates and restarts.

use std::time::Duration;

use super::harness::*;

#[test]
fn a_change_that_needs_no_restart_restarts_nothing() {
    let mut harness = Harness::new(&[8], 2).running();
    harness.edit(|group| group.tasks[0].args = Vec::new());
    assert_eq!(harness.settle(), "");
    harness.edit(|group| group.restart.attempts = 9);
    assert_eq!(harness.settle(), "amend#0 amend#1");
    assert!(harness.has_condition(ConditionType::Ready));
}

#[test]
fn the_successor_is_healthy_before_the_old_instance_stops() {
    let mut harness = Harness::new(&[8], 3)
        .with(|group| group.update.max_parallel = 2)
        .running();
    harness.release("v2");
    assert_eq!(harness.settle(), "0@n0 1@n0");
    assert_eq!(harness.set_health_and_settle(3, Health::Starting), "");
    assert_eq!(harness.set_health_and_settle(3, Health::Healthy), "stop#0 2@n0");
    assert!(!harness.has_condition(ConditionType::Ready));
    assert_eq!(
        (harness.run(), &*harness.commands(), harness.state()),
        (3, "v2 v2 v2", RolloutState::Complete)
    );
    assert!(harness.has_condition(ConditionType::Ready));
}

#[test]
fn a_successor_that_was_stopped_after_a_snapshot_does_not_fail_the_restored_rollout() {
    let mut harness = Harness::new(&[8], 2).running();
    harness.release("v2");
    assert_eq!(harness.settle(), "0@n0");
    harness.report(2, Phase::Stopped, DUE);
    harness.run();
    assert_eq!(
        (&*harness.commands(), harness.state()),
        ("v2 v2", RolloutState::Complete)
    );
}

#[test]
fn without_room_the_old_instance_stops_first_but_only_if_its_successor_will_fit() {
    let mut harness = Harness::new(&[2], 1).running();
    harness.edit(|group| group.tasks[0].resources.cpu = Cpu(3000));
    assert_eq!(harness.settle(), "");
    assert_eq!(
        harness.ready("j").message,
        "1 of 1 cannot be replaced yet: 1 node lacks CPU (need 3, most free 1)"
    );
    harness.edit(|group| group.tasks[0].resources.cpu = Cpu(2000));
    assert_eq!(harness.settle(), "stop#0");
    assert_eq!(harness.report(0, Phase::Stopped, None), "0@n0");
}

#[test]
fn an_exclusive_group_does_not_overlap_itself_under_a_new_name() {
    for (is_exclusive, live_meanwhile) in [(true, 0), (false, 1)] {
        let mut harness = Harness::new(&[8, 8], 1)
            .with(|group| group.exclusive = Some(is_exclusive))
            .running();
        harness.edit(|group| group.name = "renamed".into());
        harness.settle();
        let renamed = |harness: &Harness| {
            harness
                .allocations
                .iter()
                .filter(|one| one.spec.group == "renamed")
                .count()
        };
        assert_eq!(renamed(&harness), live_meanwhile);
        harness.report(0, Phase::Stopped, None);
        assert_eq!(renamed(&harness), 1);
    }
}

#[test]
fn no_instance_stops_first_if_too_few_would_be_left() {
    for (nodes, min_available, fewest, commands) in [
        (1, 0, 0, "v2"),
        (1, 1, 1, "v1"),
        (3, 1, 1, "v2 v2 v2"),
        (3, 2, 2, "v2 v2 v2"),
        (3, 3, 3, "v1 v1 v1"),
    ] {
        let policy = UpdatePolicy {
            min_available,
            max_parallel: 3,
            ..UpdatePolicy::default()
        };
        let harness = Harness::new(&vec![8; nodes], 1).of_type(JobType::System);
        let mut harness = harness.with(|group| group.update = policy).running();
        harness.release("v2");
        assert_eq!(
            (harness.run(), &*harness.commands()),
            (fewest, commands),
            "{nodes} nodes, {min_available}"
        );
        assert_eq!(
            harness.ready("j").message.contains("update.minAvailable"),
            commands.contains("v1")
        );
    }
}

#[test]
fn a_job_on_every_node_leaves_its_nodes_only_once_enough_run_elsewhere() {
    let harness = Harness::new(&[8, 8], 1).of_type(JobType::System);
    let mut harness = harness.with(|group| group.update.min_available = 1).running();
    harness.edit(|group| group.constraints = vec![constraint("labels.role", orch_api::Operator::Equal, "api")]);
    assert_eq!((harness.run(), &*harness.commands()), (2, "v1 v1"));
    assert_eq!(harness.ready("j").message, "no node is eligible");
    harness.edit_node(2, |_| {});
    harness.label("role", &["other", "other", "api"]);
    assert!(harness.run() > 0);
    assert_eq!(harness.commands(), "v1");
}

#[test]
fn no_room_is_kept_for_the_successor_of_an_instance_whose_node_is_given_up() {
    let mut harness = Harness::new(&[1, 1], 1)
        .with(|group| group.disconnect.replace = false)
        .running();
    harness.change(0, |one| one.spec.eviction = Some(Eviction::Requested));
    assert_eq!(harness.settle(), "stop#0");
    harness.apply(job("other", 1));
    assert_eq!(harness.settle(), "");
    harness.edit_node(0, |node| node.spec.unschedulable = true);
    harness.change(0, |one| one.status.given_up_at = Some(Time::default()));
    assert_eq!(
        harness.report(0, Phase::Unknown, Some(ReplacementState::Forbidden)),
        "0@n1"
    );
    assert_eq!(&*harness.allocations[1].spec.job, "other");
}

#[test]
fn a_slot_whose_move_was_called_off_still_counts_as_down_in_an_update() {
    let mut harness = Harness::new(&[2, 1], 2);
    harness.edit_node(1, |node| node.spec.unschedulable = true);
    harness.run();
    harness.edit_node(1, |node| node.spec.unschedulable = false);
    harness.change(0, |one| one.spec.eviction = Some(Eviction::Drain));
    assert_eq!(harness.settle(), "0@n1");
    harness.change(0, |one| one.spec.eviction = None);
    assert_eq!(harness.settle(), "stop#2");
    harness.edit_node(1, |node| node.spec.unschedulable = true);
    harness.release("v2");
    assert_eq!(harness.settle(), "stop#0");
}

#[test]
fn an_instance_that_cannot_be_spared_waits_for_room_beside_it() {
    let mut harness = Harness::new(&[8, 8], 2).with(|group| {
        group.distinct_nodes = true;
        group.update.min_available = 2;
    });
    harness.run();
    harness.release("v2");
    assert_eq!((harness.run(), &*harness.commands()), (2, "v1 v1"));
    assert!(!harness.blocked["j"].is_empty(), "a new node would not wake it");
    harness.edit_node(2, |_| {});
    assert_eq!((harness.run(), &*harness.commands()), (2, "v2 v2"));
}

#[test]
fn images_are_pulled_before_an_exclusive_instance_stops() {
    let mut harness = Harness::new(&[4, 2], 1)
        .with(|group| group.exclusive = Some(true))
        .running();
    for index in 0..2 {
        harness.edit_node(index, |node| node.status.drivers.push("docker".into()));
    }
    harness.edit(|group| group.tasks[0].image = "app:2".into());
    assert_eq!(harness.settle(), "amend#0");
    for (failure, steps) in [("no such image", ""), ("", "stop#0")] {
        let version = harness.allocations[0].spec.next_version.to_string();
        harness.change(0, |one| {
            one.status.prefetch = Some(Box::new(Prefetch {
                version,
                failure: failure.into(),
            }))
        });
        assert_eq!(harness.settle(), steps);
        assert!(harness.ready("j").message.contains(failure));
    }
    harness.edit_node(0, |node| node.status.capacity = cores(1));
    assert_eq!(
        harness.report(0, Phase::Stopped, None),
        "0@n1",
        "it stays where the images are"
    );
}

#[test]
fn canaries_wait_for_promotion_and_an_instance_that_dies_meanwhile_comes_back_on_the_good_version() {
    let mut harness = Harness::new(&[8], 3).with(|group| group.update.canaries = 1).running();
    harness.controls().promoted = harness.jobs["j"].metadata.generation;
    harness.release("v2");
    assert_eq!(
        (harness.run(), &*harness.commands(), harness.state()),
        (3, "v1 v2 v1 v1", RolloutState::AwaitingPromotion)
    );
    for position in [0, 1] {
        assert_eq!(harness.report(position, Phase::Failed, WAITING), "");
        harness.report(position, Phase::Failed, DUE);
    }
    harness.edit(|group| group.count = 4);
    harness.now = harness.now + Duration::from_secs(9999);
    harness.run();
    assert_eq!(
        (&*harness.commands(), harness.state()),
        ("v2 v1 v1 v1 v1", RolloutState::AwaitingPromotion)
    );
    harness.controls().promoted = harness.jobs["j"].metadata.generation;
    assert_eq!((harness.run(), &*harness.commands()), (4, "v2 v2 v2 v2"));
}

#[test]
fn a_pause_lasts_through_a_later_apply_and_replacements_meanwhile_run_the_good_version() {
    let mut harness = Harness::new(&[8], 2).running();
    harness.controls().paused = true;
    harness.release("v2");
    assert_eq!((&*harness.settle(), &*harness.ready("j").reason), ("", "Paused"));
    assert_eq!(harness.report(0, Phase::Failed, WAITING), "");
    harness.report(0, Phase::Failed, DUE);
    harness.run();
    assert_eq!(harness.commands(), "v1 v1");
    harness.controls().paused = false;
    assert_eq!((harness.run(), &*harness.commands()), (2, "v2 v2"));
}

#[test]
fn restarts_for_a_changed_secret_are_granted_one_at_a_time() {
    let mut harness = Harness::new(&[8], 2).running();
    for position in 0..2 {
        harness.change(position, |one| one.status.restart_request = 1);
    }
    assert_eq!(harness.settle(), "amend#0");
    harness.change(0, |one| one.status.restart_done = one.spec.restart_grant);
    assert_eq!(harness.set_health_and_settle(0, Health::Starting), "");
    assert_eq!(harness.set_health_and_settle(0, Health::Healthy), "amend#1");
}

#[test]
fn a_scheduler_that_is_killed_after_every_write_reaches_the_same_outcome() {
    let outcome = |keeps_crashing, size, canaries, exclusive, command| {
        let update = UpdatePolicy {
            canaries,
            auto_promote: true,
            auto_revert: true,
            max_parallel: 2,
            ..Default::default()
        };
        let mut harness = Harness::new(&[size, size], 5).with(|group| {
            group.update = update;
            group.exclusive = Some(exclusive);
        });
        harness.run();
        harness.keeps_crashing = keeps_crashing;
        harness.release(command);
        let rollout = (
            harness.run(),
            harness.commands(),
            harness.state(),
            harness.allocations.len(),
        );
        harness.edit_node(2, |_| {});
        harness.edit_node(0, |node| node.spec.drain = Some(Drain::default()));
        for position in 0..harness.allocations.len() {
            harness.change(position, |one| {
                one.spec.eviction = (&*one.spec.node_name == "n0").then_some(Eviction::Drain)
            });
        }
        let drain = (harness.run(), harness.commands(), harness.allocations.len());
        assert!(
            !harness
                .allocations
                .iter()
                .any(|one| is_live(one) && &*one.spec.node_name == "n0")
        );
        (rollout, drain)
    };
    for (size, canaries, exclusive) in [(8, 0, false), (8, 2, false), (3, 0, false), (3, 1, false), (8, 0, true)] {
        for command in ["v2", "bad"] {
            let [calm, crashing] = [false, true].map(|crashes| outcome(crashes, size, canaries, exclusive, command));
            assert_eq!(calm, crashing, "{size} {canaries} {exclusive} {command}");
        }
    }
}

#[test]
fn canaries_that_a_later_apply_overtakes_never_take_the_place_of_the_good_version() {
    let mut harness = Harness::new(&[8], 2).with(|group| group.update.canaries = 2).running();
    for (command, commands) in [("v2", "v1 v2 v1 v2"), ("v3", "v1 v3 v1 v3")] {
        harness.release(command);
        harness.run();
        assert_eq!(
            (&*harness.commands(), harness.state()),
            (commands, RolloutState::AwaitingPromotion)
        );
    }
    assert!(harness.allocations[..2].iter().all(is_live));
}

#[test]
fn a_drain_during_a_rollout_keeps_to_the_limits() {
    let mut harness = Harness::new(&[4], 4).running();
    harness.edit_node(1, |_| {});
    harness.edit_node(0, |node| node.spec.drain = Some(Drain::default()));
    for position in 0..4 {
        harness.change(position, |one| one.spec.eviction = Some(Eviction::Drain));
    }
    harness.release("v2");
    assert_eq!(harness.settle(), "0@n1");
    assert_eq!((harness.run(), &*harness.commands()), (4, "v2 v2 v2 v2"));
}
