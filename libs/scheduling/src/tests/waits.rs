//! Every wait that a job's status can name comes to an end. The match has no wildcard, so a new kind of wait does not
//! compile until it has a case.

use super::harness::*;

pub(super) type Change = fn(&mut Harness);

pub(super) fn waits(harness: &Harness) -> Vec<Wait> {
    harness.jobs["j"]
        .status
        .groups
        .iter()
        .flat_map(|group| group.waits.clone())
        .collect()
}

pub(super) fn assert_it_ends(mut harness: Harness, cure: Change, case: &str) {
    cure(&mut harness);
    harness.run();
    assert_eq!(waits(&harness), [], "{case}");
    assert!(
        harness.has_condition(ConditionType::Ready) && !harness.commands().is_empty(),
        "{case}"
    );
}

/// Runs the job `other` ahead of `j`, on the same node.
pub(super) fn neighbour(harness: &mut Harness, change: impl FnOnce(&mut Job)) {
    let mut other = job("other", 1);
    other.spec.priority = 90;
    change(&mut other);
    harness.apply(other);
}

pub(super) fn end_neighbour(harness: &mut Harness) {
    let mut other = harness.jobs["other"].clone();
    other.spec.stopped = true;
    harness.apply(other);
}

#[test]
fn each_kind_of_wait_ends() {
    use WaitReason::*;
    let by_itself: Change = |_| {};
    let case = |reason| -> (Change, Change) {
        match reason {
            Failed => (
                |it| drop(it.report(0, Phase::Failed, Some(ReplacementState::Exhausted))),
                |it| it.controls().run += 1,
            ),
            RolloutFailed => (
                |it| {
                    it.release("bad");
                    it.run();
                },
                |it| it.release("v3"),
            ),
            Dependency => (
                |it| {
                    it.edit_job(|job| {
                        job.spec.depends_on = vec![JobReference { job: "other".into() }];
                        job.spec.groups[0].tasks[0].command = vec!["v2".into()];
                    })
                },
                |it| neighbour(it, |_| {}),
            ),
            Blocked => (|it| it.edit(|group| group.count = 5), |it| it.edit_node(1, |_| {})),
            Preempting => (
                |it| {
                    neighbour(it, |other| {
                        other.spec.priority = 10;
                        other.spec.groups[0].count = 3;
                    });
                    it.run();
                    it.edit(|group| group.count = 2);
                },
                by_itself,
            ),
            Disconnected => (
                |it| drop(it.report(0, Phase::Unknown, None)),
                |it| drop(it.report(0, Phase::Lost, DUE)),
            ),
            Rescheduling => (
                |it| drop(it.report(0, Phase::Failed, WAITING)),
                |it| drop(it.report(0, Phase::Failed, DUE)),
            ),
            AwaitingPromotion => (
                |it| {
                    it.edit(|group| {
                        group.update.canaries = 1;
                        group.tasks[0].command = vec!["v2".into()];
                    });
                    it.run();
                },
                |it| it.controls().promoted = it.jobs["j"].metadata.generation,
            ),
            Paused => (
                |it| {
                    it.controls().paused = true;
                    it.release("v2");
                },
                |it| it.controls().paused = false,
            ),
            Restarting => (
                |it| it.change(0, |one| one.status.ready = false),
                |it| it.set_health(0, Health::Healthy),
            ),
            Starting => (|it| it.edit(|group| group.count = 2), by_itself),
            Updating => (|it| it.release("v2"), by_itself),
            Moving => (
                |it| it.change(0, |one| one.spec.eviction = Some(Eviction::Requested)),
                by_itself,
            ),
        }
    };
    let schema = schemars::schema_for!(WaitReason).to_value();
    let names = schema["oneOf"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|one| one["enum"].as_array().cloned().unwrap_or(vec![one["const"].clone()]));
    let reasons = Vec::from_iter(names.map(|name| serde_json::from_value::<WaitReason>(name).unwrap()));
    assert!(reasons.contains(&Failed) && reasons.contains(&Moving) && reasons.contains(&Starting));
    for reason in reasons {
        let mut harness = Harness::new(&[4], 1).running();
        let (cause, cure) = case(reason);
        cause(&mut harness);
        harness.settle();
        assert!(
            waits(&harness).iter().any(|wait| wait.reason == reason),
            "{reason:?}: {:?}",
            waits(&harness)
        );
        assert_it_ends(harness, cure, &format!("{reason:?}"));
    }
}

#[test]
fn a_slot_that_is_empty_or_must_move_gets_no_version_that_waits_for_a_dependency() {
    for has_good_version in [true, false] {
        let mut harness = Harness::new(&[8, 8], 1).with(|group| group.exclusive = Some(has_good_version));
        harness.settle();
        if has_good_version {
            harness.run();
            harness.release("v2");
            assert_eq!(harness.settle(), "stop#0");
        }
        harness.edit_job(|job| job.spec.depends_on = vec![JobReference { job: "absent".into() }]);
        harness.release("v3");
        harness.change(0, |one| one.spec.eviction = Some(Eviction::Drain));
        harness.run();
        assert_eq!(harness.commands(), "v1", "{has_good_version}");
    }
}

#[test]
fn a_changed_group_of_batch_work_waits_for_a_dependency_though_another_has_begun() {
    let mut harness = Harness::new(&[8], 1).of_type(JobType::Batch);
    harness.edit_job(|job| {
        let second = Group {
            name: "second".into(),
            ..job.spec.groups[0].clone()
        };
        job.spec.groups.push(second);
    });
    harness.run();
    harness.report(0, Phase::Succeeded, None);
    harness.edit_job(|job| {
        job.spec.depends_on = vec![JobReference { job: "absent".into() }];
        job.spec.groups[0].tasks[0].command = vec!["v2".into()];
    });
    assert_eq!(harness.settle(), "");
    assert_eq!(harness.ready("j").reason, "Dependency");
}

#[test]
fn batch_work_that_waits_for_a_restart_says_so() {
    let mut harness = Harness::new(&[8], 1).of_type(JobType::Batch).running();
    harness.change(0, |one| {
        one.status.tasks[0].state = TaskState::Waiting;
        one.status.tasks[0].finished_at = Some(Time::default());
    });
    harness.settle();
    assert_eq!(harness.ready("j").reason, "Restarting");
}
