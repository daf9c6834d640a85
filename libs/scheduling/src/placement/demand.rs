//! What one instance of a group asks of a node.

use std::collections::BTreeSet;

use orch_api::{
    Addition, Constraint, CsiPlugin, Group, Job, JobName, JobReference, Matcher, ObjectKey, Port, Resources, Text,
    Toleration, VolumeUse,
};

use super::capability::Capability;
use crate::nodes::capacity::Capacity;
use crate::nodes::partition::Facet;
use crate::nodes::volumes::VolumeNeed;

pub(crate) struct Demand {
    pub(crate) need: Resources,
    pub(crate) priority: u8,
    pub(crate) constraints: Vec<Matcher>,
    pub(crate) affinities: Vec<(Matcher, i32)>,
    pub(crate) spread: Vec<String>,
    pub(crate) capabilities: Vec<Capability>,
    /// Those that its variables read.
    pub(crate) labels: Vec<String>,
    /// The newest thing that the agent must know.
    pub(crate) agent_need: Option<Addition>,
    pub(crate) ports: Vec<Port>,
    pub(crate) volumes: Vec<VolumeNeed>,
    pub(crate) job: ObjectKey,
    pub(crate) group: Text,
    pub(crate) tolerations: Vec<String>,
    pub(crate) is_distinct: bool,
    pub(crate) is_node_plugin: bool,
    pub(crate) avoided: Vec<JobName>,
    pub(crate) avoiders: BTreeSet<(JobName, Text)>,
    pub(crate) dependencies: BTreeSet<JobName>,
}

/// What a group says of where it may run. The filters read it from here, so that a change to any of it is noticed, and
/// the instances that run are checked again.
#[derive(PartialEq)]
pub(crate) struct PlacementRules<'a> {
    constraints: &'a [Constraint],
    tolerations: &'a [Toleration],
    distinct_nodes: bool,
    avoid: &'a [JobReference],
    labels: BTreeSet<&'a str>,
}

impl<'a> PlacementRules<'a> {
    pub(crate) fn of(group: &'a Group) -> Self {
        Self {
            constraints: &group.constraints,
            tolerations: &group.tolerations,
            distinct_nodes: group.distinct_nodes,
            avoid: &group.avoid,
            labels: group.labels_read(),
        }
    }
}

/// On what a constraint is tried.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// One node of each class.
    Class,
    /// Each node that is tried. A test such as `node.name != a` would put each in a class of its own.
    Node,
}

impl Scope {
    pub(crate) fn of(matcher: &Matcher) -> Self {
        let is_unique = matches!(matcher.attribute(), "node.name" | "node.address");
        if is_unique && matcher.only_match().is_none() {
            Self::Node
        } else {
            Self::Class
        }
    }
}

impl Demand {
    /// `group` may be from an earlier version of `job`.
    pub(crate) fn new(job: &Job, group: &Group, capacity: &Capacity) -> Self {
        Self::of_slot(job, group, 0, capacity)
    }

    /// Only their volumes set the slots apart. What it knows of those is valid until the next placement.
    pub(crate) fn of_slot(job: &Job, group: &Group, index: u32, capacity: &Capacity) -> Self {
        let PlacementRules {
            constraints,
            tolerations,
            distinct_nodes,
            avoid,
            labels,
        } = PlacementRules::of(group);
        let affinities = group
            .affinities
            .iter()
            .map(|one| Some((Matcher::new(&one.condition()).ok()?, one.weight)));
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
            constraints: constraints.iter().flat_map(Matcher::new).collect(),
            affinities: affinities.flatten().collect(),
            spread: group.spread.iter().map(|spread| spread.attribute.clone()).collect(),
            capabilities: Capability::needed_by(job, group),
            labels: labels.into_iter().map(String::from).collect(),
            ports: group.published_ports().cloned().collect(),
            volumes,
            job: job.metadata.key(),
            group: group.name.clone(),
            tolerations: tolerations.iter().map(|toleration| toleration.key.clone()).collect(),
            is_distinct: distinct_nodes || job.spec.r#type.is_per_node(),
            is_node_plugin: job.spec.r#type.is_per_node()
                && group
                    .tasks
                    .iter()
                    .flat_map(|task| &task.csi_plugin)
                    .any(CsiPlugin::serves_node),
            avoided: avoid.iter().map(|avoided| avoided.job.clone()).collect(),
            avoiders: capacity.jobs.avoiders_of(&job.metadata.key()),
            dependencies: capacity.jobs.dependencies_of(job),
        }
    }

    pub(crate) fn has_volumes(&self) -> bool {
        !self.volumes.is_empty()
    }

    pub(crate) fn volume_uses(&self) -> Vec<VolumeUse> {
        self.volumes.iter().map(|need| need.usage.clone()).collect()
    }

    /// The constraints that allow one value, by attribute.
    pub(crate) fn pins(&self) -> Vec<(usize, &Matcher)> {
        let mut pins: Vec<_> = self
            .constraints
            .iter()
            .enumerate()
            .filter(|(_, one)| one.only_match().is_some())
            .collect();
        pins.sort_by_key(|(_, matcher)| matcher.attribute());
        pins
    }

    /// All that the rules read of a node, beginning with the attributes of the `pins`.
    pub(crate) fn facets(&self) -> Vec<Facet> {
        let loose = self
            .constraints
            .iter()
            .filter(|one| one.only_match().is_none() && Scope::of(one) == Scope::Class);
        let tested = loose
            .chain(self.affinities.iter().map(|(matcher, _)| matcher))
            .map(Matcher::attribute);
        let others: BTreeSet<_> = tested.chain(self.spread.iter().map(String::as_str)).collect();
        let attributes = self
            .pins()
            .into_iter()
            .map(|(_, matcher)| matcher.attribute())
            .chain(others);
        let asks_host = self.capabilities.iter().any(Capability::is_host_resource);
        let facets = attributes
            .map(|name| Facet::Attribute(name.into()))
            .chain([Facet::Abilities]);
        facets
            .chain(asks_host.then_some(Facet::HostResources))
            .chain(self.labels.iter().cloned().map(Facet::HasLabel))
            .collect()
    }

    /// Whether two instances can be on one node.
    pub(crate) fn may_share_node(&self) -> bool {
        !self.is_distinct && !self.has_volumes() && self.ports.iter().all(|port| port.r#static.is_none())
    }
}
