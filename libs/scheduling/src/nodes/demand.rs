//! What one instance of a group asks of a node. Every filter is here.
//!
//! A filter that reads only the Node belongs in `unsuited`, and what it reads must be among the `facets`. One that
//! also depends on what else is placed belongs in `conflict`.

use std::collections::BTreeSet;
use std::path::Path;

use orch_api::{
    Addition, AgentInfo, CsiPlugin, Group, Job, JobName, Matcher, Node, NodeProblem, ObjectKey, Port, Power, Resources,
    Text, VolumeUse,
};

use super::partition::Facet;
use super::room::Resident;
use super::volumes::VolumeNeed;
use super::{Capacity, Obstacle, Room};

pub(crate) struct Demand {
    pub(crate) need: Resources,
    pub(super) priority: u8,
    pub(super) constraints: Vec<Matcher>,
    pub(super) affinities: Vec<(Matcher, i32)>,
    pub(super) spread: Vec<String>,
    pub(super) offers: Vec<Offer>,
    /// Those that its variables read.
    pub(super) labels: Vec<String>,
    /// The newest thing that the agent must know.
    pub(crate) agent_need: Option<Addition>,
    pub(super) ports: Vec<Port>,
    pub(super) volumes: Vec<VolumeNeed>,
    job: ObjectKey,
    group: Text,
    tolerations: Vec<String>,
    is_distinct: bool,
    is_node_plugin: bool,
    avoided: Vec<JobName>,
    avoiders: BTreeSet<(JobName, Text)>,
}

/// Something that the node's agent must provide.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Offer {
    Driver(&'static str),
    Feature(&'static str),
    /// As `NAMESPACE/USER`.
    User(String),
    /// Likewise, for a job whose author has no right to that user on a node that allows any.
    AllowedUser(String),
    HostPath(String),
    HostVolume(String),
    HostNetwork(String),
}

impl Offer {
    fn needed_by(Job { metadata, .. }: &Job, group: &Group) -> Vec<Self> {
        let is_confined = metadata.labels.get(Power::ALLOWED_USERS_LABEL).is_some();
        let as_user = if is_confined { Self::AllowedUser } else { Self::User };
        let mut offers = BTreeSet::new();
        for task in &group.tasks {
            offers.insert(Self::Driver(if task.is_container() { "docker" } else { "process" }));
            offers.extend(task.needs_privilege().then_some(Self::Feature(AgentInfo::PRIVILEGED)));
            offers.extend(task.host_user().map(|user| as_user(format!("{}/{user}", metadata.namespace))));
            let mounts = !task.is_container() && !task.mounts.iter().all(|mount| group.can_link(mount));
            offers.extend(mounts.then_some(Self::Feature(AgentInfo::PROCESS_MOUNTS)));
        }
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        for volume in &group.volumes {
            offers.extend(given(&volume.host_path).map(Self::HostPath));
            offers.extend(given(&volume.host_volume).map(Self::HostVolume));
        }
        offers.extend(group.ports.iter().filter_map(|port| given(&port.host_network)).map(Self::HostNetwork));
        offers.into_iter().collect()
    }

    fn is_made_by(&self, node: &Node) -> bool {
        match (self, &node.status.agent) {
            (Self::Driver(name), _) => node.status.drivers.iter().any(|driver| driver == name),
            (_, None) => false,
            (Self::Feature(name), Some(agent)) => agent.features.iter().any(|feature| feature == name),
            (Self::User(user) | Self::AllowedUser(user), Some(agent)) => agent.features.iter().any(|feature| {
                feature.strip_prefix(AgentInfo::USER_PREFIX) == Some(user.as_str())
                    || (feature == AgentInfo::PRIVILEGED && matches!(self, Self::User(_)))
            }),
            (Self::HostPath(path), Some(agent)) => agent.host_paths.iter().any(|allowed| {
                // The agent has the last word on a path with a variable, once it knows the value.
                let fixed = path.split_once("${").map(|(fixed, _)| fixed);
                Path::new(path).starts_with(allowed) || fixed.is_some_and(|fixed| allowed.starts_with(fixed))
            }),
            (Self::HostVolume(name), Some(agent)) => agent.host_volumes.contains(name),
            (Self::HostNetwork(name), Some(agent)) => agent.host_networks.iter().any(|network| network.name == *name),
        }
    }
}

/// A test such as `node.name != a` would put each node in a class of its own, so it is made on the nodes that are tried.
fn is_personal(matcher: &Matcher) -> bool {
    matches!(matcher.attribute(), "node.name" | "node.address") && matcher.only_match().is_none()
}

impl Demand {
    /// `group` may be from an earlier version of `job`.
    pub(crate) fn new(job: &Job, group: &Group, capacity: &Capacity) -> Self {
        Self::of_slot(job, group, 0, capacity)
    }

    /// Only their volumes set the slots apart. What it knows of those holds until the next placement.
    pub(crate) fn of_slot(job: &Job, group: &Group, index: u32, capacity: &Capacity) -> Self {
        let affinities = group.affinities.iter().map(|one| Some((Matcher::new(&one.condition()).ok()?, one.weight)));
        let volumes = capacity.volumes.needs(job, group, index);
        Self {
            agent_need: capacity
                .agent_need(job, group)
                .into_iter()
                .chain(volumes.iter().filter_map(VolumeNeed::agent_need))
                .max(),
            need: group.resources(),
            priority: job.spec.priority,
            // Validation has refused any that would fail here.
            constraints: group.constraints.iter().flat_map(Matcher::new).collect(),
            affinities: affinities.flatten().collect(),
            spread: group.spread.iter().map(|spread| spread.attribute.clone()).collect(),
            offers: Offer::needed_by(job, group),
            labels: group.labels_read().into_iter().map(String::from).collect(),
            ports: group.ports.clone(),
            volumes,
            job: job.metadata.key(),
            group: group.name.clone(),
            tolerations: group.tolerations.iter().map(|toleration| toleration.key.clone()).collect(),
            is_distinct: group.distinct_nodes || job.spec.r#type.is_per_node(),
            is_node_plugin: job.spec.r#type.is_per_node()
                && group.tasks.iter().flat_map(|task| &task.csi_plugin).any(CsiPlugin::serves_node),
            avoided: group.avoid.iter().map(|avoided| avoided.job.clone()).collect(),
            avoiders: capacity.avoiders_of(&job.metadata.key()),
        }
    }

    pub(crate) fn has_volumes(&self) -> bool {
        !self.volumes.is_empty()
    }

    pub(crate) fn volume_uses(&self) -> Vec<VolumeUse> {
        self.volumes.iter().map(|need| need.usage.clone()).collect()
    }

    /// The constraints that allow one value, by attribute.
    pub(super) fn pins(&self) -> Vec<(usize, &Matcher)> {
        let mut pins: Vec<_> =
            self.constraints.iter().enumerate().filter(|(_, one)| one.only_match().is_some()).collect();
        pins.sort_by_key(|(_, matcher)| matcher.attribute());
        pins
    }

    /// All that the rules read of a node, beginning with the attributes of the `pins`.
    pub(super) fn facets(&self) -> Vec<Facet> {
        let loose = self.constraints.iter().filter(|one| one.only_match().is_none() && !is_personal(one));
        let tested = loose.chain(self.affinities.iter().map(|(matcher, _)| matcher)).map(Matcher::attribute);
        let others: BTreeSet<_> = tested.chain(self.spread.iter().map(String::as_str)).collect();
        let attributes = self.pins().into_iter().map(|(_, matcher)| matcher.attribute()).chain(others);
        let asks_host = self.offers.iter().any(|offer| !matches!(offer, Offer::Driver(_) | Offer::Feature(_)));
        let facets = attributes.map(|name| Facet::Attribute(name.into())).chain([Facet::Abilities]);
        facets
            .chain(asks_host.then_some(Facet::Offers))
            .chain(self.labels.iter().cloned().map(Facet::HasLabel))
            .collect()
    }

    fn failed_constraint(&self, node: &Node, personal: bool) -> Option<Obstacle> {
        let fails =
            |one: &Matcher| is_personal(one) == personal && !one.matches(node.attribute(one.attribute()).as_deref());
        self.constraints.iter().position(fails).map(Obstacle::Constraint)
    }

    pub(super) fn untolerated<'a>(&self, node: &'a Node) -> Option<&'a String> {
        node.spec.taints.iter().map(|taint| &taint.key).find(|key| !self.tolerations.contains(key))
    }

    /// Why no node of this one's class will do.
    pub(super) fn unsuited(&self, node: &Node) -> Option<Obstacle> {
        self.failed_constraint(node, false)
            .or_else(|| self.untolerated(node).map(|_| Obstacle::Taint))
            .or_else(|| (!node.serves(&self.job.namespace)).then_some(Obstacle::OtherNamespace))
            .or_else(|| self.offers.iter().position(|offer| !offer.is_made_by(node)).map(Obstacle::Offer))
            .or_else(|| self.labels.iter().position(|key| node.metadata.labels.get(key).is_none()).map(Obstacle::Label))
            .or_else(|| self.agent_need.as_ref().filter(|need| !node.knows(&need.since)).map(|_| Obstacle::OlderAgent))
            .or_else(|| self.problem_of(node).map(|_| Obstacle::Sick))
    }

    /// The first that concerns this work. A node plugin is spared, as volumes cannot leave a sick node without it.
    pub(super) fn problem_of<'a>(&self, node: &'a Node) -> Option<&'a NodeProblem> {
        let uses = |driver: &str| self.offers.iter().any(|offer| matches!(offer, Offer::Driver(own) if *own == driver));
        node.problems().filter(|_| !self.is_node_plugin).find(|NodeProblem { driver, namespace, .. }| {
            (driver.is_empty() || uses(driver)) && (namespace.is_empty() || *namespace == self.job.namespace)
        })
    }

    /// What a message names for an obstacle that the node itself is.
    pub(super) fn example(&self, obstacle: Obstacle, node: &Node) -> Option<String> {
        match obstacle {
            Obstacle::Taint => self.untolerated(node).cloned(),
            Obstacle::Sick => self.problem_of(node).map(|problem| format!("{}: {}", node.name(), problem.message)),
            _ => None,
        }
    }

    /// Why this node will not do, however empty and ready it is.
    pub(crate) fn ineligible(&self, node: &Node) -> Option<Obstacle> {
        self.failed_constraint(node, true).or_else(|| self.unsuited(node))
    }

    /// Why a node of a suitable class will not do, even with CPU and memory to spare, and the allocation that is in
    /// the way. Only the residents that `stay` count.
    pub(super) fn conflict<'a>(
        &'a self,
        room: &'a Room,
        stays: impl Fn(&ObjectKey, &Resident) -> bool,
    ) -> Option<(Obstacle, Option<&'a ObjectKey>)> {
        if let Some(obstacle) = self.failed_constraint(&room.node, true) {
            return Some((obstacle, None));
        }
        // Even one that is leaving has made the node its namespace's, though the agent has yet to say so.
        if room.node.awaits_its_namespace() && room.residents.keys().any(|key| key.namespace != self.job.namespace) {
            return Some((Obstacle::OtherNamespace, None));
        }
        if self.is_distinct || !self.avoided.is_empty() || !self.avoiders.is_empty() {
            let neighbours =
                room.residents.iter().filter(|(key, one)| key.namespace == self.job.namespace && stays(key, one));
            for (key, Resident { job, group, .. }) in neighbours {
                if self.is_distinct && (&job.0, group) == (&self.job.name, &self.group) {
                    return Some((Obstacle::Distinct, Some(key)));
                }
                if self.avoided.contains(job) || self.avoiders.contains(&(job.clone(), group.clone())) {
                    return Some((Obstacle::Avoid, Some(key)));
                }
            }
        }
        for (index, port) in self.ports.iter().enumerate() {
            let resident = room.holders(port).find(|(key, resident)| stays(key, resident));
            if let Some(holder) = resident.map(|(key, _)| key).or_else(|| room.stray_on(port)) {
                return Some((Obstacle::Port(index), Some(holder)));
            }
        }
        if let Some(conflict) = VolumeNeed::conflict(&self.volumes, room, &stays) {
            return Some(conflict);
        }
        if let Some((job, _)) = room.promised_to.iter().find(|(_, priority)| *priority > self.priority) {
            return Some((Obstacle::Promised, Some(job)));
        }
        let dynamic = self.ports.iter().filter(|port| port.r#static.is_none()).count();
        if dynamic == 0 || room.free_ports(&self.ports, 0).nth(dynamic - 1).is_some() {
            return None;
        }
        let leaving = room.residents.iter().filter(|(key, resident)| !stays(key, resident));
        let returned = leaving.map(|(_, resident)| resident.ports.len()).sum::<usize>();
        (room.free_ports(&self.ports, 0).count() + returned < dynamic).then_some((Obstacle::NoFreePort, None))
    }

    /// Whether two instances can be on one node.
    pub(super) fn may_share_node(&self) -> bool {
        !self.is_distinct && !self.has_volumes() && self.ports.iter().all(|port| port.r#static.is_none())
    }

    pub(super) fn shortage(&self, free: Resources) -> Option<Obstacle> {
        let short = [(free.memory < self.need.memory, Obstacle::Memory), (free.cpu < self.need.cpu, Obstacle::Cpu)];
        short.into_iter().find_map(|(is_short, obstacle)| is_short.then_some(obstacle))
    }

    /// Every filter at once, as if the allocation `without` had ended.
    pub(crate) fn fits(&self, room: &Room, without: Option<&ObjectKey>) -> bool {
        let released = without.and_then(|key| room.residents.get(key)).map(|resident| resident.resources);
        self.need.fits_in(room.free_without(released.unwrap_or_default()))
            && self.may_use(room, |key, _| Some(key) != without)
    }

    /// Why the node takes no such work now.
    pub(crate) fn closure(&self, room: &Room) -> Option<Obstacle> {
        room.closed.filter(|_| !(self.is_node_plugin && room.needs_plugins))
    }

    /// Every filter but CPU and memory.
    pub(super) fn may_use(&self, room: &Room, stays: impl Fn(&ObjectKey, &Resident) -> bool) -> bool {
        room.is_present
            && self.closure(room).is_none()
            && self.unsuited(&room.node).is_none()
            && self.conflict(room, stays).is_none()
    }

    /// Whether an allocation that is already on the node may stay under these rules. Of several that may not share
    /// the node, the first by name does.
    pub(crate) fn may_keep(&self, room: &Room, allocation: &ObjectKey) -> bool {
        let counts =
            |key: &ObjectKey, one: &Resident| !one.is_stopping && (one.job.0 != self.job.name || key < allocation);
        let obstacle = self.ineligible(&room.node).or_else(|| Some(self.conflict(room, counts)?.0));
        !matches!(
            obstacle,
            Some(Obstacle::Constraint(_) | Obstacle::Label(_) | Obstacle::Taint | Obstacle::Distinct | Obstacle::Avoid)
        )
    }
}
