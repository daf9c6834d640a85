//! What `${node.ATTRIBUTE}` reads.

use orch_api::{Node, NodeStatus};

/// The part of the Node that has the attributes. None until the agent has described it: one that was just made anew
/// lacks its labels and its address.
pub fn attributes_of(Node { metadata, status, .. }: &Node) -> Option<Node> {
    let mut node = Node {
        status: NodeStatus {
            capacity: status.capacity,
            reserved: status.reserved,
            agent: Some(status.agent.clone()?),
            ..NodeStatus::default()
        },
        ..Node::default()
    };
    node.metadata.name = metadata.name.clone();
    node.metadata.labels = metadata.labels.clone();
    Some(node)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_has_attributes_once_its_agent_has_described_it() {
        let mut node = Node::default();
        assert_eq!(attributes_of(&node), None);
        node.status.agent = Some(Default::default());
        assert_eq!(attributes_of(&node), Some(node));
    }
}
