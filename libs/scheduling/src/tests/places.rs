//! The place of an instance that has failed.

use super::harness::*;

/// One node, which `j` fills, and a job `a` that waits for its room or its port. The harness plans `a` first.
fn contested(size: u64, ports: &[Port]) -> Harness {
    let mut harness = Harness::new(&[size], 1)
        .with(|group| group.ports = ports.into())
        .running();
    let mut waiting = job("a", 1);
    waiting.spec.groups[0].ports = ports.into();
    harness.apply(waiting);
    harness.running()
}

fn last_job(harness: &Harness) -> &str {
    &harness.allocations.last().unwrap().spec.job
}

#[test]
fn it_is_kept_for_the_replacement() {
    for keeps_crashing in [false, true] {
        for (size, ports) in [(1, Vec::new()), (8, vec![port("http", Some(80))])] {
            let mut harness = contested(size, &ports);
            harness.keeps_crashing = keeps_crashing;
            assert_eq!(harness.report(0, Phase::Failed, None), "");
            assert_eq!(harness.report(0, Phase::Failed, WAITING), "");
            assert!(
                harness
                    .ready("a")
                    .message
                    .ends_with("keeps its place on n0 until it is replaced")
            );
            assert_eq!(harness.report(0, Phase::Failed, DUE), "stop#0 0@n0");
            assert_eq!(last_job(&harness), "j");
            assert!(!harness.ready("a").message.contains("keeps its place"));
        }
    }
}

#[test]
fn it_is_kept_from_a_slot_of_its_own_job_that_has_never_had_room() {
    let mut harness = Harness::new(&[1], 2).running();
    assert_eq!(harness.report(0, Phase::Failed, WAITING), "");
    assert_eq!(harness.report(0, Phase::Failed, DUE), "stop#0 0@n0");
}

#[test]
fn it_is_kept_while_its_node_is_closed() {
    let mut harness = contested(1, &[]);
    harness.edit_node(0, |node| node.status.agent_stopped = true);
    assert_eq!(harness.report(0, Phase::Failed, DUE), "");
    harness.edit_node(0, |node| node.status.agent_stopped = false);
    assert_eq!(harness.settle(), "stop#0 0@n0");
}

#[test]
fn it_is_given_up_once_no_replacement_can_use_it() {
    type Change = fn(&mut Harness);
    let cases: [(&str, Change, _); 4] = [
        ("no attempts are left", |_| {}, Some(ReplacementState::Exhausted)),
        (
            "the job is stopped",
            |it| it.edit_job(|job| job.spec.stopped = true),
            WAITING,
        ),
        (
            "the node no longer suits it",
            |it| {
                it.edit_node(0, |node| node.spec.taints = vec![Taint { key: "theirs".into() }]);
                let mut other = it.jobs["a"].clone();
                other.spec.groups[0].tolerations = vec![Toleration { key: "theirs".into() }];
                it.apply(other);
            },
            DUE,
        ),
        (
            "it waits for another job",
            |it| {
                it.jobs.get_mut("j").unwrap().status.groups[0].good_version = None;
                it.edit_job(|job| {
                    job.spec.depends_on = vec![JobReference { job: "a".into() }];
                    job.spec.groups[0].tasks[0].command = vec!["v2".into()];
                });
            },
            DUE,
        ),
    ];
    for (case, change, state) in cases {
        let mut harness = contested(1, &[]);
        harness.report(0, Phase::Failed, WAITING);
        change(&mut harness);
        harness.report(0, Phase::Failed, state);
        assert_eq!(last_job(&harness), "a", "{case}");
    }
}

#[test]
fn a_higher_priority_takes_it_before_it_stops_anything_and_leaves_its_attempts() {
    let mut harness = Harness::new(&[2], 2).running();
    harness.report(1, Phase::Failed, WAITING);
    let mut urgent = job("a", 1);
    urgent.spec.priority = 90;
    harness.apply(urgent);
    assert_eq!(harness.settle(), "0@n0");
    assert_eq!(last_job(&harness), "a");
    assert!(harness.allocations.iter().all(Allocation::is_wanted));
    assert_eq!(harness.report(1, Phase::Failed, DUE), "");
    assert_eq!(harness.ready("j").reason, "Blocked");
}

#[test]
fn a_new_scheduler_does_not_count_a_place_that_was_taken() {
    let mut harness = Harness::new(&[5], 1).with(|group| group.tasks[0].resources.cpu = cores(3).cpu);
    let add = |harness: &mut Harness, name: &str, priority: u8, size: u64| {
        let mut other = job(name, 1);
        other.spec.priority = priority;
        other.spec.groups[0].tasks[0].resources.cpu = cores(size).cpu;
        harness.apply(other);
        harness.settle()
    };
    add(&mut harness, "low", 10, 1);
    harness.run();
    harness.report(0, Phase::Failed, WAITING);
    assert_eq!(add(&mut harness, "high", 90, 3), "0@n0");
    harness.keeps_crashing = true;
    assert_eq!(add(&mut harness, "middle", 20, 1), "0@n0");
}

#[test]
fn siblings_that_are_due_together_both_get_theirs() {
    let mut harness = Harness::new(&[2], 2).running();
    harness.apply(job("a", 1));
    harness.run();
    for position in 0..2 {
        harness.change(position, |one| {
            one.status.phase = Phase::Failed;
            one.status.replacement = DUE.map(|state| Replacement {
                state,
                due_at: None,
                attempt: 1,
            });
        });
    }
    assert_eq!(harness.settle(), "stop#0 0@n0 stop#1 1@n0");
}

#[test]
fn batch_work_without_data_keeps_none() {
    let mut harness = Harness::new(&[1], 2).of_type(JobType::Batch).running();
    assert_eq!(harness.report(0, Phase::Failed, WAITING), "1@n0");
}
