//! What `${node.ATTRIBUTE}` reads. It is stored, for starts while the API is away.

use std::sync::Arc;

use orch_agent_core::node::attributes_of;
use orch_api::Node;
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

    pub(crate) fn update(&self, node: &Node) {
        if let Some(node) = attributes_of(node)
            && **self.node.lock() != node
        {
            self.state.set(SETTING, &node);
            *self.node.lock() = Arc::new(node);
            // Their services may have a new address.
            self.table.lock().wake_all();
        }
    }
}
