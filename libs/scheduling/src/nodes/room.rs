//! One node, and what its allocations hold.

use std::collections::BTreeMap;

use orch_api::{
    Allocation, AssignedPort, ConditionType, JobName, Liveness, Node, ObjectKey, Port, PortRange, Resources, Text,
    VolumeUse,
};

use super::Obstacle;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RoomId(pub(super) usize);

/// An allocation that has not finished, even if it was told to stop.
pub(super) struct Resident {
    pub(super) job: JobName,
    pub(super) group: Text,
    pub(super) resources: Resources,
    pub(super) ports: Box<[AssignedPort]>,
    pub(super) volumes: Box<[VolumeUse]>,
    pub(super) is_stopping: bool,
    /// Volumes depend on it, whatever their users' priority.
    pub(super) is_plugin: bool,
    /// It was planned, and may never be stored.
    pub(super) is_reserved: bool,
}

/// Allocations may be seen before their node, and may outlast it.
#[derive(Default)]
pub(crate) struct Room {
    pub(crate) node: Node,
    pub(super) is_present: bool,
    /// Why it takes no work at all.
    pub(crate) closed: Option<Obstacle>,
    /// It is closed only by order, and has volumes that only a node plugin can unmount.
    pub(super) needs_plugins: bool,
    pub(super) residents: BTreeMap<ObjectKey, Resident>,
    /// The jobs that wait for allocations to stop here, with their priorities.
    pub(super) promised_to: Vec<(ObjectKey, u8)>,
    total: Resources,
    used: Resources,
    /// How often each number is held.
    ports: BTreeMap<u16, u32>,
    stray_ports: Vec<(ObjectKey, AssignedPort)>,
}

fn closure(node: &Node) -> Option<Obstacle> {
    let Node { spec, status, .. } = node;
    // A problem may concern only some work, so each group judges that for itself.
    let is_ready = status.conditions.is_true(ConditionType::Ready) || node.sickness().is_some();
    let obstacles = [
        (!is_ready || node.liveness() != Liveness::Heard, Obstacle::NotReady),
        (spec.drain.is_some(), Obstacle::Draining),
        (spec.unschedulable, Obstacle::Cordoned),
        (status.agent_stopped, Obstacle::AgentStopped),
        (status.awaiting_report, Obstacle::AwaitingReport),
    ];
    obstacles.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
}

fn needs_plugins(node: &Node) -> bool {
    let status = &node.status;
    matches!(closure(node), Some(Obstacle::Draining | Obstacle::Cordoned))
        && !(status.agent_stopped || status.awaiting_report || status.storage.volumes.is_empty())
}

fn total(node: &Node) -> Resources {
    node.allocatable() - node.status.strays.iter().map(|stray| stray.resources).sum()
}

pub(super) fn count_down<K: Ord>(counts: &mut BTreeMap<K, u32>, key: &K) {
    match counts.get_mut(key) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(key)),
    }
}

impl Room {
    /// Whether `node` is the same in all that placement reads.
    pub(super) fn is_like(&self, node: &Node) -> bool {
        fn traits(node: &Node) -> impl PartialEq {
            let Node { metadata, spec, status, .. } = node;
            (
                &metadata.labels,
                &spec.taints,
                &status.drivers,
                (&status.agent, node.machine()),
                &status.storage.plugins,
                status.capacity,
                status.reserved,
                &status.strays,
                (&status.problems, &status.failing_starts),
            )
        }
        self.is_present
            && (self.closed, self.needs_plugins, self.total) == (closure(node), needs_plugins(node), total(node))
            && traits(&self.node) == traits(node)
    }

    pub(super) fn set_node(&mut self, node: &Node) {
        (self.is_present, self.closed, self.total) = (true, closure(node), total(node));
        (self.needs_plugins, self.node) = (needs_plugins(node), node.clone());
        let held = node.status.strays.iter().flat_map(|stray| stray.ports.iter().map(move |port| (stray, port)));
        self.stray_ports =
            held.map(|(stray, port)| (ObjectKey::new(&stray.namespace, &stray.name), port.clone())).collect();
    }

    pub(super) fn free(&self) -> Resources {
        self.total - self.used
    }

    /// What would be free if this much were given back. A node that shrank may be overcommitted.
    pub(super) fn free_without(&self, released: Resources) -> Resources {
        self.total - (self.used - released)
    }

    pub(super) fn admit(&mut self, allocation: &Allocation, is_reserved: bool) {
        let spec = &allocation.spec;
        self.used = self.used + spec.resources;
        spec.ports.iter().for_each(|held| *self.ports.entry(held.port).or_default() += 1);
        let resident = Resident {
            job: spec.job.clone(),
            group: spec.group.clone(),
            resources: spec.resources,
            ports: spec.ports.as_slice().into(),
            volumes: spec.volumes.as_slice().into(),
            is_stopping: !allocation.is_wanted(),
            is_plugin: !spec.csi_plugins.is_empty(),
            is_reserved,
        };
        self.residents.insert(allocation.metadata.key(), resident);
    }

    pub(super) fn release(&mut self, key: &ObjectKey) -> Option<Resident> {
        let resident = self.residents.remove(key)?;
        self.used = self.used - resident.resources;
        resident.ports.iter().for_each(|held| count_down(&mut self.ports, &held.port));
        Some(resident)
    }

    fn clashes(&self, held: &AssignedPort, port: &Port) -> bool {
        let address = |name: &str| {
            let networks = &self.node.status.agent.as_ref()?.host_networks;
            networks.iter().find(|network| network.name == name).map(|network| &network.address)
        };
        Some(held.port) == port.r#static
            && held.protocols.iter().any(|protocol| port.protocols().contains(protocol))
            && address(&held.host_network).zip(address(&port.host_network)).is_none_or(|(one, other)| one == other)
    }

    /// The stray that holds what a static port asks for.
    pub(super) fn stray_on(&self, port: &Port) -> Option<&ObjectKey> {
        self.stray_ports.iter().find(|(_, held)| self.clashes(held, port)).map(|(stray, _)| stray)
    }

    /// The residents that hold what a static port asks for.
    pub(super) fn holders<'a>(&'a self, port: &'a Port) -> impl Iterator<Item = (&'a ObjectKey, &'a Resident)> {
        let clashes = move |held| self.clashes(held, port);
        let suspects = port.r#static.filter(|number| self.ports.contains_key(number)).map(|_| &self.residents);
        suspects.into_iter().flatten().filter(move |(_, resident)| resident.ports.iter().any(clashes))
    }

    /// The numbers in the node's range that nothing holds and `ports` does not name, from a point that `chance` picks.
    /// A fixed start would hand a number that was just given up, and that clients still dial, to the next job.
    pub(super) fn free_ports<'a>(&'a self, ports: &'a [Port], chance: u32) -> impl Iterator<Item = u16> {
        let range = self.node.status.agent.as_ref().map(|agent| agent.dynamic_ports.clone());
        let PortRange { first, last } = range.unwrap_or_default();
        let start = first + (chance % (u32::from(last.saturating_sub(first)) + 1)) as u16;
        (start..=last).chain(first..start).filter(move |number| {
            !self.ports.contains_key(number)
                && !ports.iter().any(|port| port.r#static == Some(*number))
                && !self.stray_ports.iter().any(|(_, held)| held.port == *number)
        })
    }

    pub(crate) fn assign_ports(&self, ports: &[Port], chance: u32) -> Vec<AssignedPort> {
        let mut free = self.free_ports(ports, chance);
        let assign = |port: &Port| {
            Some(AssignedPort {
                name: port.name.clone(),
                port: port.r#static.or_else(|| free.next())?,
                protocols: port.protocols().into(),
                host_network: port.host_network.clone(),
            })
        };
        ports.iter().filter_map(assign).collect()
    }
}
