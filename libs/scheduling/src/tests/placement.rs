//! Which node is chosen, and what is said when none can be.

use super::harness::*;

#[test]
fn replicas_go_apart_and_otherwise_to_the_fullest_node() {
    assert_eq!(Harness::new(&[8, 2, 4], 5).settle(), "0@n1 1@n2 2@n0 3@n1 4@n2");
}

#[test]
fn spread_outweighs_affinity_which_outweighs_keeping_apart() {
    let likes_b = Affinity {
        attribute: "labels.zone".into(),
        value: "b".into(),
        ..Affinity::default()
    };
    let mut harness = Harness::new(&[2, 4, 8, 1], 2).with(|group| group.affinities = vec![likes_b]);
    harness.label("zone", &["a", "a", "b"]);
    assert_eq!(harness.settle(), "0@n2 1@n2");
    harness.edit(|group| {
        group.count = 6;
        group.spread = vec![Spread {
            attribute: "labels.zone".into(),
        }];
    });
    assert_eq!(harness.settle(), "amend#0 amend#1 2@n0 3@n1 4@n2 5@n0");
}

#[test]
fn an_allocation_keeps_its_room_and_its_ports_until_its_node_reports_the_end() {
    for (size, why) in [(1, "lacks memory (need 1Gi, most free 0)"), (8, "has port 80 taken")] {
        let mut harness = Harness::new(&[size], 1)
            .with(|group| group.ports = vec![port("http", Some(80))])
            .running();
        harness.edit(|group| group.count = 0);
        assert_eq!(harness.settle(), "stop#0");
        harness.edit(|group| group.count = 1);
        assert_eq!(harness.settle(), "");
        assert!(harness.ready("j").message.contains(why), "{:?}", harness.ready("j"));
        assert_eq!(harness.report(0, Phase::Stopped, None), "0@n0");
    }
}

#[test]
fn a_stray_keeps_its_ports() {
    let held = AssignedPort {
        port: 20000,
        protocols: vec![Protocol::Tcp],
        ..AssignedPort::default()
    };
    let stray = Stray {
        namespace: "default".into(),
        name: "old".into(),
        ports: vec![held],
        ..Stray::default()
    };
    for (number, why) in [
        (Some(20000), "port 20000 taken (by default/old on n0)"),
        (None, "no dynamic port left"),
    ] {
        let mut harness = Harness::new(&[8], 1).with(|group| group.ports = vec![port("http", number)]);
        harness.edit_node(0, |node| {
            node.status.agent.get_or_insert_default().dynamic_ports = PortRange {
                first: 20000,
                last: 20000,
            };
            node.status.strays = vec![stray.clone()];
        });
        assert_eq!(harness.settle(), "");
        assert!(harness.ready("j").message.contains(why), "{:?}", harness.ready("j"));
        harness.edit_node(0, |node| node.status.strays[0].ports.clear());
        assert_eq!(harness.settle(), "0@n0");
    }
}

#[test]
fn a_port_conflict_blocks_only_the_claimant_and_names_its_user() {
    let mut harness = Harness::new(&[8], 1)
        .with(|group| group.ports = vec![port("dns", Some(53))])
        .running();
    for (name, protocol) in [("tcp", Protocol::Tcp), ("udp", Protocol::Udp)] {
        let mut other = job(name, 1);
        other.spec.priority = 100;
        other.spec.groups[0].ports = vec![Port {
            protocols: vec![protocol],
            ..port("dns", Some(53))
        }];
        harness.apply(other);
    }
    assert_eq!(harness.settle(), "0@n0");
    let user = &harness.allocations[0].metadata.name;
    assert_eq!(
        harness.ready("tcp").message,
        format!("1 of 1 not placed: 1 node has port 53 taken (by default/{user} on n0)")
    );
    assert_eq!(harness.jobs["udp"].status.placed, 1);
}

#[test]
fn dynamic_ports_come_from_the_range_of_the_agent() {
    let mut harness = Harness::new(&[8], 3).with(|group| group.ports = vec![port("a", None), port("b", None)]);
    let agent = AgentInfo {
        dynamic_ports: PortRange { first: 100, last: 104 },
        ..AgentInfo::default()
    };
    harness.edit_node(0, |node| node.status.agent = Some(agent));
    assert_eq!(harness.settle(), "0@n0 1@n0");
    assert!(
        harness
            .allocations
            .iter()
            .flat_map(|one| &one.spec.ports)
            .all(|held| (100..=104).contains(&held.port))
    );
    assert_eq!(
        harness.ready("j").message,
        "1 of 3 not placed: 1 node has no dynamic port left"
    );
}

#[test]
fn a_user_is_allowed_to_one_namespace() {
    for (feature, placed) in [
        ("user:default/db", "0@n0"),
        ("user:other/db", ""),
        ("user:default/root", ""),
    ] {
        let mut harness = Harness::new(&[8], 1).with(|group| group.tasks[0].user = "db".into());
        let agent = AgentInfo {
            features: vec![feature.into()],
            ..AgentInfo::default()
        };
        harness.edit_node(0, |node| node.status.agent = Some(agent));
        assert_eq!(harness.settle(), placed, "{feature}");
    }
}

#[test]
fn a_job_that_uses_a_feature_is_placed_only_on_agents_that_have_it() {
    type Case = (fn(&mut Group), &'static str);
    let cases: [Case; 8] = [
        (
            |group| group.tasks[0].image = "app".into(),
            "lacks the docker driver (start Docker, and let the agent use its socket)",
        ),
        (
            |group| group.tasks[0].docker.privileged = true,
            "lacks an agent with --allow-privileged",
        ),
        (
            |group| group.tasks[0].user = "db".into(),
            "lacks an agent with --allow-user default/db or --allow-privileged",
        ),
        (
            |group| group.tasks[0].mounts = vec![Mount::default()],
            "lacks a root agent, for a process's mounts",
        ),
        (
            |group| {
                group.volumes = vec![GroupVolume {
                    host_volume: "v".into(),
                    ..Default::default()
                }]
            },
            "lacks the host volume v",
        ),
        (
            |group| {
                group.volumes = vec![GroupVolume {
                    host_path: "/srv/a".into(),
                    ..Default::default()
                }]
            },
            "does not allow the host path /srv/a",
        ),
        (
            |group| {
                group.ports = vec![Port {
                    host_network: "lan".into(),
                    ..port("p", None)
                }]
            },
            "lacks the host network lan",
        ),
        (
            |group| group.constraints = vec![constraint("cpu.cores", Operator::Greater, "9")],
            "fails cpu.cores > 9",
        ),
    ];
    for (change, why) in cases {
        let mut harness = Harness::new(&[9], 1).with(change);
        assert_eq!(harness.settle(), "");
        assert_eq!(harness.ready("j").message, format!("1 of 1 not placed: 1 node {why}"));
        harness.edit_node(1, |Node { status, .. }| {
            status.capacity = cores(10);
            status.drivers = vec!["process".into(), "docker".into()];
            status.agent = Some(AgentInfo {
                features: vec![AgentInfo::PRIVILEGED.into(), AgentInfo::PROCESS_MOUNTS.into()],
                host_volumes: vec!["v".into()],
                host_paths: vec!["/srv".into()],
                host_networks: vec![HostNetwork {
                    name: "lan".into(),
                    address: "10.0.0.1".into(),
                }],
                ..AgentInfo::default()
            });
        });
        assert_eq!(harness.settle(), "0@n1", "{why}");
    }
}

#[test]
fn a_node_that_loses_a_driver_or_gains_a_taint_keeps_its_work() {
    for r#type in [JobType::Service, JobType::System] {
        let mut harness = Harness::new(&[8], 1).of_type(r#type).running();
        harness.edit_node(0, |node| {
            node.status.drivers = Vec::new();
            node.spec.taints = vec![Taint { key: "gpu".into() }];
        });
        assert_eq!(harness.settle(), "");
    }
}

#[test]
fn the_explanation_accounts_for_every_node() {
    let mut harness = Harness::new(&[1, 1, 5, 8, 8], 3).with(|group| {
        group.tasks[0].resources.memory = Bytes::mebibytes(3584);
        group.constraints = vec![constraint("labels.zone", Operator::Equal, "b")];
    });
    harness.label("zone", &["b", "b", "b", "a", "b"]);
    harness.edit_node(4, |node| node.spec.taints = vec![Taint { key: "gpu".into() }]);
    harness.settle();
    assert_eq!(
        harness.ready("j").message,
        "2 of 3 not placed: 3 nodes lack memory (need 3.5Gi, most free 1.5Gi), \
         1 has a taint that is not tolerated (gpu), 1 fails labels.zone = b"
    );
    harness.edit(|group| group.tolerations = vec![Toleration { key: "gpu".into() }]);
    assert_eq!(harness.settle(), "amend#0 1@n4 2@n4");
}

#[test]
fn work_stays_off_a_node_that_lacks_a_label_that_it_reads() {
    let mut harness = Harness::new(&[4, 8], 1);
    harness.edit(|group| group.tasks[0].args = vec!["${node.labels.rack} ${node.labels.row:-1}".into()]);
    harness.settle();
    assert!(
        harness
            .ready("j")
            .message
            .ends_with("2 nodes lack the label rack, which ${node.labels.rack} reads")
    );
    harness.edit_node(1, |node| node.metadata.labels = [("rack", "a")].into_iter().collect());
    assert_eq!(harness.settle(), "0@n1");
}

#[test]
fn avoid_applies_in_both_directions() {
    for avoider in ["j", "k"] {
        let mut harness = Harness::new(&[4, 8], 1);
        let mut jobs = [job("j", 1), job("k", 1)];
        let (index, avoided) = if avoider == "j" { (0, "k") } else { (1, "j") };
        jobs[index].spec.groups[0].avoid = vec![JobReference { job: avoided.into() }];
        harness.edit_job(|job| job.spec = jobs[0].spec.clone());
        harness.apply(jobs[1].clone());
        assert_eq!(harness.settle(), "0@n0 0@n1", "{avoider}");
    }
}

#[test]
fn new_rules_move_only_the_instances_that_break_them() {
    let mut harness = Harness::new(&[2], 2).running();
    harness.edit_node(1, |_| {});
    harness.edit(|group| group.distinct_nodes = true);
    assert_eq!(harness.run(), 2);
    assert_eq!(
        harness
            .allocations
            .iter()
            .filter(|one| is_live(one))
            .map(|one| &*one.spec.node_name)
            .collect::<Vec<_>>(),
        ["n0", "n1"]
    );
    assert_eq!(harness.allocations.len(), 3);
}
