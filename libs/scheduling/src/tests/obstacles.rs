//! Every obstacle to a placement comes to an end. The match has no wildcard, so a new one does not compile until it has
//! a case.

use super::harness::*;
use super::waits::{Change, assert_it_ends, end_neighbour, neighbour, waits};
use crate::nodes::obstacle::Obstacle;

fn agent(harness: &mut Harness, change: impl FnOnce(&mut AgentInfo)) {
    let new = || AgentInfo {
        version: VERSION.into(),
        ..AgentInfo::default()
    };
    harness.edit_node(0, |node| change(node.status.agent.get_or_insert_with(new)));
}

fn mount(group: &mut Group, source: &str) {
    group.volumes.push(GroupVolume {
        name: source.into(),
        source: source.into(),
        ..GroupVolume::default()
    });
}

/// Gives `j` the volume `data`, and the node a plugin for it.
fn storage(harness: &mut Harness, change: impl FnOnce(&mut Volume, &mut Option<NodeService>)) {
    let mut volume = Volume {
        metadata: ObjectMeta::named(ObjectKey::new("default", "data")),
        ..Volume::default()
    };
    volume.spec.plugin = "disks".into();
    volume.status.phase = VolumePhase::Ready;
    let mut service = Some(NodeService::default());
    change(&mut volume, &mut service);
    harness.put_volume(volume);
    let plugin = PluginStatus {
        id: "disks".into(),
        healthy_since: Some(Time::default()),
        node: service,
        ..PluginStatus::default()
    };
    harness.edit_node(0, |node| node.status.storage.plugins = vec![plugin]);
    if harness.jobs["j"].spec.groups[0].volumes.is_empty() {
        harness.edit(|group| mount(group, "data"));
    }
}

#[test]
fn each_obstacle_to_a_placement_ends() {
    use Obstacle::*;
    let add_node: Change = |it| it.edit_node(1, |_| {});
    let renew_node: Change = |it| it.edit_node(0, |old| *old = node(0, 4));
    let mend_storage: Change = |it| storage(it, |_, _| {});
    // The words that name it, its cause, its cure, and the next in this list.
    let case = |obstacle| -> (&str, Change, Change, Option<Obstacle>) {
        match obstacle {
            Memory => (
                "lacks memory",
                |it| it.edit_node(0, |node| node.status.reserved.memory = Bytes(4 << 30)),
                renew_node,
                Some(Cpu),
            ),
            Cpu => (
                "lacks CPU",
                |it| it.edit_node(0, |node| node.status.reserved.cpu = orch_api::Cpu(4000)),
                add_node,
                Some(Port(0)),
            ),
            Port(_) => (
                "port 80 taken",
                |it| {
                    neighbour(it, |other| other.spec.groups[0].ports = vec![port("web", Some(80))]);
                    it.edit(|group| group.ports = vec![port("web", Some(80))]);
                },
                end_neighbour,
                Some(NoFreePort),
            ),
            NoFreePort => (
                "no dynamic port",
                |it| {
                    agent(it, |agent| agent.dynamic_ports.last = agent.dynamic_ports.first);
                    neighbour(it, |other| other.spec.groups[0].ports = vec![port("web", None)]);
                    it.edit(|group| group.ports = vec![port("web", None)]);
                },
                end_neighbour,
                Some(Nominated),
            ),
            Nominated => (
                "being cleared",
                |it| {
                    let mut low = job("low", 3);
                    low.spec.priority = 60;
                    it.edit(|group| group.count = 0);
                    it.apply(low);
                    it.run();
                    neighbour(it, |other| {
                        other.spec.groups[0].tasks[0].resources.cpu = orch_api::Cpu(2500)
                    });
                    it.edit(|group| {
                        group.count = 1;
                        group.tasks[0].resources.cpu = orch_api::Cpu(500);
                    });
                },
                |_| {},
                Some(Distinct),
            ),
            Distinct => (
                "distinctNodes",
                |it| {
                    it.edit(|group| {
                        group.count = 2;
                        group.distinct_nodes = true;
                    })
                },
                add_node,
                Some(Avoid),
            ),
            Avoid => (
                "`avoid`",
                |it| {
                    neighbour(it, |other| {
                        other.spec.groups[0].avoid = vec![JobReference { job: "j".into() }]
                    })
                },
                end_neighbour,
                Some(VolumeUnready(0)),
            ),
            VolumeUnready(_) => (
                "not created yet",
                |it| storage(it, |volume, _| volume.status.phase = VolumePhase::Pending),
                mend_storage,
                Some(VolumeTaken(0)),
            ),
            VolumeTaken(_) => (
                "share the volume",
                |it| {
                    storage(it, |_, _| {});
                    neighbour(it, |other| mount(&mut other.spec.groups[0], "data"));
                },
                end_neighbour,
                Some(VolumeLimit(0)),
            ),
            VolumeLimit(_) => (
                "attach more",
                |it| storage(it, |_, service| service.as_mut().unwrap().attach_limit = Some(0)),
                mend_storage,
                Some(VolumeTopology(0)),
            ),
            VolumeTopology(_) => (
                "outside the topology",
                |it| {
                    storage(it, |volume, _| {
                        volume.status.topology = vec![[("zone".into(), "b".into())].into()]
                    })
                },
                mend_storage,
                Some(VolumePlugin(0)),
            ),
            VolumePlugin(_) => (
                "healthy node plugin",
                |it| storage(it, |_, service| *service = None),
                mend_storage,
                Some(Sick),
            ),
            Sick => (
                "is sick (n0: full)",
                |it| {
                    it.edit_node(0, |node| {
                        node.status.problems = vec![NodeProblem::new(orch_api::ProblemReason::DiskPressure, "full")]
                    })
                },
                renew_node,
                Some(NotReady),
            ),
            NotReady => (
                "not ready",
                |it| it.edit_node(0, |node| node.set_liveness(Liveness::Held, "", Time::default())),
                renew_node,
                Some(Draining),
            ),
            Draining => (
                "draining",
                |it| it.edit_node(0, |node| node.spec.drain = Some(Drain::default())),
                renew_node,
                Some(Cordoned),
            ),
            Cordoned => (
                "cordoned",
                |it| it.edit_node(0, |node| node.spec.unschedulable = true),
                renew_node,
                Some(AgentStopped),
            ),
            AgentStopped => (
                "no running agent",
                |it| it.edit_node(0, |node| node.status.agent_stopped = true),
                renew_node,
                Some(AwaitingReport),
            ),
            AwaitingReport => (
                "yet to report",
                |it| it.edit_node(0, |node| node.status.awaiting_report = true),
                renew_node,
                Some(OlderAgent),
            ),
            OlderAgent => (
                "an agent older than",
                |it| {
                    agent(it, |agent| agent.version = "0.1.0".into());
                    it.edit(|group| group.specimen = "new".into());
                },
                |it| agent(it, |agent| agent.version = VERSION.into()),
                Some(Label(0)),
            ),
            Label(_) => (
                "the label rack",
                |it| it.edit(|group| group.tasks[0].args = vec!["${node.labels.rack}".into()]),
                |it| it.label("rack", &["a"]),
                Some(Capability(0)),
            ),
            Capability(_) => (
                "the process driver",
                |it| it.edit_node(0, |node| node.status.drivers.clear()),
                renew_node,
                Some(OtherNamespace),
            ),
            OtherNamespace => (
                "another namespace",
                |it| {
                    agent(it, |agent| {
                        agent.features = vec![format!("{}other", AgentInfo::NAMESPACE_PREFIX)]
                    })
                },
                add_node,
                Some(Taint),
            ),
            Taint => (
                "a taint",
                |it| {
                    it.edit_node(0, |node| {
                        node.spec.taints = vec![orch_api::Taint { key: "kept".into() }]
                    })
                },
                |it| it.edit(|group| group.tolerations = vec![Toleration { key: "kept".into() }]),
                Some(Constraint(0)),
            ),
            Constraint(_) => (
                "fails labels.rack",
                |it| it.edit(|group| group.constraints = vec![constraint("labels.rack", Operator::default(), "a")]),
                |it| it.label("rack", &["a"]),
                None,
            ),
        }
    };
    for obstacle in std::iter::successors(Some(Memory), |obstacle| case(*obstacle).3) {
        let mut harness = Harness::new(&[4], 1);
        let (words, cause, cure, _) = case(obstacle);
        cause(&mut harness);
        harness.settle();
        assert!(
            waits(&harness).iter().any(|wait| wait.message.contains(words)),
            "{obstacle:?}: {:?}",
            waits(&harness)
        );
        assert_it_ends(harness, cure, words);
    }
}
