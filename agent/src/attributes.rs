//! What `${node.ATTRIBUTE}` reads. It is stored, for starts while the API is away.

use std::sync::Arc;

use orch_api::{Node, NodeStatus};
use parking_lot::Mutex;

use crate::state::{State, StateError, Stored};
use crate::table::SharedTable;

const SETTING: &str = "node";

pub(crate) struct NodeAttributes {
    node: Mutex<Arc<Node>>,
    state: Arc<State>,
    table: SharedTable,
}

impl NodeAttributes {
    pub(crate) fn new(stored: &Stored, state: Arc<State>, table: SharedTable) -> Result<Self, StateError> {
        Ok(Self {
            node: Mutex::new(stored.setting(SETTING)?.unwrap_or_default()),
            state,
            table,
        })
    }

    /// As last seen, perhaps by an earlier run.
    pub(crate) fn get(&self) -> Arc<Node> {
        self.node.lock().clone()
    }

    pub(crate) fn update(&self, Node { metadata, status, .. }: &Node) {
        let NodeStatus { capacity, reserved, .. } = *status;
        let status = NodeStatus {
            capacity,
            reserved,
            agent: status.agent.clone(),
            ..NodeStatus::default()
        };
        let mut node = Node {
            status,
            ..Node::default()
        };
        node.metadata.name = metadata.name.clone();
        node.metadata.labels = metadata.labels.clone();
        if **self.node.lock() != node {
            self.state.set(SETTING, &node);
            *self.node.lock() = Arc::new(node);
            // Their services may have a new address.
            self.table.lock().wake_all();
        }
    }
}
