//! What has finished stays finished.

use super::bench::*;

fn finished(r#type: JobType, nodes: &[u64], count: u32) -> Bench {
    let mut bench = Bench::new(nodes, count).of_type(r#type);
    bench.settle();
    (0..bench.allocations.len()).for_each(|position| drop(bench.report(position, Phase::Succeeded, None)));
    assert!(bench.holds(ConditionType::Complete));
    bench
}

#[test]
fn only_a_run_or_other_tasks_repeat_it() {
    let mut bench = finished(JobType::Batch, &[8], 2);
    for count in [0, 2] {
        bench.edit(|group| group.count = count);
        bench.settle();
    }
    assert_eq!((bench.allocations.len(), bench.jobs["j"].status.succeeded), (2, 2));
    for command in ["v2", "v1"] {
        bench.release(command);
    }
    assert_eq!(bench.settle(), "0@n0 1@n0");
}

#[test]
fn work_whose_node_falls_silent_during_its_poststop_task_is_done() {
    let mut bench = Bench::new(&[8, 8], 1).of_type(JobType::Batch).running();
    let ended = TaskStatus { state: TaskState::Ended, exit_code: Some(0), ..TaskStatus::default() };
    bench.change(0, |one| one.status.tasks = vec![ended]);
    assert_eq!((&*bench.report(0, Phase::Lost, DUE), bench.holds(ConditionType::Complete)), ("", true));
}

#[test]
fn a_node_that_loses_its_label_and_gets_it_back_runs_nothing_again() {
    let mut bench = finished(JobType::Sysbatch, &[8, 8], 1);
    bench.label("role", &["db", "db"]);
    bench.edit(|group| group.constraints = vec![constraint("labels.role", Operator::Equal, "db")]);
    for roles in [["db", "web"], ["web", "web"], ["db", "db"]] {
        bench.label("role", &roles);
        bench.settle();
        assert_eq!((bench.allocations.len(), bench.jobs["j"].status.succeeded), (2, 2), "{roles:?}");
        assert!(bench.holds(ConditionType::Complete));
    }
}

#[test]
fn a_later_node_gets_a_job_for_every_node_but_not_a_launch_that_has_ended() {
    for (is_launch, steps) in [(false, "0@n1"), (true, "")] {
        let mut bench = finished(JobType::Sysbatch, &[8], 1);
        let labels = is_launch.then_some((Periodic::LAUNCH_LABEL, "nightly"));
        bench.jobs.get_mut("j").unwrap().metadata.labels = labels.into_iter().collect();
        bench.edit_node(1, |_| {});
        assert_eq!(bench.settle(), steps);
    }
}
