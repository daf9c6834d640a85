//! Versions that fail, and the way back from them.

use std::time::Duration;

use super::harness::*;

#[test]
fn a_bad_version_halts_or_reverts_and_costs_no_more_than_the_policy_allows() {
    use RolloutState::*;
    for (size, canaries, auto_revert, fewest, commands, state) in [
        (8, 0, false, 3, "v1 v1 v1", Failed),
        (8, 2, false, 3, "v1 v1 v1", Failed),
        (8, 2, true, 3, "v1 v1 v1", Reverted),
        (3, 0, false, 2, "bad v1 v1", Failed),
        (3, 0, true, 2, "v1 v1 v1", Reverted),
    ] {
        let policy = UpdatePolicy {
            canaries,
            auto_promote: canaries > 0,
            auto_revert,
            ..UpdatePolicy::default()
        };
        let mut harness = Harness::new(&[size], 3).with(|group| group.update = policy).running();
        harness.release("bad");
        assert_eq!(
            (harness.run(), &*harness.commands(), harness.state()),
            (fewest, commands, state)
        );
        assert!(
            harness.has_condition(ConditionType::Stalled)
                && harness.ready("j").message.contains("did not become healthy")
        );
        harness.edit(|group| group.update.canaries = 0);
        harness.release("v3");
        assert_eq!(
            (harness.run(), &*harness.commands(), harness.state()),
            (fewest, "v3 v3 v3", Complete)
        );
        assert!(!harness.has_condition(ConditionType::Stalled));
    }
}

#[test]
fn a_revert_takes_back_the_instances_that_were_already_updated() {
    let mut harness = Harness::new(&[8], 3)
        .with(|group| group.update.auto_revert = true)
        .running();
    harness.release("v2");
    harness.settle();
    harness.set_health_and_settle(3, Health::Healthy);
    assert_eq!(harness.commands(), "v2 v1 v2 v1");
    harness.report(4, Phase::Failed, None);
    assert_eq!(
        (harness.run(), &*harness.commands(), harness.state()),
        (3, "v1 v1 v1", RolloutState::Reverted)
    );
    harness.controls().run += 1;
    assert_eq!((harness.run(), &*harness.commands()), (3, "v2 v2 v2"));
}

#[test]
fn the_progress_deadline_counts_neither_a_pause_nor_time_without_a_scheduler() {
    let mut harness = Harness::new(&[8], 2).running();
    harness.release("v2");
    harness.settle();
    for (paused, seconds, active_for, state) in [
        (true, 9999, 9999, RolloutState::Paused),
        (false, 9999, 599, RolloutState::Progressing),
        (false, 1, 600, RolloutState::Failed),
    ] {
        harness.controls().paused = paused;
        harness.settle();
        harness.now = harness.now + Duration::from_secs(seconds);
        harness.active_for = Duration::from_secs(active_for);
        harness.settle();
        assert_eq!(harness.state(), state);
    }
}

#[test]
fn a_first_version_that_never_worked_is_replaced_all_at_once() {
    let mut harness = Harness::new(&[8], 3);
    harness.release("bad");
    harness.run();
    assert!(harness.has_condition(ConditionType::Stalled));
    harness.release("v2");
    assert_eq!(harness.settle(), "0@n0 1@n0 2@n0 stop#0 stop#1 stop#2");
}

#[test]
fn a_failed_rollout_is_tried_again_when_its_group_is_mended_but_not_when_it_is_scaled() {
    let mut harness = Harness::new(&[8], 2)
        .with(|group| group.update.auto_revert = true)
        .running();
    harness.release("v2");
    harness.settle();
    harness.edit(|group| group.restart.attempts = 9);
    harness.settle();
    harness.set_health_and_settle(2, Health::Unhealthy);
    harness.edit(|group| group.count = 3);
    assert_eq!(
        (harness.run(), &*harness.commands(), harness.state()),
        (2, "v1 v1 v1", RolloutState::Reverted)
    );
    harness.edit(|group| group.update.healthy_deadline = Span::seconds(500));
    assert_eq!(
        (harness.run(), &*harness.commands(), harness.state()),
        (3, "v2 v2 v2", RolloutState::Complete)
    );
}

#[test]
fn an_undo_is_not_failed_by_an_instance_that_broke_before_it() {
    let mut harness = Harness::new(&[8], 2).running();
    harness.release("v2");
    harness.settle();
    harness.controls().paused = true;
    harness.set_health_and_settle(2, Health::Healthy);
    harness.report(1, Phase::Failed, WAITING);
    harness.controls().paused = false;
    harness.release("v1");
    harness.settle();
    harness.report(1, Phase::Failed, DUE);
    harness.run();
    assert_eq!(
        (&*harness.commands(), harness.state()),
        ("v1 v1", RolloutState::Complete)
    );
}

#[test]
fn a_slot_that_a_change_broke_holds_up_the_next_though_its_room_is_taken() {
    for (first, steps) in [("v1", "stop#1"), ("v2", "")] {
        let mut harness = Harness::new(&[1, 1], 2).running();
        harness.release(first);
        harness.settle();
        let mut broken = 0;
        if first != "v1" {
            harness.report(0, Phase::Stopped, None);
            broken = 2;
        }
        harness.report(broken, Phase::Failed, WAITING);
        let mut urgent = job("other", 1);
        urgent.spec.priority = 90;
        harness.apply(urgent);
        harness.settle();
        harness.report(broken, Phase::Failed, DUE);
        harness.release("v3");
        assert_eq!(harness.settle(), steps, "{first}");
    }
}
