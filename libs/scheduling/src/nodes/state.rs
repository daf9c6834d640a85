//! One node, and what its allocations use.

use std::collections::BTreeMap;

use orch_api::{
    Allocation, AssignedPort, ConditionType, JobName, Liveness, Node, NodePhase, ObjectKey, Port, PortRange, Resources,
    Text, VolumeUse,
};

use super::obstacle::Obstacle;

/// A position in the list of node states. It is used again once the node and its allocations are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeId(pub(crate) usize);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// A stored allocation or a placeholder, which outlasts the round.
    Kept,
    /// One that may never be stored.
    Planned,
    /// One that has failed, and keeps its place for its replacement. Nothing must stop to free that.
    Failed,
}

/// An allocation that has not finished, even if it was told to stop, or one that awaits its replacement.
pub(crate) struct AllocationEntry {
    pub(crate) job: JobName,
    pub(crate) group: Text,
    pub(crate) resources: Resources,
    pub(crate) ports: Box<[AssignedPort]>,
    pub(crate) volumes: Box<[VolumeUse]>,
    pub(crate) is_stopping: bool,
    /// Volumes depend on it, whatever their users' priority.
    pub(crate) is_plugin: bool,
    pub(crate) origin: Origin,
}

/// Allocations may be seen before their node, and may outlast it.
#[derive(Default)]
pub(crate) struct NodeState {
    pub(crate) node: Node,
    pub(crate) is_present: bool,
    /// Why it takes no work at all.
    pub(crate) closed: Option<Obstacle>,
    /// It is closed only by order, and has volumes that only a node plugin can unmount.
    pub(crate) needs_plugins: bool,
    /// It is closed while its agent restarts, or after a silence that may have been the control plane's.
    pub(crate) is_in_doubt: bool,
    pub(crate) allocations: BTreeMap<ObjectKey, AllocationEntry>,
    /// The jobs that wait for allocations to stop here, with their priorities.
    pub(crate) nominated_for: Vec<(ObjectKey, u8)>,
    total: Resources,
    used: Resources,
    /// How often each number is in use.
    ports: BTreeMap<u16, u32>,
    stray_ports: Vec<(ObjectKey, AssignedPort)>,
}

fn closed_reason(node: &Node) -> Option<Obstacle> {
    let Node { spec, status, .. } = node;
    // A problem may concern only some work, so each group judges that for itself.
    let is_ready = status.conditions.is_true(ConditionType::Ready) || node.current_problem().is_some();
    if !is_ready || node.liveness() != Liveness::Heard {
        Some(Obstacle::NotReady)
    } else if spec.drain.is_some() {
        Some(Obstacle::Draining)
    } else if spec.unschedulable {
        Some(Obstacle::Cordoned)
    } else if status.agent_stopped {
        Some(Obstacle::AgentStopped)
    } else if status.awaiting_report {
        Some(Obstacle::AwaitingReport)
    } else {
        None
    }
}

fn needs_plugins(node: &Node) -> bool {
    let status = &node.status;
    matches!(closed_reason(node), Some(Obstacle::Draining | Obstacle::Cordoned))
        && !(status.agent_stopped || status.awaiting_report || status.storage.volumes.is_empty())
}

fn is_in_doubt(node: &Node) -> bool {
    let status = &node.status;
    match node.liveness() {
        Liveness::Held => true,
        Liveness::Heard => status.phase == NodePhase::Disconnected || status.awaiting_report || status.agent_stopped,
        Liveness::NeverHeard | Liveness::Expired => false,
    }
}

fn total(node: &Node) -> Resources {
    node.allocatable() - node.status.strays.iter().map(|stray| stray.resources).sum()
}

pub(crate) fn count_down<K: Ord>(counts: &mut BTreeMap<K, u32>, key: &K) {
    match counts.get_mut(key) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(key)),
    }
}

impl NodeState {
    /// Whether `node` is the same in all that placement reads.
    pub(crate) fn is_like(&self, node: &Node) -> bool {
        fn placement_view(node: &Node) -> impl PartialEq {
            let Node {
                metadata, spec, status, ..
            } = node;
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
            && self.closed == closed_reason(node)
            && self.needs_plugins == needs_plugins(node)
            && self.is_in_doubt == is_in_doubt(node)
            && self.total == total(node)
            && placement_view(&self.node) == placement_view(node)
    }

    pub(crate) fn set_node(&mut self, node: &Node) {
        self.is_present = true;
        self.closed = closed_reason(node);
        self.total = total(node);
        self.needs_plugins = needs_plugins(node);
        self.is_in_doubt = is_in_doubt(node);
        self.node = node.clone();
        self.stray_ports.clear();
        for stray in &node.status.strays {
            for port in &stray.ports {
                self.stray_ports
                    .push((ObjectKey::new(&stray.namespace, &stray.name), port.clone()));
            }
        }
    }

    pub(crate) fn free(&self) -> Resources {
        self.total - self.used
    }

    /// What would be free if this much were given back. A node that shrank may be overcommitted.
    pub(crate) fn free_without(&self, released: Resources) -> Resources {
        self.total - (self.used - released)
    }

    /// The failed allocations whose room has gone to other work.
    pub(crate) fn lost_places(&self) -> Vec<ObjectKey> {
        let staying = self
            .allocations
            .values()
            .filter(|entry| entry.origin == Origin::Kept && !entry.is_stopping);
        let mut free = self.total - staying.map(|entry| entry.resources).sum();
        let mut lost = Vec::new();
        for (key, entry) in self
            .allocations
            .iter()
            .filter(|(_, entry)| entry.origin == Origin::Failed)
        {
            if entry.resources.fits_in(free) {
                free = free - entry.resources;
            } else {
                lost.push(key.clone());
            }
        }
        lost
    }

    pub(crate) fn admit(&mut self, allocation: &Allocation, origin: Origin) {
        let spec = &allocation.spec;
        self.used = self.used + spec.resources;
        for used in &spec.ports {
            *self.ports.entry(used.port).or_default() += 1;
        }
        let entry = AllocationEntry {
            job: spec.job.clone(),
            group: spec.group.clone(),
            resources: spec.resources,
            ports: spec.ports.as_slice().into(),
            volumes: if origin == Origin::Failed {
                Box::default()
            } else {
                spec.volumes.as_slice().into()
            },
            is_stopping: !allocation.is_wanted(),
            is_plugin: !spec.csi_plugins.is_empty(),
            origin,
        };
        self.allocations.insert(allocation.metadata.key(), entry);
    }

    pub(crate) fn release(&mut self, key: &ObjectKey) -> Option<AllocationEntry> {
        let entry = self.allocations.remove(key)?;
        self.used = self.used - entry.resources;
        for used in &entry.ports {
            count_down(&mut self.ports, &used.port);
        }
        Some(entry)
    }

    fn clashes(&self, used: &AssignedPort, port: &Port) -> bool {
        let address = |name: &str| {
            let networks = &self.node.status.agent.as_ref()?.host_networks;
            networks
                .iter()
                .find(|network| network.name == name)
                .map(|network| &network.address)
        };
        Some(used.port) == port.r#static
            && used
                .protocols
                .iter()
                .any(|protocol| port.protocols().contains(protocol))
            && address(&used.host_network)
                .zip(address(&port.host_network))
                .is_none_or(|(one, other)| one == other)
    }

    /// The stray that uses what a static port asks for.
    pub(crate) fn stray_on(&self, port: &Port) -> Option<&ObjectKey> {
        self.stray_ports
            .iter()
            .find(|(_, used)| self.clashes(used, port))
            .map(|(stray, _)| stray)
    }

    /// The allocations that use what a static port asks for.
    pub(crate) fn users_of<'a>(&'a self, port: &'a Port) -> impl Iterator<Item = (&'a ObjectKey, &'a AllocationEntry)> {
        let clashes = move |used| self.clashes(used, port);
        let is_in_use = port.r#static.is_some_and(|number| self.ports.contains_key(&number));
        let suspects = is_in_use.then_some(&self.allocations);
        suspects
            .into_iter()
            .flatten()
            .filter(move |(_, entry)| entry.ports.iter().any(clashes))
    }

    /// The numbers in the node's range that nothing uses and `ports` does not name, from a point that `seed` picks.
    /// A fixed start would hand a number that was just given up, and that clients still dial, to the next job.
    pub(crate) fn free_ports<'a>(&'a self, ports: &'a [Port], seed: u32) -> impl Iterator<Item = u16> {
        let range = self.node.status.agent.as_ref().map(|agent| agent.dynamic_ports.clone());
        let PortRange { first, last } = range.unwrap_or_default();
        let start = first + (seed % (u32::from(last.saturating_sub(first)) + 1)) as u16;
        (start..=last).chain(first..start).filter(move |number| {
            !self.ports.contains_key(number)
                && !ports.iter().any(|port| port.r#static == Some(*number))
                && !self.stray_ports.iter().any(|(_, used)| used.port == *number)
        })
    }

    pub(crate) fn assign_ports(&self, ports: &[Port], seed: u32) -> Vec<AssignedPort> {
        let mut free = self.free_ports(ports, seed);
        let assign = |port: &Port| {
            Some(AssignedPort {
                name: port.name.clone(),
                port: port.r#static.or_else(|| free.next())?,
                protocols: port.protocols().into(),
                host_network: port.host_network.clone(),
            })
        };
        ports
            .iter()
            .filter(|port| port.is_published())
            .filter_map(assign)
            .collect()
    }
}
