//! Sorts nodes into classes that look the same to a group, so that its rules are tried once for each class.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Node, Text};

use super::fit::FitIndex;
use super::room::count_down;
use super::{Obstacle, Room, RoomId};

/// Something about a node that a group's rules read. Groups that read the same facets share a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Facet {
    Attribute(String),
    HasLabel(String),
    /// Taints, drivers, features, problems and the agent's version, which concern every group.
    Abilities,
    /// Host paths, volumes and networks.
    Offers,
}

impl Facet {
    fn of(&self, node: &Node) -> Option<Text> {
        let agent = node.status.agent.as_ref();
        match self {
            Self::Attribute(name) => node.attribute(name).map(Text::from),
            Self::HasLabel(key) => node.metadata.labels.get(key).map(|_| Text::default()),
            Self::Abilities => {
                let abilities =
                    (&node.spec.taints, &node.status.drivers, agent.map(|agent| (&agent.features, &agent.version)));
                let problems = Vec::from_iter(node.problems().map(|it| (&it.reason, &it.driver, &it.namespace)));
                Some(format!("{abilities:?}{problems:?}").into())
            }
            Self::Offers => agent.map(|agent| {
                let networks: Vec<_> = agent.host_networks.iter().map(|network| &network.name).collect();
                format!("{:?}", (&agent.host_paths, &agent.host_volumes, networks)).into()
            }),
        }
    }
}

type Values = Vec<Option<Text>>;

#[derive(Default)]
pub(super) struct Class {
    /// Any one of them can stand for the rest.
    pub(super) members: BTreeSet<RoomId>,
    pub(super) open: FitIndex,
    pub(super) closed: BTreeMap<Obstacle, u32>,
}

pub(super) struct Partition {
    pub(super) facets: Vec<Facet>,
    pub(super) classes: Vec<Class>,
    /// In which round it was last asked for.
    pub(super) used_in: u64,
    by_values: BTreeMap<Values, usize>,
    class_of: Vec<usize>,
    unused: Vec<usize>,
}

impl Partition {
    pub(super) fn new(facets: Vec<Facet>) -> Self {
        let (classes, class_of, unused) = Default::default();
        Self { facets, classes, used_in: 0, by_values: BTreeMap::new(), class_of, unused }
    }

    fn values(&self, room: &Room) -> Values {
        self.facets.iter().map(|facet| facet.of(&room.node)).collect()
    }

    pub(super) fn add(&mut self, id: RoomId, room: &Room) {
        let values = self.values(room);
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
        match room.closed {
            Some(obstacle) => *class.closed.entry(obstacle).or_default() += 1,
            None => class.open.insert((room.free(), id)),
        }
    }

    pub(super) fn remove(&mut self, id: RoomId, room: &Room) {
        let index = self.class_of[id.0];
        let class = &mut self.classes[index];
        class.members.remove(&id);
        match room.closed {
            Some(obstacle) => count_down(&mut class.closed, &obstacle),
            None => class.open.remove((room.free(), id)),
        }
        if class.members.is_empty() {
            self.by_values.remove(&self.values(room));
            self.unused.push(index);
        }
    }

    pub(super) fn index_of(&mut self, id: RoomId) -> &mut FitIndex {
        &mut self.classes[self.class_of[id.0]].open
    }

    /// The classes whose first facets have these values, each with a member. So a group that names its node sees one.
    pub(super) fn classes_with<'a>(&'a self, first: &'a [Option<Text>]) -> impl Iterator<Item = (usize, RoomId)> {
        let matching = self.by_values.range(first.to_vec()..).take_while(|(values, _)| values.starts_with(first));
        matching.filter_map(|(_, index)| Some((*index, *self.classes[*index].members.first()?)))
    }
}
