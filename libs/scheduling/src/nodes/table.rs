//! Finds a node's state by name, by uid, or through a partition by how much it has free.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use orch_api::{Allocation, Node, NodeName, Uid};

use super::fit::Position;
use super::partition::{Facet, Partition};
use super::state::{NodeId, NodeState};

/// Each placement updates every partition, so those that were not used lately are dropped.
const PARTITIONS_KEPT: usize = 24;

#[derive(Default)]
pub(crate) struct NodeTable {
    states: Vec<NodeState>,
    unused: Vec<NodeId>,
    by_uid: BTreeMap<Uid, NodeId>,
    by_name: BTreeMap<NodeName, NodeId>,
    pub(crate) partitions: Vec<Partition>,
    round: u64,
}

impl NodeTable {
    /// Whether it has this node already, the same in all that placement reads.
    pub(super) fn has_like(&self, name: &NodeName, node: &Node) -> bool {
        self.named(name)
            .is_some_and(|id| self.id_of(node.metadata.uid) == Some(id) && self.state(id).is_like(node))
    }

    pub(super) fn insert(&mut self, name: &NodeName, node: &Node) -> NodeId {
        let id = self.id_or_insert(node.metadata.uid);
        self.states[id.0].set_node(node);
        for partition in &mut self.partitions {
            partition.add(id, &self.states[id.0]);
        }
        self.by_name.insert(name.clone(), id);
        id
    }

    /// Its state stays for as long as it has allocations.
    pub(super) fn remove(&mut self, name: &NodeName) {
        let Some(id) = self.by_name.remove(name) else { return };
        for partition in &mut self.partitions {
            partition.remove(id, &self.states[id.0]);
        }
        self.states[id.0].is_present = false;
        self.forget_if_empty(id);
    }

    pub(super) fn begin_round(&mut self) {
        self.round += 1;
        self.partitions.sort_by_key(|partition| Reverse(partition.used_in));
        self.partitions.truncate(PARTITIONS_KEPT);
    }

    /// A change to what it has free must go through [`Self::resize`].
    pub(super) fn state_mut(&mut self, id: NodeId) -> &mut NodeState {
        &mut self.states[id.0]
    }

    /// Changes what is on a node, and moves it in the indexes to match.
    pub(super) fn resize<T>(&mut self, id: NodeId, change: impl FnOnce(&mut NodeState) -> T) -> T {
        let state = &mut self.states[id.0];
        let before = state.free();
        let outcome = change(state);
        if state.is_present && state.closed.is_none() && state.free() != before {
            for index in self.partitions.iter_mut().map(|partition| partition.index_of(id)) {
                index.remove(Position { free: before, id });
                index.insert(Position { free: state.free(), id });
            }
        }
        outcome
    }

    pub(super) fn id_or_insert(&mut self, uid: Uid) -> NodeId {
        *self.by_uid.entry(uid).or_insert_with(|| {
            let id = self.unused.pop().unwrap_or(NodeId(self.states.len()));
            self.states
                .resize_with(self.states.len().max(id.0 + 1), NodeState::default);
            self.states[id.0].node.metadata.uid = uid;
            id
        })
    }

    pub(super) fn forget_if_empty(&mut self, id: NodeId) {
        let state = &mut self.states[id.0];
        if !state.is_present && state.allocations.is_empty() {
            self.by_uid.remove(&std::mem::take(state).node.metadata.uid);
            self.unused.push(id);
        }
    }

    pub(super) fn id_of(&self, node: Uid) -> Option<NodeId> {
        self.by_uid.get(&node).copied()
    }

    pub(crate) fn state(&self, id: NodeId) -> &NodeState {
        &self.states[id.0]
    }

    /// None if its node is gone, even when another has that name.
    pub(crate) fn node_of(&self, allocation: &Allocation) -> Option<NodeId> {
        self.id_of(allocation.spec.node_uid)
            .filter(|id| self.state(*id).is_present)
    }

    pub(crate) fn named(&self, node: &NodeName) -> Option<NodeId> {
        self.by_name.get(node).copied()
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&NodeName, NodeId)> {
        self.by_name.iter().map(|(name, id)| (name, *id))
    }

    /// The index of the partition, which is valid for this round.
    pub(crate) fn partition(&mut self, facets: &[Facet]) -> usize {
        let index = self
            .partitions
            .iter()
            .position(|partition| partition.facets == facets)
            .unwrap_or_else(|| {
                let mut partition = Partition::new(facets.into());
                for id in self.by_name.values() {
                    partition.add(*id, &self.states[id.0]);
                }
                self.partitions.push(partition);
                self.partitions.len() - 1
            });
        self.partitions[index].used_in = self.round;
        index
    }
}
