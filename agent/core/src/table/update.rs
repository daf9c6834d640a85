//! What the cluster's feed brings to the table, and what follows from a change to it.

use orch_api::{Allocation, Node, Release, ResourceVersion, Uid, Unknown};

use crate::assignment::Assignment;

#[derive(Clone, Debug, Default)]
pub struct Update {
    /// `changes` is all that the cluster has for this node.
    pub reset: bool,
    pub changes: Vec<Change>,
    pub version: ResourceVersion,
    /// Nothing may be reported that came after this.
    pub cluster_version: Release,
}

#[derive(Clone, Debug)]
pub enum Change {
    Node(Box<Node>),
    NodeDeleted,
    Allocation(Box<Allocation>),
    /// It has a value that this build does not know.
    UnreadableAllocation(Box<Allocation>, Unknown),
    AllocationDeleted(Uid),
}

impl From<Node> for Change {
    fn from(node: Node) -> Self {
        Self::Node(node.into())
    }
}

impl From<Allocation> for Change {
    fn from(allocation: Allocation) -> Self {
        Self::Allocation(allocation.into())
    }
}

/// An allocation that is new to this node, and needs a runner.
#[derive(Debug)]
pub struct Arrival {
    pub assignment: Assignment,
    pub in_doubt: bool,
}

/// Who must hear of the table's changes since these were last taken.
#[derive(Debug, Default)]
pub struct Effects {
    /// The allocations whose runners must reconcile.
    pub woken: Vec<Uid>,
    pub finished: Vec<Uid>,
    /// There may be something to report, of an allocation or of the node.
    pub has_news: bool,
    /// Events wait to be sent.
    pub has_events: bool,
}
