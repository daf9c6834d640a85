//! The node's health, as the agent's parts set and read it.

use orch_agent_core::node::NodeHealth;
use tokio::sync::watch;

use crate::table::SharedTable;

#[derive(Clone)]
pub(crate) struct SharedHealth {
    health: watch::Sender<NodeHealth>,
    table: SharedTable,
}

impl SharedHealth {
    pub(crate) fn new(table: SharedTable) -> Self {
        Self {
            health: watch::Sender::default(),
            table,
        }
    }

    pub(crate) fn get(&self) -> NodeHealth {
        self.health.borrow().clone()
    }

    pub(crate) fn changes(&self) -> watch::Receiver<NodeHealth> {
        self.health.subscribe()
    }

    /// Wakes every allocation if that makes a difference.
    pub(crate) fn change(&self, change: impl FnOnce(&mut NodeHealth)) {
        let has_changed = self.health.send_if_modified(|health| {
            let before = health.clone();
            change(health);
            *health != before
        });
        if has_changed {
            self.table.lock().wake_all();
        }
    }
}
