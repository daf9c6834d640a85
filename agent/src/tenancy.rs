//! Keeps the namespaces that the node serves stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use orch_agent_core::node::{Admission, Tenancy, TenancyRule};
use parking_lot::Mutex;

use crate::state::{State, StateError, Stored, Ticket};

const SETTING: &str = "namespaces";

pub(crate) struct ServedNamespaces {
    tenancy: Mutex<Tenancy>,
    state: Arc<State>,
}

/// Those that the node has served, as far as its state says.
pub(crate) fn stored_namespaces(stored: &Stored) -> Result<BTreeSet<String>, StateError> {
    let mut served: BTreeSet<_> = stored.setting(SETTING)?.unwrap_or_default();
    served.extend(
        stored
            .have_run()
            .map(|record| record.assignment.key.namespace.to_string()),
    );
    Ok(served)
}

impl ServedNamespaces {
    pub(crate) fn new(rule: TenancyRule, earlier: BTreeSet<String>, state: Arc<State>) -> Self {
        let namespaces = Self {
            tenancy: Mutex::new(Tenancy::new(rule, earlier)),
            state,
        };
        namespaces.store();
        namespaces
    }

    fn store(&self) -> Ticket {
        self.tenancy
            .lock()
            .served()
            .map(|served| self.state.set(SETTING, served))
            .unwrap_or_default()
    }

    /// If the namespace thereby becomes the node's, this returns once that is stored.
    pub(crate) async fn admit(&self, namespace: &str) -> Result<(), String> {
        if self.tenancy.lock().admit(namespace)? == Admission::First {
            self.state.stored(self.store()).await;
        }
        Ok(())
    }

    /// For the Node's status.
    pub(crate) fn features(&self) -> Vec<String> {
        self.tenancy.lock().features()
    }
}
