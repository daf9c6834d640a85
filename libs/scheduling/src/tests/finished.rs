//! What has finished stays finished.

use super::harness::*;

fn finished(r#type: JobType, nodes: &[u64], count: u32) -> Harness {
    let mut harness = Harness::new(nodes, count).of_type(r#type);
    harness.settle();
    for position in 0..harness.allocations.len() {
        harness.report(position, Phase::Succeeded, None);
    }
    assert!(harness.has_condition(ConditionType::Complete));
    harness
}

#[test]
fn only_a_run_or_other_tasks_repeat_it() {
    let mut harness = finished(JobType::Batch, &[8], 2);
    for count in [0, 2] {
        harness.edit(|group| group.count = count);
        harness.settle();
    }
    assert_eq!((harness.allocations.len(), harness.jobs["j"].status.succeeded), (2, 2));
    for command in ["v2", "v1"] {
        harness.release(command);
    }
    assert_eq!(harness.settle(), "0@n0 1@n0");
}

#[test]
fn work_whose_node_falls_silent_during_its_poststop_task_is_done() {
    let mut harness = Harness::new(&[8, 8], 1).of_type(JobType::Batch).running();
    let ended = TaskStatus {
        state: TaskState::Ended,
        exit_code: Some(0),
        ..TaskStatus::default()
    };
    harness.change(0, |one| one.status.tasks = vec![ended]);
    assert_eq!(
        (
            &*harness.report(0, Phase::Lost, DUE),
            harness.has_condition(ConditionType::Complete)
        ),
        ("", true)
    );
}

#[test]
fn a_node_that_loses_its_label_and_gets_it_back_runs_nothing_again() {
    let mut harness = finished(JobType::Sysbatch, &[8, 8], 1);
    harness.label("role", &["db", "db"]);
    harness.edit(|group| group.constraints = vec![constraint("labels.role", Operator::Equal, "db")]);
    for roles in [["db", "web"], ["web", "web"], ["db", "db"]] {
        harness.label("role", &roles);
        harness.settle();
        assert_eq!(
            (harness.allocations.len(), harness.jobs["j"].status.succeeded),
            (2, 2),
            "{roles:?}"
        );
        assert!(harness.has_condition(ConditionType::Complete));
    }
}

#[test]
fn a_later_node_gets_a_job_for_every_node_but_not_a_launch_that_has_ended() {
    for (is_launch, steps) in [(false, "0@n1"), (true, "")] {
        let mut harness = finished(JobType::Sysbatch, &[8], 1);
        let labels = is_launch.then_some((Periodic::LAUNCH_LABEL, "nightly"));
        harness.jobs.get_mut("j").unwrap().metadata.labels = labels.into_iter().collect();
        harness.edit_node(1, |_| {});
        assert_eq!(harness.settle(), steps);
    }
}
