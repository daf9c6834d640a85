//! Random clusters and jobs, checked against a slow and plain statement of the rules.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::bench::*;
use crate::{Capacity, JobView, Round, plan};

fn random_node(random: &mut Rng, node: &mut Node) {
    node.status.capacity = Resources { cpu: cores(random.u64(1..9)).cpu, memory: cores(random.u64(1..9)).memory };
    let labels = [("zone", ["a", "b", "c"][random.usize(..3)]), ("rank", ["2", "9", "10"][random.usize(..3)])];
    node.metadata.labels = labels.into_iter().filter(|_| random.u8(..5) > 0).collect();
    node.spec.taints = Vec::from_iter((random.u8(..6) == 0).then(|| Taint { key: "gpu".into() }));
    node.spec.unschedulable = random.u8(..10) == 0;
    let dynamic_ports = PortRange { first: 80, last: 80 + random.u16(..6) };
    node.status.agent = Some(AgentInfo { dynamic_ports, ..AgentInfo::default() });
}

fn random_job(random: &mut Rng, name: &str) -> Job {
    let mut job = job(name, random.u32(0..7));
    job.spec.priority = [10, 50, 50, 90][random.usize(..4)];
    let group = &mut job.spec.groups[0];
    let resources = &mut group.tasks[0].resources;
    (resources.cpu, resources.memory) = (cores(random.u64(1..4)).cpu, cores(random.u64(1..4)).memory);
    let mut sometimes = || random.u8(..4) == 0;
    let constraints = [
        constraint("labels.zone", Operator::Equal, "a"),
        constraint("labels.rank", Operator::AtLeast, "9"),
        constraint("node.name", Operator::NotEqual, "n1"),
    ];
    group.constraints = constraints.into_iter().filter(|_| sometimes()).collect();
    group.ports = [port("static", Some(81)), port("dynamic", None)].into_iter().filter(|_| sometimes()).collect();
    group.spread.extend(sometimes().then(|| Spread { attribute: "labels.zone".into() }));
    group.affinities.extend(sometimes().then(|| Affinity {
        attribute: "labels.rank".into(),
        value: "2".into(),
        ..Default::default()
    }));
    group.tolerations.extend(sometimes().then(|| Toleration { key: "gpu".into() }));
    group.avoid.extend((sometimes() && name != "j0").then(|| JobReference { job: "j0".into() }));
    (group.distinct_nodes, group.exclusive) = (sometimes(), Some(sometimes()));
    if sometimes() && sometimes() {
        job.spec.r#type = JobType::System;
    }
    job
}

/// Whether an instance may be on the node beside `others`.
fn may_run(bench: &Bench, job: &Job, group: &Group, node: &Node, others: &[&Allocation]) -> bool {
    let used: Resources = others.iter().map(|one| one.spec.resources).sum();
    let held: Vec<_> = others.iter().flat_map(|one| &one.spec.ports).map(|held| held.port).collect();
    let statics: Vec<_> = group.ports.iter().filter_map(|port| port.r#static).collect();
    let PortRange { first, last } = node.status.agent.clone().unwrap_or_default().dynamic_ports;
    let free_ports = (first..=last).filter(|number| !held.contains(number) && !statics.contains(number)).count();
    let avoids = |group: &Group, name: &str| group.avoid.iter().any(|avoided| *avoided.job == *name);
    let is_unwelcome = |other: &&Allocation| {
        ((group.distinct_nodes || job.spec.r#type.is_per_node()) && other.spec.job.0 == job.metadata.name)
            || avoids(group, &other.spec.job)
            || avoids(bench.group_of(other), &job.metadata.name)
    };
    (used + group.resources()).fits_in(node.allocatable())
        && group
            .constraints
            .iter()
            .all(|one| Matcher::new(one).unwrap().matches(node.attribute(&one.attribute).as_deref()))
        && (node.spec.taints.is_empty() || !group.tolerations.is_empty())
        && !node.spec.unschedulable
        && statics.iter().all(|number| !held.contains(number))
        && free_ports >= group.ports.len() - statics.len()
        && !others.iter().any(is_unwelcome)
}

fn residents<'a>(bench: &'a Bench, node: &Node) -> Vec<&'a Allocation> {
    bench
        .allocations
        .iter()
        .filter(|one| one.spec.node_name == node.name() && !one.status.phase.is_finished())
        .collect()
}

fn check_rules(bench: &Bench, seed: u64) {
    for node in &bench.nodes {
        let residents = residents(bench, node);
        for (position, one) in residents.iter().enumerate() {
            let (job, group) = (&bench.jobs[&one.spec.job.0], bench.group_of(one));
            assert!(may_run(bench, job, group, node, &residents[..position]), "seed {seed}: {one:?} breaks a rule");
            assert_eq!(one.spec.ports.len(), group.ports.len(), "seed {seed}");
        }
        let mut held: Vec<_> = residents.iter().flat_map(|one| &one.spec.ports).map(|held| held.port).collect();
        held.sort();
        assert!(held.windows(2).all(|pair| pair[0] != pair[1]), "seed {seed}: a port is held twice");
    }
}

fn check_nothing_fits(bench: &Bench, seed: u64) {
    for job in bench.jobs.values() {
        let group = &job.spec.groups[0];
        let live: Vec<_> =
            bench.allocations.iter().filter(|one| one.spec.job.0 == job.metadata.name && is_live(one)).collect();
        let is_current = |one: &&Allocation| bench.group_of(one).runs_like(group);
        let is_short =
            job.spec.r#type.is_per_node() || live.len() < group.count as usize || !live.iter().all(is_current);
        let fits = bench.nodes.iter().any(|node| may_run(bench, job, group, node, &residents(bench, node)));
        assert!(!(is_short && fits), "seed {seed}: {} waits, though it fits: {:?}", job.metadata.name, job.status);
    }
}

#[test]
fn random_clusters_break_no_rule_and_leave_nothing_waiting_that_fits() {
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let mut bench = Bench::new(&[], 0);
        for _ in 0..30 {
            let name = format!("j{}", random.u8(..6));
            match (random.u8(..5), bench.jobs.get(&*name).cloned()) {
                (0, _) => bench.edit_node(bench.nodes.len(), |node| random_node(random, node)),
                (_, None) => bench.apply(random_job(random, &name)),
                (choice, Some(mut job)) => {
                    let group = &mut job.spec.groups[0];
                    match choice {
                        1 => group.count = random.u32(0..7),
                        2 => group.tasks[0].args.push("newer".into()),
                        _ => (0..random.u8(..9)).for_each(|_| _ = bench.one_agent_reports()),
                    }
                    bench.apply(job);
                }
            }
            bench.settle();
            check_rules(&bench, seed);
        }
        bench.run();
        check_rules(&bench, seed);
        check_nothing_fits(&bench, seed);
        bench.keeps_crashing = true;
        let names: Vec<_> = bench.jobs.keys().cloned().collect();
        for name in names {
            // Among equal nodes, the example in a message may differ.
            assert!(bench.pass(&name).is_none_or(|steps| steps.is_empty()), "seed {seed}: a new scheduler finds work");
        }
    }
}

/// Times 500 jobs of two, with constraints, spread and ports, on nodes of which nine in ten have no memory left.
fn time_small_jobs(nodes: usize) -> Duration {
    let node = |index: usize| {
        let mut node = node(index, 64);
        let labels =
            [("zone", format!("z{}", index % 3)), ("rank", (index % 7).to_string()), ("id", index.to_string())];
        node.metadata.labels = labels.into_iter().collect();
        if !index.is_multiple_of(10) {
            node.status.capacity = Resources { cpu: Cpu(1000 + index as u64), memory: Bytes(index as u64) };
        }
        node
    };
    let mut capacity = Capacity::of(&Vec::from_iter((0..nodes).map(node)), [], []);
    let (mut random, mut began) = (Rng::with_seed(1), Instant::now());
    for index in 0..=500 {
        let mut job = job(&format!("j{index}"), 2);
        let group = &mut job.spec.groups[0];
        group.constraints = vec![constraint("labels.rank", Operator::Greater, "1")];
        (group.spread, group.ports) = (vec![Spread { attribute: "labels.zone".into() }], vec![port("http", None)]);
        let (view, round) =
            (JobView { job: Some(&job), ..JobView::default() }, Round::new(Time::default(), Duration::ZERO, 99));
        assert_eq!(plan(&view, &mut capacity, round, &mut || Uid::from_random_bits(random.u128(..))).steps.len(), 2);
        if index == 0 {
            // The first job of its kind sorts the nodes.
            began = Instant::now();
        }
    }
    began.elapsed()
}

#[test]
#[ignore = "a measurement; run it with --nocapture"]
fn a_small_job_costs_about_the_same_on_a_large_cluster() {
    let [small, large] = [1000, 10_000].map(time_small_jobs);
    println!("1,000 placements: {small:?} on 1,000 nodes, {large:?} on 10,000");
}
