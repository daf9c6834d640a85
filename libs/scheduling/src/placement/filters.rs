//! Every filter that a node must pass.
//!
//! One that reads only the Node belongs in `unsuited`, and what it reads must be among the demand's `facets`. One that
//! also depends on what else is placed belongs in `conflict`.

use orch_api::{Matcher, Node, NodeProblem, ObjectKey, Resources};

use super::capability::Capability;
use super::demand::{Demand, Scope};
use crate::nodes::obstacle::Obstacle;
use crate::nodes::state::{AllocationEntry, NodeState, Origin};
use crate::nodes::volumes::VolumeNeed;

impl Demand {
    fn failed_constraint(&self, node: &Node, scope: Scope) -> Option<Obstacle> {
        let fails = |one: &Matcher| Scope::of(one) == scope && !one.matches(node.attribute(one.attribute()).as_deref());
        self.constraints.iter().position(fails).map(Obstacle::Constraint)
    }

    pub(crate) fn untolerated<'a>(&self, node: &'a Node) -> Option<&'a String> {
        node.spec
            .taints
            .iter()
            .map(|taint| &taint.key)
            .find(|key| !self.tolerations.contains(key))
    }

    /// Why no node of this one's class will do.
    pub(crate) fn unsuited(&self, node: &Node) -> Option<Obstacle> {
        if let Some(obstacle) = self.failed_constraint(node, Scope::Class) {
            return Some(obstacle);
        }
        if self.untolerated(node).is_some() {
            return Some(Obstacle::Taint);
        }
        if !node.serves(&self.job.namespace) {
            return Some(Obstacle::OtherNamespace);
        }
        if let Some(index) = self
            .capabilities
            .iter()
            .position(|capability| !capability.is_provided_by(node))
        {
            return Some(Obstacle::Capability(index));
        }
        if let Some(index) = self
            .labels
            .iter()
            .position(|key| node.metadata.labels.get(key).is_none())
        {
            return Some(Obstacle::Label(index));
        }
        if self.agent_need.as_ref().is_some_and(|need| !node.knows(&need.since)) {
            return Some(Obstacle::OlderAgent);
        }
        self.problem_of(node).is_some().then_some(Obstacle::Sick)
    }

    /// The first that concerns this work. A node plugin is spared, as volumes cannot leave a sick node without it.
    pub(crate) fn problem_of<'a>(&self, node: &'a Node) -> Option<&'a NodeProblem> {
        if self.is_node_plugin {
            return None;
        }
        let uses = |driver: &str| {
            self.capabilities
                .iter()
                .any(|capability| matches!(capability, Capability::Driver(own) if own.as_str() == driver))
        };
        node.problems().find(|NodeProblem { driver, namespace, .. }| {
            (driver.is_empty() || uses(driver)) && (namespace.is_empty() || *namespace == self.job.namespace)
        })
    }

    /// What a message names for an obstacle that the node itself is.
    pub(crate) fn example(&self, obstacle: Obstacle, node: &Node) -> Option<String> {
        match obstacle {
            Obstacle::Taint => self.untolerated(node).cloned(),
            Obstacle::Sick => self
                .problem_of(node)
                .map(|problem| format!("{}: {}", node.name(), problem.message)),
            _ => None,
        }
    }

    /// Why this node will not do, however empty and ready it is.
    pub(crate) fn ineligible(&self, node: &Node) -> Option<Obstacle> {
        self.failed_constraint(node, Scope::Node)
            .or_else(|| self.unsuited(node))
    }

    /// Why a node of a suitable class will not do, even with CPU and memory to spare, and the allocation that is in
    /// the way. Only the allocations that stay count.
    pub(crate) fn conflict<'a>(
        &'a self,
        state: &'a NodeState,
        stays: impl Fn(&ObjectKey, &AllocationEntry) -> bool,
    ) -> Option<(Obstacle, Option<&'a ObjectKey>)> {
        if let Some(obstacle) = self.failed_constraint(&state.node, Scope::Node) {
            return Some((obstacle, None));
        }
        // Even one that is leaving has made the node its namespace's, though the agent has yet to say so.
        if state.node.awaits_its_namespace() && state.allocations.keys().any(|key| key.namespace != self.job.namespace)
        {
            return Some((Obstacle::OtherNamespace, None));
        }
        if self.is_distinct || !self.avoided.is_empty() || !self.avoiders.is_empty() {
            let neighbours = state
                .allocations
                .iter()
                .filter(|(key, one)| key.namespace == self.job.namespace && stays(key, one));
            for (key, AllocationEntry { job, group, .. }) in neighbours {
                if self.is_distinct && (&job.0, group) == (&self.job.name, &self.group) {
                    return Some((Obstacle::Distinct, Some(key)));
                }
                if self.avoided.contains(job) || self.avoiders.contains(&(job.clone(), group.clone())) {
                    return Some((Obstacle::Avoid, Some(key)));
                }
            }
        }
        for (index, port) in self.ports.iter().enumerate() {
            let entry = state.users_of(port).find(|(key, entry)| stays(key, entry));
            if let Some(user) = entry.map(|(key, _)| key).or_else(|| state.stray_on(port)) {
                return Some((Obstacle::Port(index), Some(user)));
            }
        }
        if let Some(conflict) = VolumeNeed::conflict(&self.volumes, state, &stays) {
            return Some(conflict);
        }
        if let Some((job, _)) = state
            .nominated_for
            .iter()
            .find(|(_, priority)| *priority > self.priority)
        {
            return Some((Obstacle::Nominated, Some(job)));
        }
        let dynamic = self.ports.iter().filter(|port| port.r#static.is_none()).count();
        if dynamic == 0 || state.free_ports(&self.ports, 0).nth(dynamic - 1).is_some() {
            return None;
        }
        let leaving = state.allocations.iter().filter(|(key, entry)| !stays(key, entry));
        let returned = leaving.map(|(_, entry)| entry.ports.len()).sum::<usize>();
        (state.free_ports(&self.ports, 0).count() + returned < dynamic).then_some((Obstacle::NoFreePort, None))
    }

    pub(crate) fn shortage(&self, free: Resources) -> Option<Obstacle> {
        if free.memory < self.need.memory {
            Some(Obstacle::Memory)
        } else if free.cpu < self.need.cpu {
            Some(Obstacle::Cpu)
        } else {
            None
        }
    }

    /// Every filter at once, as if the allocation `without` had ended.
    pub(crate) fn fits(&self, state: &NodeState, without: Option<&ObjectKey>) -> bool {
        let released = without
            .and_then(|key| state.allocations.get(key))
            .map(|entry| entry.resources);
        self.need.fits_in(state.free_without(released.unwrap_or_default()))
            && self.may_use(state, |key, _| Some(key) != without)
    }

    /// Why the node takes no such work now.
    pub(crate) fn closed_reason(&self, state: &NodeState) -> Option<Obstacle> {
        if self.is_node_plugin && state.needs_plugins {
            None
        } else {
            state.closed
        }
    }

    /// Every filter but CPU and memory.
    pub(crate) fn may_use(&self, state: &NodeState, stays: impl Fn(&ObjectKey, &AllocationEntry) -> bool) -> bool {
        state.is_present
            && self.closed_reason(state).is_none()
            && self.unsuited(&state.node).is_none()
            && self.conflict(state, stays).is_none()
    }

    /// Whether an allocation that is already on the node may stay under these rules. Of several that may not share
    /// the node, the first by name does.
    pub(crate) fn may_keep(&self, state: &NodeState, allocation: &ObjectKey) -> bool {
        let counts = |key: &ObjectKey, one: &AllocationEntry| {
            !one.is_stopping && one.origin != Origin::Failed && (one.job.0 != self.job.name || key < allocation)
        };
        let obstacle = self
            .ineligible(&state.node)
            .or_else(|| Some(self.conflict(state, counts)?.0));
        !matches!(
            obstacle,
            Some(Obstacle::Constraint(_) | Obstacle::Label(_) | Obstacle::Taint | Obstacle::Distinct | Obstacle::Avoid)
        )
    }
}
