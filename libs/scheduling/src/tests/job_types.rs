//! Batch and system jobs, stopping, dependencies, and previews.

use super::harness::*;
use crate::{Capacity, GroupPreview, preview};

#[test]
fn a_batch_job_runs_within_its_parallelism_and_again_on_request() {
    let mut harness = Harness::new(&[8], 3)
        .of_type(JobType::Batch)
        .with(|group| group.parallelism = Some(2));
    assert_eq!(harness.settle(), "0@n0 1@n0");
    for (position, steps, is_complete) in [(0, "2@n0", false), (1, "", false), (2, "", true)] {
        assert_eq!(harness.report(position, Phase::Succeeded, None), steps);
        assert_eq!(harness.has_condition(ConditionType::Complete), is_complete);
    }
    for stopped in [true, false] {
        harness.edit_job(|job| job.spec.stopped = stopped);
        assert_eq!(harness.settle(), "");
    }
    harness.controls().run += 1;
    assert_eq!(harness.settle(), "stop#0 0@n0 stop#1 1@n0");
    assert!(!harness.has_condition(ConditionType::Complete));
}

#[test]
fn a_system_job_runs_on_every_eligible_node_and_is_updated_one_at_a_time() {
    let mut harness = Harness::new(&[2, 2, 2], 1).of_type(JobType::System);
    harness.edit(|group| group.constraints = vec![constraint("labels.role", Operator::NotEqual, "edge")]);
    harness.label("role", &["core", "edge"]);
    assert_eq!(harness.settle(), "0@n0 0@n2");
    harness.edit_node(3, |_| {});
    assert_eq!(harness.settle(), "0@n3");
    harness.run();
    harness.release("v2");
    assert_eq!((harness.run(), &*harness.commands()), (2, "v2 v2 v2"));
    harness.label("role", &["edge"]);
    assert_eq!(harness.settle(), "stop#3");
    harness.edit_node(2, |node| node.set_liveness(Liveness::Expired, "", Time::default()));
    assert_eq!(harness.report(4, Phase::Lost, DUE), "");
    assert!(harness.has_condition(ConditionType::Ready) && harness.jobs["j"].desired() == 1);
}

#[test]
fn a_sysbatch_job_runs_once_on_each_node_and_on_later_ones() {
    let mut harness = Harness::new(&[2], 1).of_type(JobType::Sysbatch).running();
    assert_eq!(harness.report(0, Phase::Succeeded, None), "");
    assert!(harness.has_condition(ConditionType::Complete));
    harness.edit_node(1, |_| {});
    assert_eq!(harness.settle(), "0@n1");
    assert!(!harness.has_condition(ConditionType::Complete));
}

#[test]
fn a_stopped_or_periodic_job_runs_nothing() {
    let mut harness = Harness::new(&[2], 1).running();
    harness.edit_job(|job| job.spec.stopped = true);
    assert_eq!(
        (&*harness.settle(), &*harness.ready("j").reason),
        ("stop#0", "Stopping")
    );
    assert_eq!(
        (&*harness.report(0, Phase::Stopped, None), &*harness.ready("j").reason),
        ("", "Stopped")
    );
    harness.edit_job(|job| {
        job.spec.stopped = false;
        job.spec.periodic = Some(Periodic::default());
    });
    assert_eq!((&*harness.settle(), &*harness.ready("j").reason), ("", "Scheduled"));
}

#[test]
fn a_job_waits_for_its_dependency_to_start_and_outlives_its_failure() {
    let mut harness = Harness::new(&[8], 1);
    harness.edit_job(|job| job.spec.depends_on = vec![JobReference { job: "db".into() }]);
    assert_eq!(harness.settle(), "");
    assert_eq!(
        harness.ready("j").message,
        "waiting for the job db, which does not exist"
    );
    harness.apply(job("db", 1));
    assert_eq!(harness.settle(), "0@n0");
    assert_eq!(harness.ready("j").message, "waiting for the job db, which is not ready");
    assert_eq!(harness.set_health_and_settle(0, Health::Healthy), "0@n0");
    assert_eq!(harness.report(0, Phase::Failed, WAITING), "");
    assert_eq!(harness.report(1, Phase::Failed, DUE), "stop#1 0@n0");
}

#[test]
fn a_preview_says_where_a_change_would_end() {
    let mut harness = Harness::new(&[5], 3).with(|group| group.update.canaries = 1);
    let mut low = job("low", 1);
    low.spec.priority = 1;
    harness.apply(low);
    harness.run();
    type Case = (fn(&mut Group), [u32; 5], usize);
    let cases: [Case; 5] = [
        (|_| {}, [0, 0, 0, 0, 0], 0),
        (|group| group.count = 1, [0, 2, 0, 0, 0], 0),
        (|group| group.restart.attempts = 9, [0, 0, 0, 3, 0], 0),
        (|group| group.tasks[0].args.push("new".into()), [0, 0, 3, 0, 0], 0),
        (|group| group.count = 7, [2, 0, 0, 0, 2], 1),
    ];
    for (change, counts, victims) in cases {
        let mut job = harness.jobs["j"].clone();
        job.metadata.generation += 1;
        change(&mut job.spec.groups[0]);
        let versions: Vec<_> = harness
            .versions
            .iter()
            .filter(|version| &*version.spec.job == "j")
            .collect();
        let capacity = Capacity::of(&harness.nodes, harness.jobs.values(), &harness.allocations);
        let preview = preview(
            &job,
            &versions,
            &Vec::from_iter(&harness.allocations),
            capacity,
            harness.now,
        );
        let GroupPreview {
            start,
            stop,
            restart,
            in_place,
            unplaced,
            ref why,
        } = preview.groups["g"];
        assert_eq!(
            ([start, stop, restart, in_place, unplaced], preview.preempt.len()),
            (counts, victims)
        );
        assert_eq!(why.contains("lacks memory"), unplaced > 0);
    }
}

#[test]
fn a_system_job_is_not_ready_on_a_version_that_no_node_can_take() {
    let mut harness = Harness::new(&[2, 2], 1).of_type(JobType::System).running();
    harness.edit(|group| group.tasks[0].image = "app:2".into());
    assert_eq!((&*harness.settle(), &*harness.ready("j").reason), ("", "Blocked"));
    assert!(!harness.has_condition(ConditionType::Ready));
}

#[test]
fn a_system_job_s_update_waits_for_a_node_that_may_be_back_in_a_moment() {
    type Case = (&'static str, fn(&mut Node), &'static str);
    let cases: [Case; 4] = [
        (
            "held",
            |node| node.set_liveness(Liveness::Held, "", Time::default()),
            "",
        ),
        ("returning", |node| node.status.awaiting_report = true, ""),
        ("its agent restarts", |node| node.status.agent_stopped = true, ""),
        (
            "given up",
            |node| node.set_liveness(Liveness::Expired, "", Time::default()),
            "stop#1",
        ),
    ];
    for (case, change, steps) in cases {
        let mut harness = Harness::new(&[8, 8], 1).of_type(JobType::System).running();
        harness.release("v2");
        assert_eq!(harness.settle(), "stop#0");
        harness.edit_node(0, change);
        assert_eq!(harness.report(0, Phase::Stopped, None), steps, "{case}");
        let has_deadline = harness.jobs["j"].status.groups[0]
            .rollout
            .as_ref()
            .unwrap()
            .progress_at
            .is_some();
        assert_eq!(has_deadline, !steps.is_empty(), "{case}");
    }
}

#[test]
fn a_system_job_does_not_wait_for_what_has_failed_on_a_closed_node() {
    let mut harness = Harness::new(&[8, 8], 1).of_type(JobType::System).running();
    harness.edit_node(0, |node| node.spec.unschedulable = true);
    harness.crashes(0, 3);
    harness.report(0, Phase::Failed, DUE);
    assert!(harness.has_condition(ConditionType::Ready));
}

#[test]
fn evictions_of_a_system_job_keep_their_pace_while_the_agents_restart() {
    let mut harness = Harness::new(&[8, 8], 1).of_type(JobType::System).running();
    for index in 0..2 {
        harness.change(index, |one| one.spec.eviction = Some(Eviction::Requested));
    }
    for (are_stopped, steps) in [(true, ""), (false, "stop#0")] {
        for index in 0..2 {
            harness.edit_node(index, |node| node.status.agent_stopped = are_stopped);
        }
        assert_eq!(harness.settle(), steps);
    }
}
