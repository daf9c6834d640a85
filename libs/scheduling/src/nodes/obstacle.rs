//! Why nodes cannot take an instance, in plain words.

use std::collections::BTreeMap;

use orch_api::{AgentInfo, Resources, Text};

use super::demand::Offer;
use super::{Capacity, Demand, Room};

/// The nearest misses first. A number is a position in the matching list of the [`Demand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    Memory,
    Cpu,
    Port(usize),
    NoFreePort,
    Promised,
    Distinct,
    Avoid,
    VolumeUnready(usize),
    VolumeTaken(usize),
    VolumeLimit(usize),
    VolumeTopology(usize),
    VolumePlugin(usize),
    Sick,
    NotReady,
    Draining,
    Cordoned,
    AgentStopped,
    AwaitingReport,
    OlderAgent,
    Label(usize),
    Offer(usize),
    OtherNamespace,
    Taint,
    Constraint(usize),
}

#[derive(Default)]
struct Count {
    nodes: usize,
    most_free: Resources,
    /// What is in the way on one of them.
    example: Option<String>,
}

/// How many nodes each obstacle rules out.
#[derive(Default)]
pub(crate) struct Tally(BTreeMap<Obstacle, Count>);

impl Tally {
    /// Counts every node, a class at a time.
    pub(crate) fn of_cluster(demand: &Demand, capacity: &mut Capacity) -> Self {
        let (mut tally, partition) = (Self::default(), capacity.partition(&demand.facets()));
        let (partition, pins) = (&capacity.partitions[partition], demand.pins());
        let values: Vec<_> = pins.iter().map(|(_, pin)| pin.only_match().map(Text::from)).collect();
        // Those that miss the first pin are counted without being looked at.
        let mut unseen = capacity.nodes().len();
        for (index, member) in partition.classes_with(&values[..values.len().min(1)]) {
            let (class, node) = (&partition.classes[index], &capacity.room(member).node);
            unseen -= class.members.len();
            if let Some(obstacle) = demand.unsuited(node) {
                let count = tally.add(obstacle, class.members.len(), Resources::default());
                count.example = demand.example(obstacle, node);
                continue;
            }
            for (obstacle, nodes) in &class.closed {
                tally.add(*obstacle, *nodes as usize, Resources::default());
            }
            let (nodes, memory, others) = class.open.short_of_memory(demand.need);
            tally.add(Obstacle::Memory, nodes, Resources { memory, ..Resources::default() });
            let (mut short, mut most) = (0, Resources::default());
            for (free, id) in others {
                if free.cpu < demand.need.cpu {
                    (short, most) = (short + 1, free);
                } else {
                    tally.add_room(demand, capacity.room(id));
                }
            }
            tally.add(Obstacle::Cpu, short, most);
        }
        if let Some((first, _)) = pins.first() {
            tally.add(Obstacle::Constraint(*first), unseen, Resources::default());
        }
        tally
    }

    /// Why the one node that an instance can run on does not take it, such as `is draining`.
    pub(crate) fn explain_one(demand: &Demand, room: &Room) -> String {
        let mut tally = Self::default();
        match demand.closure(room) {
            Some(obstacle) => _ = tally.add(obstacle, 1, Resources::default()),
            None => tally.add_room(demand, room),
        }
        let described = tally.0.first_key_value().map(|(obstacle, count)| describe(*obstacle, count, demand));
        described.map_or("has no room".into(), |([verb, _], what)| format!("{verb} {what}"))
    }

    /// Counts an open node.
    pub(crate) fn add_room(&mut self, demand: &Demand, room: &Room) {
        let short =
            demand.unsuited(&room.node).or_else(|| demand.shortage(room.free())).map(|obstacle| (obstacle, None));
        if let Some((obstacle, holder)) = short.or_else(|| demand.conflict(room, |_, _| true)) {
            let count = self.add(obstacle, 1, room.free());
            count.example = count.example.take().or_else(|| match obstacle {
                Obstacle::Taint | Obstacle::Sick => demand.example(obstacle, &room.node),
                Obstacle::VolumeTaken(_) => holder.map(ToString::to_string),
                _ => Some(format!("{} on {}", holder?, room.node.name())),
            });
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
        let phrase = |(position, (obstacle, count)): (usize, (&Obstacle, &Count))| {
            let ([one, many], what) = describe(*obstacle, count, demand);
            let (noun, verb) = if count.nodes == 1 { ("node ", one) } else { ("nodes ", many) };
            format!("{} {}{verb} {what}", count.nodes, if position == 0 { noun } else { "" })
        };
        let phrases: Vec<_> = self.0.iter().filter(|(_, count)| count.nodes > 0).enumerate().map(phrase).collect();
        if phrases.is_empty() { "there are no nodes".into() } else { phrases.join(", ") }
    }
}

fn describe(obstacle: Obstacle, count: &Count, demand: &Demand) -> ([&'static str; 2], String) {
    let (lack, are, have) = (["lacks", "lack"], ["is", "are"], ["has", "have"]);
    let (need, free) = (demand.need, count.most_free);
    let example = count.example.as_deref().unwrap_or_default();
    let (cannot, volume) = (["cannot"; 2], |index: usize| &demand.volumes[index].usage);
    let such_as = if count.nodes == 1 { "" } else { "such as " };
    match obstacle {
        Obstacle::Memory => {
            (lack, format!("memory (need {}, most free {})", need.memory.approximate(), free.memory.approximate()))
        }
        Obstacle::Cpu => (lack, format!("CPU (need {}, most free {})", need.cpu, free.cpu)),
        Obstacle::Port(index) => {
            (have, format!("port {} taken ({such_as}by {example})", demand.ports[index].r#static.unwrap_or_default()))
        }
        Obstacle::NoFreePort => (have, "no dynamic port left".into()),
        Obstacle::Promised => (are, format!("being cleared for a higher priority ({such_as}{example})")),
        Obstacle::Distinct => (have, "an instance already (distinctNodes)".into()),
        Obstacle::Avoid => (["runs", "run"], format!("work that `avoid` keeps apart ({such_as}{example})")),
        Obstacle::VolumeUnready(index) => {
            (cannot, format!("mount the volume {}, which {}", volume(index).name, demand.volumes[index].hindrance()))
        }
        Obstacle::VolumeTaken(index) => (cannot, format!("share the volume {} with {example}", volume(index).name)),
        Obstacle::VolumeLimit(index) => (cannot, format!("attach more volumes of the plugin {}", volume(index).plugin)),
        Obstacle::VolumeTopology(index) => (are, format!("outside the topology of the volume {}", volume(index).name)),
        Obstacle::VolumePlugin(index) => (lack, format!("a healthy node plugin {}", volume(index).plugin)),
        Obstacle::Sick => (are, format!("sick ({such_as}{example})")),
        Obstacle::NotReady => (are, "not ready".into()),
        Obstacle::Draining => (are, "draining".into()),
        Obstacle::Cordoned => (are, "cordoned".into()),
        Obstacle::AgentStopped => (have, "no running agent".into()),
        Obstacle::AwaitingReport => (have, "yet to report".into()),
        Obstacle::OlderAgent => {
            let need = demand.agent_need.as_ref().map(|need| format!("{}, which `{need}` needs", need.since));
            (have, format!("an agent older than {}", need.unwrap_or_default()))
        }
        Obstacle::Label(index) => {
            (lack, format!("the label {0}, which ${{node.labels.{0}}} reads", demand.labels[index]))
        }
        Obstacle::Offer(index) => match &demand.offers[index] {
            Offer::Driver("docker") => {
                (lack, "the docker driver (start Docker, and let the agent use its socket)".into())
            }
            Offer::Driver(name) => (lack, format!("the {name} driver")),
            Offer::Feature(name) if *name == AgentInfo::PRIVILEGED => (lack, "an agent with --allow-privileged".into()),
            Offer::Feature(name) if *name == AgentInfo::PROCESS_MOUNTS => {
                (lack, "a root agent, for a process's mounts".into())
            }
            Offer::Feature(name) => (lack, format!("the agent feature {name}")),
            Offer::User(user) => (lack, format!("an agent with --allow-user {user} or --allow-privileged")),
            Offer::AllowedUser(user) => (lack, format!("an agent with --allow-user {user}")),
            Offer::HostPath(path) => (["does not allow", "do not allow"], format!("the host path {path}")),
            Offer::HostVolume(name) => (lack, format!("the host volume {name}")),
            Offer::HostNetwork(name) => (lack, format!("the host network {name}")),
        },
        Obstacle::OtherNamespace => (
            ["serves", "serve"],
            "only another namespace (see the agent's --serve-namespace and --mix-namespaces)".into(),
        ),
        Obstacle::Taint => (have, format!("a taint that is not tolerated ({such_as}{example})")),
        Obstacle::Constraint(index) => (["fails", "fail"], demand.constraints[index].to_string()),
    }
}
