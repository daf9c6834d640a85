//! Keeps a restore from reviving the credentials of deleted Nodes.

use std::collections::BTreeMap;

use orch_api::{Kind, Node, Text, Time, Uid};
use orch_state::{Filter, State};

/// The live cluster's Nodes, each with the time before which its credentials are refused.
pub(crate) struct LiveNodes(BTreeMap<(Text, Uid), Option<Time>>);

impl LiveNodes {
    pub(crate) fn of(live: &State) -> Self {
        let all = Filter::all(Kind::Node);
        let nodes = live.select(&all).filter(|entry| !entry.deleting).map(|entry| {
            let revoked_at = live.node_credentials_revoked_at(&entry.key);
            ((entry.key.name.clone(), entry.uid), revoked_at)
        });
        Self(nodes.collect())
    }

    /// For a Node from an earlier time of the live cluster. One that has been deleted since comes back, since its work
    /// may still run, but its agent needs the join token.
    pub(crate) fn keep_revoked(&self, node: &mut Node, now: Time) {
        let revoked_at = match self.0.get(&(node.metadata.name.clone(), node.metadata.uid)) {
            Some(revoked_at) => *revoked_at,
            None if node.spec.enrolment.is_empty() => None,
            None => Some(now),
        };
        if let Some(at) = revoked_at.max(node.credentials_revoked_at()) {
            node.metadata
                .annotations
                .insert(Node::REVOKED_ANNOTATION, &at.to_string());
        }
    }
}
