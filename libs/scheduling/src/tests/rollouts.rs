//! Updates and restarts.

use std::time::Duration;

use super::bench::*;

#[test]
fn a_change_that_needs_no_restart_restarts_nothing() {
    let mut bench = Bench::new(&[8], 2).running();
    bench.edit(|group| group.tasks[0].args = Vec::new());
    assert_eq!(bench.settle(), "");
    bench.edit(|group| group.restart.attempts = 9);
    assert_eq!(bench.settle(), "amend#0 amend#1");
    assert!(bench.holds(ConditionType::Ready));
}

#[test]
fn the_successor_is_healthy_before_the_old_instance_stops() {
    let mut bench = Bench::new(&[8], 3).with(|group| group.update.max_parallel = 2).running();
    bench.release("v2");
    assert_eq!(bench.settle(), "0@n0 1@n0");
    assert_eq!(bench.turns(3, Health::Starting), "");
    assert_eq!(bench.turns(3, Health::Healthy), "stop#0 2@n0");
    assert!(!bench.holds(ConditionType::Ready));
    assert_eq!((bench.run(), &*bench.commands(), bench.state()), (3, "v2 v2 v2", RolloutState::Complete));
    assert!(bench.holds(ConditionType::Ready));
}

#[test]
fn a_successor_that_was_stopped_after_a_snapshot_does_not_fail_the_restored_rollout() {
    let mut bench = Bench::new(&[8], 2).running();
    bench.release("v2");
    assert_eq!(bench.settle(), "0@n0");
    bench.report(2, Phase::Stopped, DUE);
    bench.run();
    assert_eq!((&*bench.commands(), bench.state()), ("v2 v2", RolloutState::Complete));
}

#[test]
fn without_room_the_old_instance_stops_first_but_only_if_its_successor_will_fit() {
    let mut bench = Bench::new(&[2], 1).running();
    bench.edit(|group| group.tasks[0].resources.cpu = Cpu(3000));
    assert_eq!(bench.settle(), "");
    assert_eq!(bench.ready("j").message, "1 of 1 cannot be replaced yet: 1 node lacks CPU (need 3, most free 1)");
    bench.edit(|group| group.tasks[0].resources.cpu = Cpu(2000));
    assert_eq!(bench.settle(), "stop#0");
    assert_eq!(bench.report(0, Phase::Stopped, None), "0@n0");
}

#[test]
fn an_exclusive_group_does_not_overlap_itself_under_a_new_name() {
    for (is_exclusive, live_meanwhile) in [(true, 0), (false, 1)] {
        let mut bench = Bench::new(&[8, 8], 1).with(|group| group.exclusive = Some(is_exclusive)).running();
        bench.edit(|group| group.name = "renamed".into());
        bench.settle();
        let renamed = |bench: &Bench| bench.allocations.iter().filter(|one| one.spec.group == "renamed").count();
        assert_eq!(renamed(&bench), live_meanwhile);
        bench.report(0, Phase::Stopped, None);
        assert_eq!(renamed(&bench), 1);
    }
}

#[test]
fn no_instance_stops_first_if_too_few_would_be_left() {
    for (nodes, min_available, fewest, commands) in
        [(1, 0, 0, "v2"), (1, 1, 1, "v1"), (3, 1, 1, "v2 v2 v2"), (3, 2, 2, "v2 v2 v2"), (3, 3, 3, "v1 v1 v1")]
    {
        let policy = UpdatePolicy { min_available, max_parallel: 3, ..UpdatePolicy::default() };
        let bench = Bench::new(&vec![8; nodes], 1).of_type(JobType::System);
        let mut bench = bench.with(|group| group.update = policy).running();
        bench.release("v2");
        assert_eq!((bench.run(), &*bench.commands()), (fewest, commands), "{nodes} nodes, {min_available}");
        assert_eq!(bench.ready("j").message.contains("update.minAvailable"), commands.contains("v1"));
    }
}

#[test]
fn a_job_on_every_node_leaves_its_nodes_only_once_enough_run_elsewhere() {
    let bench = Bench::new(&[8, 8], 1).of_type(JobType::System);
    let mut bench = bench.with(|group| group.update.min_available = 1).running();
    bench.edit(|group| group.constraints = vec![constraint("labels.role", orch_api::Operator::Equal, "api")]);
    assert_eq!((bench.run(), &*bench.commands()), (2, "v1 v1"));
    assert_eq!(bench.ready("j").message, "no node is eligible");
    bench.edit_node(2, |_| {});
    bench.label("role", &["other", "other", "api"]);
    assert!(bench.run() > 0);
    assert_eq!(bench.commands(), "v1");
}

#[test]
fn no_room_is_kept_for_the_successor_of_an_instance_whose_node_is_given_up() {
    let mut bench = Bench::new(&[1, 1], 1).with(|group| group.disconnect.replace = false).running();
    bench.change(0, |one| one.spec.eviction = Some(Eviction::Requested));
    assert_eq!(bench.settle(), "stop#0");
    bench.apply(job("other", 1));
    assert_eq!(bench.settle(), "");
    bench.edit_node(0, |node| node.spec.unschedulable = true);
    bench.change(0, |one| one.status.given_up_at = Some(Time::default()));
    assert_eq!(bench.report(0, Phase::Unknown, Some(ReplacementState::Forbidden)), "0@n1");
    assert_eq!(&*bench.allocations[1].spec.job, "other");
}

#[test]
fn a_slot_whose_move_was_called_off_still_counts_as_down_in_an_update() {
    let mut bench = Bench::new(&[2, 1], 2);
    bench.edit_node(1, |node| node.spec.unschedulable = true);
    bench.run();
    bench.edit_node(1, |node| node.spec.unschedulable = false);
    bench.change(0, |one| one.spec.eviction = Some(Eviction::Drain));
    assert_eq!(bench.settle(), "0@n1");
    bench.change(0, |one| one.spec.eviction = None);
    assert_eq!(bench.settle(), "stop#2");
    bench.edit_node(1, |node| node.spec.unschedulable = true);
    bench.release("v2");
    assert_eq!(bench.settle(), "stop#0");
}

#[test]
fn an_instance_that_cannot_be_spared_waits_for_room_beside_it() {
    let mut bench = Bench::new(&[8, 8], 2).with(|group| (group.distinct_nodes, group.update.min_available) = (true, 2));
    bench.run();
    bench.release("v2");
    assert_eq!((bench.run(), &*bench.commands()), (2, "v1 v1"));
    assert!(!bench.wants["j"].is_empty(), "a new node would not wake it");
    bench.edit_node(2, |_| {});
    assert_eq!((bench.run(), &*bench.commands()), (2, "v2 v2"));
}

#[test]
fn images_are_pulled_before_an_exclusive_instance_stops() {
    let mut bench = Bench::new(&[4, 2], 1).with(|group| group.exclusive = Some(true)).running();
    (0..2).for_each(|index| bench.edit_node(index, |node| node.status.drivers.push("docker".into())));
    bench.edit(|group| group.tasks[0].image = "app:2".into());
    assert_eq!(bench.settle(), "amend#0");
    for (failure, steps) in [("no such image", ""), ("", "stop#0")] {
        let version = bench.allocations[0].spec.next_version.to_string();
        bench.change(0, |one| one.status.prefetch = Some(Box::new(Prefetch { version, failure: failure.into() })));
        assert_eq!(bench.settle(), steps);
        assert!(bench.ready("j").message.contains(failure));
    }
    bench.edit_node(0, |node| node.status.capacity = cores(1));
    assert_eq!(bench.report(0, Phase::Stopped, None), "0@n1", "it stays where the images are");
}

#[test]
fn canaries_wait_for_promotion_and_an_instance_that_dies_meanwhile_comes_back_on_the_good_version() {
    let mut bench = Bench::new(&[8], 3).with(|group| group.update.canaries = 1).running();
    bench.controls().promoted = bench.jobs["j"].metadata.generation;
    bench.release("v2");
    assert_eq!((bench.run(), &*bench.commands(), bench.state()), (3, "v1 v2 v1 v1", RolloutState::AwaitingPromotion));
    for position in [0, 1] {
        assert_eq!(bench.report(position, Phase::Failed, WAITING), "");
        bench.report(position, Phase::Failed, DUE);
    }
    bench.edit(|group| group.count = 4);
    bench.now = bench.now + Duration::from_secs(9999);
    bench.run();
    assert_eq!((&*bench.commands(), bench.state()), ("v2 v1 v1 v1 v1", RolloutState::AwaitingPromotion));
    bench.controls().promoted = bench.jobs["j"].metadata.generation;
    assert_eq!((bench.run(), &*bench.commands()), (4, "v2 v2 v2 v2"));
}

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
        let policy = UpdatePolicy { canaries, auto_promote: canaries > 0, auto_revert, ..UpdatePolicy::default() };
        let mut bench = Bench::new(&[size], 3).with(|group| group.update = policy).running();
        bench.release("bad");
        assert_eq!((bench.run(), &*bench.commands(), bench.state()), (fewest, commands, state));
        assert!(bench.holds(ConditionType::Stalled) && bench.ready("j").message.contains("did not become healthy"));
        bench.edit(|group| group.update.canaries = 0);
        bench.release("v3");
        assert_eq!((bench.run(), &*bench.commands(), bench.state()), (fewest, "v3 v3 v3", Complete));
        assert!(!bench.holds(ConditionType::Stalled));
    }
}

#[test]
fn a_revert_takes_back_the_instances_that_were_already_updated() {
    let mut bench = Bench::new(&[8], 3).with(|group| group.update.auto_revert = true).running();
    bench.release("v2");
    bench.settle();
    bench.turns(3, Health::Healthy);
    assert_eq!(bench.commands(), "v2 v1 v2 v1");
    bench.report(4, Phase::Failed, None);
    assert_eq!((bench.run(), &*bench.commands(), bench.state()), (3, "v1 v1 v1", RolloutState::Reverted));
    bench.controls().run += 1;
    assert_eq!((bench.run(), &*bench.commands()), (3, "v2 v2 v2"));
}

#[test]
fn the_progress_deadline_counts_neither_a_pause_nor_time_without_a_scheduler() {
    let mut bench = Bench::new(&[8], 2).running();
    bench.release("v2");
    bench.settle();
    for (paused, seconds, attentive_for, state) in [
        (true, 9999, 9999, RolloutState::Paused),
        (false, 9999, 599, RolloutState::Progressing),
        (false, 1, 600, RolloutState::Failed),
    ] {
        bench.controls().paused = paused;
        bench.settle();
        (bench.now, bench.attentive_for) =
            (bench.now + Duration::from_secs(seconds), Duration::from_secs(attentive_for));
        bench.settle();
        assert_eq!(bench.state(), state);
    }
}

#[test]
fn a_pause_holds_through_a_later_apply_and_replacements_meanwhile_run_the_good_version() {
    let mut bench = Bench::new(&[8], 2).running();
    bench.controls().paused = true;
    bench.release("v2");
    assert_eq!((&*bench.settle(), &*bench.ready("j").reason), ("", "Paused"));
    assert_eq!(bench.report(0, Phase::Failed, WAITING), "");
    bench.report(0, Phase::Failed, DUE);
    bench.run();
    assert_eq!(bench.commands(), "v1 v1");
    bench.controls().paused = false;
    assert_eq!((bench.run(), &*bench.commands()), (2, "v2 v2"));
}

#[test]
fn a_first_version_that_never_worked_is_replaced_all_at_once() {
    let mut bench = Bench::new(&[8], 3);
    bench.release("bad");
    bench.run();
    assert!(bench.holds(ConditionType::Stalled));
    bench.release("v2");
    assert_eq!(bench.settle(), "0@n0 1@n0 2@n0 stop#0 stop#1 stop#2");
}

#[test]
fn restarts_for_a_changed_secret_are_granted_one_at_a_time() {
    let mut bench = Bench::new(&[8], 2).running();
    (0..2).for_each(|position| bench.change(position, |one| one.status.restart_request = 1));
    assert_eq!(bench.settle(), "amend#0");
    bench.change(0, |one| one.status.restart_done = one.spec.restart_grant);
    assert_eq!(bench.turns(0, Health::Starting), "");
    assert_eq!(bench.turns(0, Health::Healthy), "amend#1");
}

#[test]
fn a_scheduler_that_is_killed_after_every_write_reaches_the_same_outcome() {
    let outcome = |keeps_crashing, size, canaries, exclusive, command| {
        let update =
            UpdatePolicy { canaries, auto_promote: true, auto_revert: true, max_parallel: 2, ..Default::default() };
        let mut bench =
            Bench::new(&[size, size], 5).with(|group| (group.update, group.exclusive) = (update, Some(exclusive)));
        bench.run();
        bench.keeps_crashing = keeps_crashing;
        bench.release(command);
        let rollout = (bench.run(), bench.commands(), bench.state(), bench.allocations.len());
        bench.edit_node(2, |_| {});
        bench.edit_node(0, |node| node.spec.drain = Some(Drain::default()));
        for position in 0..bench.allocations.len() {
            bench.change(position, |one| {
                one.spec.eviction = Some(Eviction::Drain).filter(|_| &*one.spec.node_name == "n0")
            });
        }
        let drain = (bench.run(), bench.commands(), bench.allocations.len());
        assert!(!bench.allocations.iter().any(|one| is_live(one) && &*one.spec.node_name == "n0"));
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
    let mut bench = Bench::new(&[8], 2).with(|group| group.update.canaries = 2).running();
    for (command, commands) in [("v2", "v1 v2 v1 v2"), ("v3", "v1 v3 v1 v3")] {
        bench.release(command);
        bench.run();
        assert_eq!((&*bench.commands(), bench.state()), (commands, RolloutState::AwaitingPromotion));
    }
    assert!(bench.allocations[..2].iter().all(is_live));
}

#[test]
fn a_failed_rollout_is_tried_again_when_its_group_is_mended_but_not_when_it_is_scaled() {
    let mut bench = Bench::new(&[8], 2).with(|group| group.update.auto_revert = true).running();
    bench.release("v2");
    bench.settle();
    bench.edit(|group| group.restart.attempts = 9);
    bench.settle();
    bench.turns(2, Health::Unhealthy);
    bench.edit(|group| group.count = 3);
    assert_eq!((bench.run(), &*bench.commands(), bench.state()), (2, "v1 v1 v1", RolloutState::Reverted));
    bench.edit(|group| group.update.healthy_deadline = Span::seconds(500));
    assert_eq!((bench.run(), &*bench.commands(), bench.state()), (3, "v2 v2 v2", RolloutState::Complete));
}

#[test]
fn an_undo_is_not_failed_by_an_instance_that_broke_before_it() {
    let mut bench = Bench::new(&[8], 2).running();
    bench.release("v2");
    bench.settle();
    bench.controls().paused = true;
    bench.turns(2, Health::Healthy);
    bench.report(1, Phase::Failed, WAITING);
    bench.controls().paused = false;
    bench.release("v1");
    bench.settle();
    bench.report(1, Phase::Failed, DUE);
    bench.run();
    assert_eq!((&*bench.commands(), bench.state()), ("v1 v1", RolloutState::Complete));
}

#[test]
fn a_drain_during_a_rollout_keeps_to_the_limits() {
    let mut bench = Bench::new(&[4], 4).running();
    bench.edit_node(1, |_| {});
    bench.edit_node(0, |node| node.spec.drain = Some(Drain::default()));
    (0..4).for_each(|position| bench.change(position, |one| one.spec.eviction = Some(Eviction::Drain)));
    bench.release("v2");
    assert_eq!(bench.settle(), "0@n1");
    assert_eq!((bench.run(), &*bench.commands()), (4, "v2 v2 v2 v2"));
}
