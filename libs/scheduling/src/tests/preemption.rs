//! What is stopped to make room, and what is woken when room appears.

use super::harness::*;

#[test]
fn preemption_stops_the_least_it_can_and_only_once() {
    let mut harness = Harness::new(&[3, 4], 0);
    for (name, priority, size, count, node) in [("a", 10, 1, 3, "n0"), ("b", 10, 2, 1, "n1"), ("c", 20, 2, 1, "n1")] {
        let mut low = job(name, count);
        low.spec.priority = priority;
        low.spec.groups[0].tasks[0].resources.cpu = cores(size).cpu;
        low.spec.groups[0].constraints = vec![constraint("node.name", Operator::Equal, node)];
        harness.apply(low);
    }
    harness.run();
    harness.edit_job(|job| {
        job.spec.priority = 10;
        job.spec.groups[0].count = 1;
    });
    harness.edit(|group| group.tasks[0].resources.cpu = cores(2).cpu);
    assert_eq!(harness.settle(), "", "equals do not preempt each other");
    harness.edit_job(|job| job.spec.priority = 50);
    assert_eq!(harness.settle(), "preempt#4");
    assert_eq!(
        (&*harness.allocations[4].spec.job, &*harness.ready("j").reason),
        ("b", "Preempting")
    );
    assert_eq!(harness.report(4, Phase::Stopped, None), "0@n1");
}

#[test]
fn nothing_is_preempted_for_an_instance_that_may_not_stop_yet() {
    type Change = fn(&mut Harness);
    let cases: [(&str, Change, Change); 3] = [
        (
            "its sibling is down",
            |harness| {
                harness.set_health(1, Health::Unhealthy);
                harness.edit_node(0, |node| node.spec.unschedulable = true);
                harness.change(0, |one| one.spec.eviction = Some(Eviction::Drain));
            },
            |harness| harness.set_health(1, Health::Healthy),
        ),
        (
            "it cannot be spared",
            |harness| {
                harness.edit(|group| {
                    group.tasks[0].resources.cpu = cores(2).cpu;
                    group.update.min_available = 2;
                })
            },
            |harness| harness.edit(|group| group.update.min_available = 0),
        ),
        (
            "its image is not there",
            |harness| {
                harness.edit(|group| {
                    group.tasks[0].resources.cpu = cores(2).cpu;
                    group.tasks[0].image = "a".into();
                })
            },
            |harness| {
                let version = harness.allocations[0].spec.next_version.to_string();
                harness.change(0, |one| {
                    one.status.prefetch = Some(Box::new(Prefetch {
                        version,
                        failure: "".into(),
                    }))
                });
            },
        ),
    ];
    for (case, hinder, allow) in cases {
        let mut harness = Harness::new(&[1, 1], 2)
            .with(|group| group.exclusive = Some(true))
            .running();
        harness.edit_node(2, |node| {
            node.status.capacity = cores(2);
            node.status.drivers = vec!["process".into(), "docker".into()];
        });
        let mut low = job("low", 2);
        low.spec.priority = 10;
        harness.apply(low);
        harness.run();
        hinder(&mut harness);
        assert!(!harness.settle().contains("preempt"), "{case}");
        allow(&mut harness);
        assert!(harness.settle().contains("preempt"), "{case}");
        harness.run();
        let is_successor = |one: &Allocation| &*one.spec.job == "j" && &*one.spec.node_name == "n2";
        assert!(harness.allocations.iter().any(is_successor), "{case}");
    }
}

#[test]
fn victims_do_not_refill_the_room_that_is_being_made() {
    let mut harness = Harness::new(&[2], 2).running();
    let mut high = job("high", 1);
    high.spec.priority = 90;
    high.spec.groups[0].tasks[0].resources.cpu = cores(2).cpu;
    harness.apply(high);
    assert_eq!(harness.settle().matches("preempt").count(), 2);
    assert_eq!(harness.report(0, Phase::Stopped, None), "");
    assert_eq!(harness.report(1, Phase::Stopped, None), "0@n0");
    assert_eq!(harness.jobs["high"].status.placed, 1);
}

#[test]
fn blocked_work_is_woken_only_by_room_that_it_can_use() {
    let mut harness =
        Harness::new(&[0], 1).with(|group| group.constraints = vec![constraint("labels.a", Operator::Absent, "")]);
    harness.settle();
    for (size, labels, wakes) in [(0, None, false), (8, Some(("a", "b")), false), (8, None, true)] {
        let index = harness.nodes.len();
        harness.edit_node(index, |node| {
            node.status.capacity = cores(size);
            node.metadata.labels = labels.into_iter().collect();
        });
        let freed_nodes = harness.capacity.begin_round().freed_nodes;
        assert_eq!(
            freed_nodes
                .iter()
                .any(|one| harness.blocked["j"][0].may_use(*one, &harness.capacity)),
            wakes
        );
    }
}

#[test]
fn a_job_preempts_nothing_that_it_depends_on() {
    let mut harness = Harness::new(&[2], 0);
    for (name, dependency) in [("db", None), ("api", Some("db"))] {
        let mut low = job(name, 1);
        low.spec.priority = 10;
        low.spec
            .depends_on
            .extend(dependency.map(|job| JobReference { job: job.into() }));
        harness.apply(low);
    }
    harness.run();
    harness.edit_job(|job| {
        job.spec.depends_on = vec![JobReference { job: "api".into() }];
        job.spec.groups[0].count = 1;
    });
    harness.now = harness.now + std::time::Duration::from_secs(3600);
    assert_eq!((&*harness.settle(), &*harness.ready("j").reason), ("", "Blocked"));
}
