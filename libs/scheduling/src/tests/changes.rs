//! Changes that restart nothing, and what a rollout waits for.

use std::time::Duration;

use super::harness::*;

fn checked(group: &mut Group, name: &str) {
    group.checks = vec![Check {
        name: name.into(),
        ..Check::default()
    }];
}

impl Harness {
    fn reading() -> Self {
        Harness::new(&[8], 3).with_secret()
    }

    fn with_secret(self) -> Self {
        let source = EnvSource {
            secret: "db".into(),
            ..EnvSource::default()
        };
        let mut harness = self.with(|group| group.tasks[0].env_from = vec![source]);
        harness.inputs = vec![Input {
            name: "secret/db".into(),
            revision: "1".into(),
        }];
        harness.running()
    }

    /// Each live instance sees it, and asks for a turn if it does not have those values.
    fn change_secret(&mut self, revision: &str, wants_turn: bool) -> String {
        self.inputs[0].revision = revision.into();
        for position in 0..self.allocations.len() {
            let inputs = self.inputs.clone();
            self.change(position, |one| {
                if is_live(one) {
                    one.status.inputs = inputs;
                    one.status.restart_request = one.status.restart_done + u32::from(wants_turn);
                }
            });
        }
        self.settle()
    }
}

#[test]
fn an_edited_check_is_tried_on_a_canary_in_place_and_goes_on_in_turns() {
    let mut harness = Harness::new(&[8], 4)
        .with(|group| {
            group.update.canaries = 1;
            group.update.max_parallel = 2;
        })
        .running();
    harness.edit(|group| checked(group, "sound"));
    assert_eq!(harness.settle(), "amend#0");
    assert_eq!(
        (&*harness.set_health_and_settle(0, Health::Healthy), harness.state()),
        ("", RolloutState::AwaitingPromotion)
    );
    harness.controls().promoted = 3;
    assert_eq!(harness.settle(), "amend#1 amend#2");
    assert_eq!(
        (harness.run(), harness.allocations.len(), harness.state()),
        (2, 4, RolloutState::Complete)
    );
}

#[test]
fn a_bad_check_reaches_one_instance_and_is_reverted_or_mended_in_place() {
    for (auto_revert, state, healthy) in [(true, RolloutState::Reverted, 3), (false, RolloutState::Failed, 2)] {
        let mut harness = Harness::new(&[8], 3)
            .with(|group| group.update.auto_revert = auto_revert)
            .running();
        harness.edit(|group| checked(group, "bad"));
        assert_eq!(
            (harness.run(), harness.state(), harness.good_version()),
            (2, state, Some(2))
        );
        assert_eq!(harness.jobs["j"].status.groups[0].healthy, healthy);
        harness.edit(|group| checked(group, "sound"));
        assert_eq!(
            (harness.run(), harness.state(), harness.allocations.len()),
            (2, RolloutState::Complete, 3)
        );
    }
}

#[test]
fn a_bad_input_halts_though_its_instance_is_given_up_and_mending_it_revives_that() {
    let mut harness = Harness::reading();
    assert_eq!(harness.change_secret("2", true), "amend#0");
    assert_eq!(harness.report(0, Phase::Failed, Some(ReplacementState::Exhausted)), "");
    assert!(harness.has_condition(ConditionType::Stalled));
    assert_eq!(harness.change_secret("3", false), "stop#0 0@n0");
    assert_eq!(harness.allocations[3].spec.attempt, 0);
    assert_eq!((harness.run(), harness.has_condition(ConditionType::Ready)), (2, true));
}

#[test]
fn a_bad_input_reaches_one_instance_of_a_system_job_on_cordoned_nodes() {
    let mut harness = Harness::new(&[8, 8, 8], 1).of_type(JobType::System).with_secret();
    for index in 0..3 {
        harness.edit_node(index, |node| node.spec.unschedulable = true);
    }
    assert_eq!(harness.change_secret("2", true), "amend#0");
    assert_eq!(harness.set_health_and_settle(0, Health::Starting), "");
    assert_eq!(
        (
            &*harness.set_health_and_settle(0, Health::Unhealthy),
            harness.has_condition(ConditionType::Stalled)
        ),
        ("", true)
    );
}

#[test]
fn a_sick_instance_on_a_cordoned_node_does_not_keep_the_mended_version_from_the_others() {
    let mut harness = Harness::new(&[8, 8], 1).of_type(JobType::System).running();
    harness.release("bad");
    assert_eq!(
        (harness.run(), harness.state(), &*harness.commands()),
        (1, RolloutState::Failed, "v1 bad")
    );
    harness.edit_node(0, |node| node.spec.unschedulable = true);
    harness.release("v3");
    harness.run();
    assert_eq!(
        (harness.state(), &*harness.commands()),
        (RolloutState::Complete, "bad v3")
    );
}

#[test]
fn the_sick_successor_of_a_moving_instance_gives_way_to_a_new_version_once_that_may_start() {
    let mut harness = Harness::new(&[8, 8], 1).running();
    harness.now = harness.now + Duration::from_secs(3600);
    harness.change(0, |one| one.spec.eviction = Some(Eviction::Drain));
    assert_eq!(
        (
            &*harness.settle(),
            &*harness.set_health_and_settle(1, Health::Unhealthy)
        ),
        ("0@n1", "")
    );
    harness.controls().paused = true;
    harness.release("v2");
    assert_eq!(harness.settle(), "");
    harness.controls().paused = false;
    assert_eq!(
        (harness.run(), harness.state(), &*harness.commands()),
        (1, RolloutState::Complete, "v2")
    );
}

#[test]
fn a_job_is_not_ready_and_gives_no_turn_until_the_node_has_seen_the_latest_input() {
    let mut harness = Harness::reading();
    harness.controls().paused = true;
    assert_eq!(harness.change_secret("2", true), "");
    harness.controls().paused = false;
    harness.inputs[0].revision = "3".into();
    assert_eq!(
        (&*harness.settle(), harness.has_condition(ConditionType::Ready)),
        ("", false)
    );
    assert_eq!(
        (
            &*harness.change_secret("3", false),
            harness.has_condition(ConditionType::Ready)
        ),
        ("", true)
    );
}

#[test]
fn a_changed_input_brings_a_reverted_version_back_only_if_it_came_with_it() {
    for (came_with_it, steps) in [(false, "amend#0"), (true, "0@n0")] {
        let mut harness = Harness::reading()
            .with(|group| group.update.auto_revert = true)
            .running();
        harness.release("bad");
        if came_with_it {
            assert_eq!(
                harness.change_secret("2", true),
                "0@n0",
                "the old version is not given it"
            );
        }
        assert_eq!((harness.run(), harness.state()), (3, RolloutState::Reverted));
        let at_once = harness.change_secret("3", true);
        harness.now = harness.now + Duration::from_secs(1);
        assert_eq!(
            [at_once, harness.settle()],
            if came_with_it { ["", steps] } else { [steps, ""] }
        );
    }
}

#[test]
fn a_version_that_fails_again_on_a_changed_input_does_not_keep_that_from_the_good_one() {
    let mut harness = Harness::reading();
    harness.release("bad");
    assert_eq!((harness.run(), harness.state()), (3, RolloutState::Failed));
    assert_eq!(harness.change_secret("2", true), "");
    harness.now = harness.now + Duration::from_secs(1);
    assert_eq!(harness.settle(), "0@n0");
    assert_eq!(harness.set_health_and_settle(4, Health::Unhealthy), "stop#4 amend#0");
}

#[test]
fn an_outgoing_version_need_not_work_with_the_inputs_that_come_with_the_next() {
    let mut harness = Harness::reading();
    harness.release("v2");
    harness.change(1, |one| one.status.input_failure = "a key is gone".into());
    harness.change_secret("2", false);
    assert!(!harness.has_condition(ConditionType::Stalled));
    assert_eq!((harness.run(), harness.has_condition(ConditionType::Ready)), (3, true));
}

#[test]
fn a_failed_dependency_holds_up_changed_inputs_but_not_the_start_of_the_good_version() {
    let mut harness = Harness::reading();
    let mut schema = job("schema", 1);
    schema.spec.r#type = JobType::Batch;
    harness.apply(schema);
    harness.settle();
    harness.report(3, Phase::Failed, Some(ReplacementState::Exhausted));
    harness.edit_job(|job| job.spec.depends_on = vec![JobReference { job: "schema".into() }]);
    assert_eq!(
        (
            &*harness.change_secret("2", true),
            harness.has_condition(ConditionType::Stalled)
        ),
        ("", true)
    );
    for stopped in [true, false] {
        harness.edit_job(|job| job.spec.stopped = stopped);
        harness.run();
    }
    assert_eq!(harness.commands(), "v1 v1 v1");
}

#[test]
fn tasks_that_come_back_resolve_their_tags_anew_unless_it_is_an_undo() {
    for is_undo in [false, true] {
        let mut harness = Harness::new(&[8], 1).running();
        harness.change(0, |one| one.status.images = vec!["shop:1@a".into()]);
        harness.settle();
        harness.release("v2");
        harness.run();
        harness.release("v1");
        let undo = is_undo.then_some((Job::UNDO_ANNOTATION, "3"));
        harness.jobs.get_mut("j").unwrap().metadata.annotations = undo.into_iter().collect();
        harness.settle();
        assert_eq!(harness.allocations[2].spec.images.len(), usize::from(is_undo));
    }
}

#[test]
fn a_dependency_holds_up_a_new_version_but_no_replacement_and_no_way_back() {
    let mut harness = Harness::new(&[8], 2);
    let mut schema = job("schema", 1);
    schema.spec.r#type = JobType::Batch;
    harness.apply(schema);
    harness.edit_job(|job| job.spec.depends_on = vec![JobReference { job: "schema".into() }]);
    harness.settle();
    harness.report(0, Phase::Succeeded, None);
    harness.run();
    harness.jobs.get_mut("schema").unwrap().status.controls.run += 1;
    harness.release("v2");
    harness.now = harness.now + Duration::from_secs(3600);
    assert_eq!(
        (harness.run(), &*harness.commands(), &*harness.ready("j").reason),
        (2, "v1 v1", "Dependency")
    );
    harness.now = harness.now + Duration::from_secs(3600);
    harness.report(1, Phase::Failed, DUE);
    assert_eq!(
        (harness.run(), &*harness.commands(), harness.state()),
        (1, "v1 v1", RolloutState::Progressing)
    );
    harness.release("v1");
    assert_eq!((harness.run(), harness.has_condition(ConditionType::Ready)), (2, true));
}

#[test]
fn the_first_node_to_resolve_a_tag_speaks_for_all() {
    let mut harness = Harness::new(&[8], 3);
    harness.settle();
    for (position, digest, steps) in [(0, "a", "amend#1 amend#2"), (1, "b", "1@n0")] {
        harness.change(position, |one| one.status.images = vec![format!("shop:1@{digest}")]);
        harness.set_health(2 * position, Health::Healthy);
        assert_eq!(harness.set_health_and_settle(position, Health::Healthy), steps);
    }
    harness.run();
    harness.edit(|group| group.count = 4);
    harness.run();
    assert!(
        harness.allocations[2..]
            .iter()
            .all(|one| one.spec.images == ["shop:1@a"])
    );
    harness.controls().run += 1;
    harness.settle();
    assert!(harness.allocations[5].spec.images.is_empty());
}

#[test]
fn a_resolved_tag_is_stored_before_any_instance_is_given_it() {
    let mut harness = Harness::new(&[8], 3);
    harness.settle();
    harness.change(1, |one| one.status.images = vec!["shop:1@b".into()]);
    harness.plan_once("j");
    harness.change(0, |one| one.status.images = vec!["shop:1@a".into()]);
    harness.settle();
    assert_eq!(harness.jobs["j"].status.groups[0].images[0].references, ["shop:1@b"]);
}
