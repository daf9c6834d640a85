//! Random clusters and jobs, checked against a slow and plain statement of the rules.

use fastrand::Rng;

use super::harness::*;

fn some_of<T>(items: impl IntoIterator<Item = T>, mut is_taken: impl FnMut() -> bool) -> Vec<T> {
    let mut taken = Vec::new();
    for item in items {
        if is_taken() {
            taken.push(item);
        }
    }
    taken
}

fn random_node(random: &mut Rng, node: &mut Node) {
    node.status.capacity = Resources {
        cpu: cores(random.u64(1..9)).cpu,
        memory: cores(random.u64(1..9)).memory,
    };
    let labels = [
        ("zone", ["a", "b", "c"][random.usize(..3)]),
        ("rank", ["2", "9", "10"][random.usize(..3)]),
    ];
    node.metadata.labels = some_of(labels, || random.u8(..5) > 0).into_iter().collect();
    node.spec.taints = Vec::from_iter((random.u8(..6) == 0).then(|| Taint { key: "gpu".into() }));
    node.spec.unschedulable = random.u8(..10) == 0;
    let dynamic_ports = PortRange {
        first: 80,
        last: 80 + random.u16(..6),
    };
    node.status.agent = Some(AgentInfo {
        dynamic_ports,
        ..AgentInfo::default()
    });
}

fn random_job(random: &mut Rng, name: &str) -> Job {
    let mut job = job(name, random.u32(0..7));
    job.spec.priority = [10, 50, 50, 90][random.usize(..4)];
    let group = &mut job.spec.groups[0];
    let resources = &mut group.tasks[0].resources;
    resources.cpu = cores(random.u64(1..4)).cpu;
    resources.memory = cores(random.u64(1..4)).memory;
    let mut sometimes = || random.u8(..4) == 0;
    let constraints = [
        constraint("labels.zone", Operator::Equal, "a"),
        constraint("labels.rank", Operator::AtLeast, "9"),
        constraint("node.name", Operator::NotEqual, "n1"),
    ];
    group.constraints = some_of(constraints, &mut sometimes);
    group.ports = some_of([port("static", Some(81)), port("dynamic", None)], &mut sometimes);
    group.spread.extend(sometimes().then(|| Spread {
        attribute: "labels.zone".into(),
    }));
    group.affinities.extend(sometimes().then(|| Affinity {
        attribute: "labels.rank".into(),
        value: "2".into(),
        ..Default::default()
    }));
    group
        .tolerations
        .extend(sometimes().then(|| Toleration { key: "gpu".into() }));
    group
        .avoid
        .extend((sometimes() && name != "j0").then(|| JobReference { job: "j0".into() }));
    group.distinct_nodes = sometimes();
    group.exclusive = Some(sometimes());
    if sometimes() && sometimes() {
        job.spec.r#type = JobType::System;
    }
    job
}

/// Whether an instance may be on the node beside `others`.
fn may_run(harness: &Harness, job: &Job, group: &Group, node: &Node, others: &[&Allocation]) -> bool {
    let used: Resources = others.iter().map(|one| one.spec.resources).sum();
    let ports_used: Vec<_> = others
        .iter()
        .flat_map(|one| &one.spec.ports)
        .map(|assigned| assigned.port)
        .collect();
    let statics: Vec<_> = group.ports.iter().filter_map(|port| port.r#static).collect();
    let PortRange { first, last } = node.status.agent.clone().unwrap_or_default().dynamic_ports;
    let free_ports = (first..=last)
        .filter(|number| !ports_used.contains(number) && !statics.contains(number))
        .count();
    let avoids = |group: &Group, name: &str| group.avoid.iter().any(|avoided| *avoided.job == *name);
    let is_unwelcome = |other: &&Allocation| {
        ((group.distinct_nodes || job.spec.r#type.is_per_node()) && other.spec.job.0 == job.metadata.name)
            || avoids(group, &other.spec.job)
            || avoids(harness.group_of(other), &job.metadata.name)
    };
    (used + group.resources()).fits_in(node.allocatable())
        && group.constraints.iter().all(|one| {
            Matcher::new(one)
                .unwrap()
                .matches(node.attribute(&one.attribute).as_deref())
        })
        && (node.spec.taints.is_empty() || !group.tolerations.is_empty())
        && !node.spec.unschedulable
        && statics.iter().all(|number| !ports_used.contains(number))
        && free_ports >= group.ports.len() - statics.len()
        && !others.iter().any(is_unwelcome)
}

fn unfinished_on<'a>(harness: &'a Harness, node: &Node) -> Vec<&'a Allocation> {
    harness
        .allocations
        .iter()
        .filter(|one| one.spec.node_name == node.name() && !one.status.phase.is_finished())
        .collect()
}

fn check_rules(harness: &Harness, seed: u64) {
    for node in &harness.nodes {
        let here = unfinished_on(harness, node);
        for (position, one) in here.iter().enumerate() {
            let job = &harness.jobs[&one.spec.job.0];
            let group = harness.group_of(one);
            assert!(
                may_run(harness, job, group, node, &here[..position]),
                "seed {seed}: {one:?} breaks a rule"
            );
            assert_eq!(one.spec.ports.len(), group.ports.len(), "seed {seed}");
        }
        let mut used: Vec<_> = here
            .iter()
            .flat_map(|one| &one.spec.ports)
            .map(|assigned| assigned.port)
            .collect();
        used.sort();
        assert!(
            used.windows(2).all(|pair| pair[0] != pair[1]),
            "seed {seed}: a port is held twice"
        );
    }
}

fn check_nothing_fits(harness: &Harness, seed: u64) {
    for job in harness.jobs.values() {
        let group = &job.spec.groups[0];
        let live: Vec<_> = harness
            .allocations
            .iter()
            .filter(|one| one.spec.job.0 == job.metadata.name && is_live(one))
            .collect();
        let is_current = |one: &&Allocation| harness.group_of(one).runs_like(group);
        let is_short =
            job.spec.r#type.is_per_node() || live.len() < group.count as usize || !live.iter().all(is_current);
        let fits = harness
            .nodes
            .iter()
            .any(|node| may_run(harness, job, group, node, &unfinished_on(harness, node)));
        assert!(
            !(is_short && fits),
            "seed {seed}: {} waits, though it fits: {:?}",
            job.metadata.name,
            job.status
        );
    }
}

#[test]
fn random_clusters_break_no_rule_and_leave_nothing_waiting_that_fits() {
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let mut harness = Harness::new(&[], 0);
        for _ in 0..30 {
            let name = format!("j{}", random.u8(..6));
            match (random.u8(..5), harness.jobs.get(&*name).cloned()) {
                (0, _) => harness.edit_node(harness.nodes.len(), |node| random_node(random, node)),
                (_, None) => harness.apply(random_job(random, &name)),
                (choice, Some(mut job)) => {
                    let group = &mut job.spec.groups[0];
                    match choice {
                        1 => group.count = random.u32(0..7),
                        2 => group.tasks[0].args.push("newer".into()),
                        _ => {
                            for _ in 0..random.u8(..9) {
                                harness.one_agent_reports();
                            }
                        }
                    }
                    harness.apply(job);
                }
            }
            harness.settle();
            check_rules(&harness, seed);
        }
        harness.run();
        check_rules(&harness, seed);
        check_nothing_fits(&harness, seed);
        harness.keeps_crashing = true;
        let names: Vec<_> = harness.jobs.keys().cloned().collect();
        for name in names {
            // Among equal nodes, the example in a message may differ.
            assert!(
                harness.plan_once(&name).is_none_or(|steps| steps.is_empty()),
                "seed {seed}: a new scheduler finds work"
            );
        }
    }
}
