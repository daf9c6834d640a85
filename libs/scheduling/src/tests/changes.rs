//! Changes that restart nothing, versions that go bad late, and what a rollout waits for.

use std::time::Duration;

use super::bench::*;

fn checked(group: &mut Group, name: &str) {
    group.checks = vec![Check { name: name.into(), ..Check::default() }];
}

impl Bench {
    fn reading() -> Self {
        Bench::new(&[8], 3).with_secret()
    }

    fn with_secret(self) -> Self {
        let source = EnvSource { secret: "db".into(), ..EnvSource::default() };
        let mut bench = self.with(|group| group.tasks[0].env_from = vec![source]);
        bench.inputs = vec![Input { name: "secret/db".into(), revision: "1".into() }];
        bench.running()
    }

    /// Each live instance sees it, and asks for a turn if it does not have those values.
    fn change_secret(&mut self, revision: &str, asks: bool) -> String {
        self.inputs[0].revision = revision.into();
        for position in 0..self.allocations.len() {
            let inputs = self.inputs.clone();
            self.change(position, |one| {
                if is_live(one) {
                    (one.status.inputs, one.status.restart_request) =
                        (inputs, one.status.restart_done + u32::from(asks));
                }
            });
        }
        self.settle()
    }

    fn crashes(&mut self, position: usize, count: u32) -> String {
        let crashes = Crashes { task: "main".into(), count, cause: "exited".into(), ..Crashes::default() };
        self.change(position, |one| one.status.crashes = Some(crashes.into()));
        self.turns(position, if count > 1 { Health::Unhealthy } else { Health::Healthy })
    }

    fn good_version(&self) -> Option<u64> {
        self.jobs["j"].status.groups[0].good_version
    }
}

#[test]
fn an_edited_check_is_tried_on_a_canary_in_place_and_goes_on_in_turns() {
    let mut bench =
        Bench::new(&[8], 4).with(|group| (group.update.canaries, group.update.max_parallel) = (1, 2)).running();
    bench.edit(|group| checked(group, "sound"));
    assert_eq!(bench.settle(), "amend#0");
    assert_eq!((&*bench.turns(0, Health::Healthy), bench.state()), ("", RolloutState::AwaitingPromotion));
    bench.controls().promoted = 3;
    assert_eq!(bench.settle(), "amend#1 amend#2");
    assert_eq!((bench.run(), bench.allocations.len(), bench.state()), (2, 4, RolloutState::Complete));
}

#[test]
fn a_bad_check_reaches_one_instance_and_is_reverted_or_mended_in_place() {
    for (auto_revert, state, healthy) in [(true, RolloutState::Reverted, 3), (false, RolloutState::Failed, 2)] {
        let mut bench = Bench::new(&[8], 3).with(|group| group.update.auto_revert = auto_revert).running();
        bench.edit(|group| checked(group, "bad"));
        assert_eq!((bench.run(), bench.state(), bench.good_version()), (2, state, Some(2)));
        assert_eq!(bench.jobs["j"].status.groups[0].healthy, healthy);
        bench.edit(|group| checked(group, "sound"));
        assert_eq!((bench.run(), bench.state(), bench.allocations.len()), (2, RolloutState::Complete, 3));
    }
}

#[test]
fn a_bad_input_halts_though_its_instance_is_given_up_and_mending_it_revives_that() {
    let mut bench = Bench::reading();
    assert_eq!(bench.change_secret("2", true), "amend#0");
    assert_eq!(bench.report(0, Phase::Failed, Some(ReplacementState::Exhausted)), "");
    assert!(bench.holds(ConditionType::Stalled));
    assert_eq!(bench.change_secret("3", false), "stop#0 0@n0");
    assert_eq!(bench.allocations[3].spec.attempt, 0);
    assert_eq!((bench.run(), bench.holds(ConditionType::Ready)), (2, true));
}

#[test]
fn a_bad_input_reaches_one_instance_of_a_system_job_on_cordoned_nodes() {
    let mut bench = Bench::new(&[8, 8, 8], 1).of_type(JobType::System).with_secret();
    (0..3).for_each(|index| bench.edit_node(index, |node| node.spec.unschedulable = true));
    assert_eq!(bench.change_secret("2", true), "amend#0");
    assert_eq!(bench.turns(0, Health::Starting), "");
    assert_eq!((&*bench.turns(0, Health::Unhealthy), bench.holds(ConditionType::Stalled)), ("", true));
}

#[test]
fn a_sick_instance_on_a_cordoned_node_does_not_keep_the_mended_version_from_the_others() {
    let mut bench = Bench::new(&[8, 8], 1).of_type(JobType::System).running();
    bench.release("bad");
    assert_eq!((bench.run(), bench.state(), &*bench.commands()), (1, RolloutState::Failed, "v1 bad"));
    bench.edit_node(0, |node| node.spec.unschedulable = true);
    bench.release("v3");
    bench.run();
    assert_eq!((bench.state(), &*bench.commands()), (RolloutState::Complete, "bad v3"));
}

#[test]
fn the_sick_successor_of_a_moving_instance_gives_way_to_a_new_version_once_that_may_start() {
    let mut bench = Bench::new(&[8, 8], 1).running();
    bench.now = bench.now + Duration::from_secs(3600);
    bench.change(0, |one| one.spec.eviction = Some(Eviction::Drain));
    assert_eq!((&*bench.settle(), &*bench.turns(1, Health::Unhealthy)), ("0@n1", ""));
    bench.controls().paused = true;
    bench.release("v2");
    assert_eq!(bench.settle(), "");
    bench.controls().paused = false;
    assert_eq!((bench.run(), bench.state(), &*bench.commands()), (1, RolloutState::Complete, "v2"));
}

#[test]
fn a_job_is_not_ready_and_gives_no_turn_until_the_node_has_seen_the_latest_input() {
    let mut bench = Bench::reading();
    bench.controls().paused = true;
    assert_eq!(bench.change_secret("2", true), "");
    (bench.controls().paused, bench.inputs[0].revision) = (false, "3".into());
    assert_eq!((&*bench.settle(), bench.holds(ConditionType::Ready)), ("", false));
    assert_eq!((&*bench.change_secret("3", false), bench.holds(ConditionType::Ready)), ("", true));
}

#[test]
fn a_changed_input_brings_a_reverted_version_back_only_if_it_came_with_it() {
    for (came_with_it, steps) in [(false, "amend#0"), (true, "0@n0")] {
        let mut bench = Bench::reading().with(|group| group.update.auto_revert = true).running();
        bench.release("bad");
        if came_with_it {
            assert_eq!(bench.change_secret("2", true), "0@n0", "the old version is not given it");
        }
        assert_eq!((bench.run(), bench.state()), (3, RolloutState::Reverted));
        let at_once = bench.change_secret("3", true);
        bench.now = bench.now + Duration::from_secs(1);
        assert_eq!([at_once, bench.settle()], if came_with_it { ["", steps] } else { [steps, ""] });
    }
}

#[test]
fn a_version_that_fails_again_on_a_changed_input_does_not_keep_that_from_the_good_one() {
    let mut bench = Bench::reading();
    bench.release("bad");
    assert_eq!((bench.run(), bench.state()), (3, RolloutState::Failed));
    assert_eq!(bench.change_secret("2", true), "");
    bench.now = bench.now + Duration::from_secs(1);
    assert_eq!(bench.settle(), "0@n0");
    assert_eq!(bench.turns(4, Health::Unhealthy), "stop#4 amend#0");
}

#[test]
fn an_outgoing_version_need_not_work_with_the_inputs_that_come_with_the_next() {
    let mut bench = Bench::reading();
    bench.release("v2");
    bench.change(1, |one| one.status.input_failure = "a key is gone".into());
    bench.change_secret("2", false);
    assert!(!bench.holds(ConditionType::Stalled));
    assert_eq!((bench.run(), bench.holds(ConditionType::Ready)), (3, true));
}

#[test]
fn a_failed_dependency_holds_up_changed_inputs_but_not_the_start_of_the_good_version() {
    let mut bench = Bench::reading();
    let mut schema = job("schema", 1);
    schema.spec.r#type = JobType::Batch;
    bench.apply(schema);
    bench.settle();
    bench.report(3, Phase::Failed, Some(ReplacementState::Exhausted));
    bench.edit_job(|job| job.spec.depends_on = vec![JobReference { job: "schema".into() }]);
    assert_eq!((&*bench.change_secret("2", true), bench.holds(ConditionType::Stalled)), ("", true));
    for stopped in [true, false] {
        bench.edit_job(|job| job.spec.stopped = stopped);
        bench.run();
    }
    assert_eq!(bench.commands(), "v1 v1 v1");
}

#[test]
fn tasks_that_come_back_resolve_their_tags_anew_unless_it_is_an_undo() {
    for is_undo in [false, true] {
        let mut bench = Bench::new(&[8], 1).running();
        bench.change(0, |one| one.status.images = vec!["shop:1@a".into()]);
        bench.settle();
        bench.release("v2");
        bench.run();
        bench.release("v1");
        let undo = is_undo.then_some((Job::UNDO_ANNOTATION, "3"));
        bench.jobs.get_mut("j").unwrap().metadata.annotations = undo.into_iter().collect();
        bench.settle();
        assert_eq!(bench.allocations[2].spec.images.len(), usize::from(is_undo));
    }
}

#[test]
fn a_version_that_soon_keeps_crashing_was_not_good() {
    for (case, seconds, count, state, commands) in [
        ("one crash", 5, 1, RolloutState::Complete, "v2 v2"),
        ("a loop", 59, 2, RolloutState::Reverted, "v1 v1"),
        ("a loop after its probation", 60, 2, RolloutState::Complete, "v2 v2"),
    ] {
        let mut bench = Bench::new(&[8], 2).with(|group| group.update.auto_revert = true).running();
        bench.release("v2");
        bench.run();
        bench.now = bench.now + Duration::from_secs(seconds);
        bench.crashes(2, count);
        bench.run();
        assert_eq!((bench.state(), &*bench.commands()), (state, commands), "{case}");
        assert_eq!(bench.ready("j").reason == Crashes::LOOP, seconds == 60, "{case}");
    }
}

#[test]
fn a_version_that_is_replaced_counts_as_good_if_it_was_healthy() {
    for (has_crashed, good_version) in [(false, 2), (true, 1)] {
        let mut bench = Bench::new(&[8], 1).running();
        bench.release("v2");
        bench.run();
        if has_crashed {
            bench.crashes(1, 1);
        }
        bench.release("bad");
        bench.run();
        assert_eq!(bench.good_version(), Some(good_version));
    }
}

#[test]
fn a_job_that_ran_nothing_starts_with_its_new_version_and_can_still_go_back() {
    let rests: [fn(&mut Job, bool); 2] =
        [|job, rests| job.spec.stopped = rests, |job, rests| job.spec.groups[0].count = if rests { 0 } else { 2 }];
    for rest in rests {
        let mut bench =
            Bench::new(&[8], 2).with(|it| (it.update.auto_revert, it.update.canaries) = (true, 1)).running();
        bench.edit_job(|job| rest(job, true));
        bench.run();
        bench.release("bad");
        bench.edit_job(|job| rest(job, false));
        bench.settle();
        assert_eq!(bench.commands(), "bad bad");
        bench.run();
        assert_eq!((&*bench.commands(), bench.state()), ("v1 v1", RolloutState::Reverted));
    }
}

#[test]
fn scaling_down_stops_the_sick_and_the_next_update_closes_the_gap() {
    for (is_exclusive, kept) in [(false, [1, 2]), (true, [0, 1])] {
        let mut bench = Bench::new(&[8], 3).with(|group| group.exclusive = Some(is_exclusive)).running();
        let indexes =
            |bench: &Bench| Vec::from_iter(bench.allocations.iter().filter(|it| is_live(it)).map(|it| it.spec.index));
        bench.now = bench.now + Duration::from_secs(3600);
        bench.turns(0, Health::Unhealthy);
        bench.edit(|group| group.count = 2);
        bench.run();
        assert_eq!((indexes(&bench), bench.holds(ConditionType::Ready)), (kept.into(), !is_exclusive));
        bench.release("v2");
        assert_eq!((bench.run(), indexes(&bench)), (if is_exclusive { 1 } else { 2 }, vec![0, 1]));
    }
}

#[test]
fn canaries_run_beside_the_instances_that_stand_in_for_the_sick() {
    for (sick, canaries) in [(&[0][..], 1), (&[0], 2), (&[1], 1), (&[1], 2), (&[0, 1], 1), (&[0, 1], 2)] {
        let mut bench = Bench::new(&[8], 4).with(|group| group.update.canaries = canaries).running();
        bench.now = bench.now + Duration::from_secs(3600);
        for position in sick {
            bench.turns(*position, Health::Unhealthy);
        }
        bench.edit(|group| group.count = 2);
        bench.run();
        for (version, state) in [("bad", RolloutState::Failed), ("v2", RolloutState::AwaitingPromotion)] {
            bench.release(version);
            assert_eq!((bench.run(), bench.state()), (2, state), "{sick:?} {canaries}");
        }
        bench.controls().promoted = bench.jobs["j"].metadata.generation;
        assert_eq!((bench.run(), &*bench.commands()), (2, "v2 v2"), "{sick:?} {canaries}");
        assert_eq!(bench.allocations.len(), 6 + canaries as usize, "{sick:?} {canaries}");
    }
}

#[test]
fn a_dependency_holds_up_a_new_version_but_no_replacement_and_no_way_back() {
    let mut bench = Bench::new(&[8], 2);
    let mut schema = job("schema", 1);
    schema.spec.r#type = JobType::Batch;
    bench.apply(schema);
    bench.edit_job(|job| job.spec.depends_on = vec![JobReference { job: "schema".into() }]);
    bench.settle();
    bench.report(0, Phase::Succeeded, None);
    bench.run();
    bench.jobs.get_mut("schema").unwrap().status.controls.run += 1;
    bench.release("v2");
    bench.now = bench.now + Duration::from_secs(3600);
    assert_eq!((bench.run(), &*bench.commands(), &*bench.ready("j").reason), (2, "v1 v1", "Dependency"));
    bench.now = bench.now + Duration::from_secs(3600);
    bench.report(1, Phase::Failed, DUE);
    assert_eq!((bench.run(), &*bench.commands(), bench.state()), (1, "v1 v1", RolloutState::Progressing));
    bench.release("v1");
    assert_eq!((bench.run(), bench.holds(ConditionType::Ready)), (2, true));
}

#[test]
fn the_first_node_to_resolve_a_tag_speaks_for_all() {
    let mut bench = Bench::new(&[8], 3);
    bench.settle();
    for (position, digest, steps) in [(0, "a", "amend#1 amend#2"), (1, "b", "1@n0")] {
        bench.change(position, |one| one.status.images = vec![format!("shop:1@{digest}")]);
        bench.set_health(2 * position, Health::Healthy);
        assert_eq!(bench.turns(position, Health::Healthy), steps);
    }
    bench.run();
    bench.edit(|group| group.count = 4);
    bench.run();
    assert!(bench.allocations[2..].iter().all(|one| one.spec.images == ["shop:1@a"]));
    bench.controls().run += 1;
    bench.settle();
    assert!(bench.allocations[5].spec.images.is_empty());
}
