//! Why nodes cannot take an instance, in plain words.

use std::collections::BTreeMap;

use orch_api::{DriverName, Resources, Text};

use super::capability::Capability;
use super::demand::Demand;
use crate::nodes::capacity::Capacity;
use crate::nodes::fit::Position;
use crate::nodes::obstacle::Obstacle;
use crate::nodes::state::{NodeId, NodeState};

#[derive(Default)]
struct Count {
    nodes: usize,
    most_free: Resources,
    /// What is in the way on one of them.
    example: Option<String>,
}

/// How many nodes each obstacle rules out.
#[derive(Default)]
pub(crate) struct ObstacleCounts(BTreeMap<Obstacle, Count>);

impl ObstacleCounts {
    /// Counts every node, a class at a time.
    pub(crate) fn of_cluster(demand: &Demand, capacity: &mut Capacity) -> Self {
        let mut counts = Self::default();
        let partition = capacity.nodes.partition(&demand.facets());
        let partition = &capacity.nodes.partitions[partition];
        let pins = demand.pins();
        let values: Vec<_> = pins.iter().map(|(_, pin)| pin.only_match().map(Text::from)).collect();
        // Those that miss the first pin are counted without being looked at.
        let mut unseen = capacity.nodes.iter().len();
        for (index, member) in partition.classes_with(&values[..values.len().min(1)]) {
            let class = &partition.classes[index];
            let node = &capacity.nodes.state(member).node;
            unseen -= class.members.len();
            if let Some(obstacle) = demand.unsuited(node) {
                let count = counts.add(obstacle, class.members.len(), Resources::default());
                count.example = demand.example(obstacle, node);
                continue;
            }
            for (obstacle, nodes) in &class.closed {
                counts.add(*obstacle, *nodes as usize, Resources::default());
            }
            let (nodes, memory) = class.open.short_of_memory(demand.need);
            counts.add(
                Obstacle::Memory,
                nodes,
                Resources {
                    memory,
                    ..Resources::default()
                },
            );
            let mut short = 0;
            let mut most = Resources::default();
            for Position { free, id } in class.open.with_memory_for(demand.need) {
                if free.cpu < demand.need.cpu {
                    short += 1;
                    most = free;
                } else {
                    counts.add_node(demand, capacity.nodes.state(id));
                }
            }
            counts.add(Obstacle::Cpu, short, most);
        }
        if let Some((first, _)) = pins.first() {
            counts.add(Obstacle::Constraint(*first), unseen, Resources::default());
        }
        counts
    }

    /// Why the one node that an instance can run on does not take it, such as `is draining`.
    pub(crate) fn explain_one(demand: &Demand, state: &NodeState) -> String {
        let mut counts = Self::default();
        match demand.closed_reason(state) {
            Some(obstacle) => _ = counts.add(obstacle, 1, Resources::default()),
            None => counts.add_node(demand, state),
        }
        let Some((obstacle, count)) = counts.0.first_key_value() else {
            return "has no room".into();
        };
        let (verb, what) = describe(*obstacle, count, demand);
        format!("{} {what}", verb.singular)
    }

    /// Counts an open node.
    pub(crate) fn add_node(&mut self, demand: &Demand, state: &NodeState) {
        let conflict = match demand.unsuited(&state.node).or_else(|| demand.shortage(state.free())) {
            Some(obstacle) => Some((obstacle, None)),
            None => demand.conflict(state, |_, _| true),
        };
        let Some((obstacle, in_the_way)) = conflict else { return };
        let count = self.add(obstacle, 1, state.free());
        if count.example.is_none() {
            count.example = match obstacle {
                Obstacle::Taint | Obstacle::Sick => demand.example(obstacle, &state.node),
                Obstacle::VolumeTaken(_) => in_the_way.map(ToString::to_string),
                _ => in_the_way.map(|allocation| format!("{allocation} on {}", state.node.name())),
            };
        }
    }

    fn add(&mut self, obstacle: Obstacle, nodes: usize, free: Resources) -> &mut Count {
        let count = self.0.entry(obstacle).or_default();
        count.nodes += nodes;
        count.most_free.cpu = count.most_free.cpu.max(free.cpu);
        count.most_free.memory = count.most_free.memory.max(free.memory);
        count
    }

    /// Such as `3 nodes lack memory (need 4Gi, most free 1.5Gi), 1 fails labels.zone = b`.
    pub(crate) fn explain(&self, demand: &Demand) -> String {
        let mut phrases = Vec::new();
        for (obstacle, count) in self.0.iter().filter(|(_, count)| count.nodes > 0) {
            let (verb, what) = describe(*obstacle, count, demand);
            let (noun, verb) = if count.nodes == 1 {
                ("node ", verb.singular)
            } else {
                ("nodes ", verb.plural)
            };
            let noun = if phrases.is_empty() { noun } else { "" };
            phrases.push(format!("{} {noun}{verb} {what}", count.nodes));
        }
        if phrases.is_empty() {
            "there are no nodes".into()
        } else {
            phrases.join(", ")
        }
    }
}

/// What to add to an explanation if a node that looks free would do, but for a failed allocation. `only` names the
/// nodes of a job that runs on each.
pub(crate) fn kept_place(demand: &Demand, capacity: &Capacity, only: Option<&[NodeId]>) -> Option<String> {
    capacity.failed.iter().find_map(|(key, id)| {
        let state = capacity.nodes.state(*id);
        let is_in_the_way = only.is_none_or(|only| only.contains(id)) && demand.fits(state, Some(key));
        is_in_the_way.then(|| {
            format!(
                "; {key} has failed, and keeps its place on {} until it is replaced",
                state.node.name()
            )
        })
    })
}

struct Verb {
    singular: &'static str,
    plural: &'static str,
}

const LACK: Verb = Verb {
    singular: "lacks",
    plural: "lack",
};
const ARE: Verb = Verb {
    singular: "is",
    plural: "are",
};
const HAVE: Verb = Verb {
    singular: "has",
    plural: "have",
};
const CANNOT: Verb = Verb {
    singular: "cannot",
    plural: "cannot",
};

fn describe(obstacle: Obstacle, count: &Count, demand: &Demand) -> (Verb, String) {
    let need = demand.need;
    let free = count.most_free;
    let example = count.example.as_deref().unwrap_or_default();
    let volume = |index: usize| &demand.volumes[index].usage;
    let such_as = if count.nodes == 1 { "" } else { "such as " };
    match obstacle {
        Obstacle::Memory => (
            LACK,
            format!(
                "memory (need {}, most free {})",
                need.memory.approximate(),
                free.memory.approximate()
            ),
        ),
        Obstacle::Cpu => (LACK, format!("CPU (need {}, most free {})", need.cpu, free.cpu)),
        Obstacle::Port(index) => (
            HAVE,
            format!(
                "port {} taken ({such_as}by {example})",
                demand.ports[index].r#static.unwrap_or_default()
            ),
        ),
        Obstacle::NoFreePort => (HAVE, "no dynamic port left".into()),
        Obstacle::Nominated => (ARE, format!("being cleared for a higher priority ({such_as}{example})")),
        Obstacle::Distinct => (HAVE, "an instance already (distinctNodes)".into()),
        Obstacle::Avoid => (
            Verb {
                singular: "runs",
                plural: "run",
            },
            format!("work that `avoid` keeps apart ({such_as}{example})"),
        ),
        Obstacle::VolumeUnready(index) => (
            CANNOT,
            format!(
                "mount the volume {}, which {}",
                volume(index).name,
                demand.volumes[index].unavailable_reason()
            ),
        ),
        Obstacle::VolumeTaken(index) => (
            CANNOT,
            format!("share the volume {} with {example}", volume(index).name),
        ),
        Obstacle::VolumeLimit(index) => (
            CANNOT,
            format!("attach more volumes of the plugin {}", volume(index).plugin),
        ),
        Obstacle::VolumeTopology(index) => (
            ARE,
            format!("outside the topology of the volume {}", volume(index).name),
        ),
        Obstacle::VolumePlugin(index) => (LACK, format!("a healthy node plugin {}", volume(index).plugin)),
        Obstacle::Sick => (ARE, format!("sick ({such_as}{example})")),
        Obstacle::NotReady => (ARE, "not ready".into()),
        Obstacle::Draining => (ARE, "draining".into()),
        Obstacle::Cordoned => (ARE, "cordoned".into()),
        Obstacle::AgentStopped => (HAVE, "no running agent".into()),
        Obstacle::AwaitingReport => (HAVE, "yet to report".into()),
        Obstacle::OlderAgent => {
            let need = demand
                .agent_need
                .as_ref()
                .map(|need| format!("{}, which `{need}` needs", need.since));
            (HAVE, format!("an agent older than {}", need.unwrap_or_default()))
        }
        Obstacle::Label(index) => (
            LACK,
            format!("the label {0}, which ${{node.labels.{0}}} reads", demand.labels[index]),
        ),
        Obstacle::Capability(index) => describe_missing(&demand.capabilities[index]),
        Obstacle::OtherNamespace => (
            Verb {
                singular: "serves",
                plural: "serve",
            },
            "only another namespace (see the agent's --serve-namespace and --mix-namespaces)".into(),
        ),
        Obstacle::Taint => (HAVE, format!("a taint that is not tolerated ({such_as}{example})")),
        Obstacle::Constraint(index) => (
            Verb {
                singular: "fails",
                plural: "fail",
            },
            demand.constraints[index].to_string(),
        ),
    }
}

fn describe_missing(capability: &Capability) -> (Verb, String) {
    let what = match capability {
        Capability::Driver(DriverName::Docker) => {
            "the docker driver (start Docker, and let the agent use its socket)".into()
        }
        Capability::Driver(driver) => format!("the {} driver", driver.as_str()),
        Capability::Privileged => "an agent with --allow-privileged".into(),
        Capability::ProcessMounts => "a root agent, for a process's mounts".into(),
        Capability::ServiceNetwork => {
            "the service network (it takes a root agent; `orchctl doctor` says what each node lacks)".into()
        }
        Capability::ProcessNetwork => {
            "a way to give a process its own address (`orchctl doctor` says what each node lacks)".into()
        }
        Capability::User(user) => format!("an agent with --allow-user {user} or --allow-privileged"),
        Capability::AllowedUser(user) => format!("an agent with --allow-user {user}"),
        Capability::HostPath(path) => {
            return (
                Verb {
                    singular: "does not allow",
                    plural: "do not allow",
                },
                format!("the host path {path}"),
            );
        }
        Capability::HostVolume(name) => format!("the host volume {name}"),
        Capability::HostNetwork(name) => format!("the host network {name}"),
    };
    (LACK, what)
}
