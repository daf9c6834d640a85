//! Sorts nodes into classes that look the same to a group, so that its rules are tried once for each class.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Node, Text};

use super::fit::{FitIndex, Position};
use super::obstacle::Obstacle;
use super::state::{NodeId, NodeState, count_down};

/// Something about a node that a group's rules read. Groups that read the same facets share a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Facet {
    Attribute(String),
    HasLabel(String),
    /// Taints, drivers, features, problems and the agent's version, which concern every group.
    Abilities,
    /// Host paths, volumes and networks.
    HostResources,
}

impl Facet {
    fn of(&self, node: &Node) -> Option<Text> {
        let agent = node.status.agent.as_ref();
        match self {
            Self::Attribute(name) => node.attribute(name).map(Text::from),
            Self::HasLabel(key) => node.metadata.labels.get(key).is_some().then(Text::default),
            Self::Abilities => {
                let abilities = (
                    &node.spec.taints,
                    &node.status.drivers,
                    agent.map(|agent| (&agent.features, &agent.version)),
                );
                let problems = Vec::from_iter(node.problems().map(|it| (&it.reason, &it.driver, &it.namespace)));
                Some(format!("{abilities:?}{problems:?}").into())
            }
            Self::HostResources => agent.map(|agent| {
                let networks: Vec<_> = agent.host_networks.iter().map(|network| &network.name).collect();
                format!("{:?}", (&agent.host_paths, &agent.host_volumes, networks)).into()
            }),
        }
    }
}

type Values = Vec<Option<Text>>;

#[derive(Default)]
pub(crate) struct Class {
    /// Any one of them can stand for the rest.
    pub(crate) members: BTreeSet<NodeId>,
    pub(crate) open: FitIndex,
    pub(crate) closed: BTreeMap<Obstacle, u32>,
}

#[derive(Default)]
pub(crate) struct Partition {
    pub(crate) facets: Vec<Facet>,
    pub(crate) classes: Vec<Class>,
    /// In which round it was last asked for.
    pub(crate) used_in: u64,
    by_values: BTreeMap<Values, usize>,
    class_of: Vec<usize>,
    unused: Vec<usize>,
}

impl Partition {
    pub(crate) fn new(facets: Vec<Facet>) -> Self {
        Self {
            facets,
            ..Self::default()
        }
    }

    fn values(&self, state: &NodeState) -> Values {
        self.facets.iter().map(|facet| facet.of(&state.node)).collect()
    }

    pub(crate) fn add(&mut self, id: NodeId, state: &NodeState) {
        let values = self.values(state);
        let index = *self.by_values.entry(values).or_insert_with(|| {
            self.unused.pop().unwrap_or_else(|| {
                self.classes.push(Class::default());
                self.classes.len() - 1
            })
        });
        self.class_of.resize(self.class_of.len().max(id.0 + 1), 0);
        self.class_of[id.0] = index;
        let class = &mut self.classes[index];
        class.members.insert(id);
        match state.closed {
            Some(obstacle) => *class.closed.entry(obstacle).or_default() += 1,
            None => class.open.insert(Position { free: state.free(), id }),
        }
    }

    pub(crate) fn remove(&mut self, id: NodeId, state: &NodeState) {
        let index = self.class_of[id.0];
        let class = &mut self.classes[index];
        class.members.remove(&id);
        match state.closed {
            Some(obstacle) => count_down(&mut class.closed, &obstacle),
            None => class.open.remove(Position { free: state.free(), id }),
        }
        if class.members.is_empty() {
            self.by_values.remove(&self.values(state));
            self.unused.push(index);
        }
    }

    pub(crate) fn index_of(&mut self, id: NodeId) -> &mut FitIndex {
        &mut self.classes[self.class_of[id.0]].open
    }

    /// The classes whose first facets have these values, each with a member. So a group that names its node sees one.
    pub(crate) fn classes_with<'a>(&'a self, first: &'a [Option<Text>]) -> impl Iterator<Item = (usize, NodeId)> {
        let matching = self
            .by_values
            .range(first.to_vec()..)
            .take_while(|(values, _)| values.starts_with(first));
        matching.filter_map(|(_, index)| Some((*index, *self.classes[*index].members.first()?)))
    }
}
