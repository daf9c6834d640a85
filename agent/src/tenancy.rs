//! Which namespaces the node serves.
//!
//! Tasks that share a user can read each other and the agent's credential, and can leave a process behind for later
//! ones to meet. So an agent without users for them keeps to the first namespace that it runs, also once that has gone.

use std::collections::BTreeSet;

use orch_api::AgentInfo;
use parking_lot::Mutex;

use crate::host::Host;
use crate::state::{State, Ticket};

/// None for every namespace, and empty until the first comes.
pub(crate) struct Tenancy(Mutex<Option<BTreeSet<String>>>);

impl Tenancy {
    pub(crate) const SETTING: &str = "namespaces";

    /// `earlier` are those that it has served before.
    pub(crate) fn new(host: &Host, keeps_tasks_apart: bool, earlier: BTreeSet<String>) -> Self {
        let served = if !host.namespaces.is_empty() {
            Some(host.namespaces.clone())
        } else if keeps_tasks_apart || host.mix_namespaces {
            None
        } else {
            if earlier.len() > 1 {
                tracing::warn!(
                    "this agent goes on serving the namespaces {earlier:?}, whose tasks can read each other's secrets; \
                     choose one with --serve-namespace, or run the agent as root"
                );
            }
            Some(earlier)
        };
        Self(Mutex::new(served))
    }

    pub(crate) fn store(&self, state: &State) -> Option<Ticket> {
        self.0.lock().as_ref().map(|served| state.set(Self::SETTING, served))
    }

    /// Returns whether the namespace has just become the node's, which must then be stored.
    pub(crate) fn admit(&self, namespace: &str) -> Result<bool, String> {
        match &mut *self.0.lock() {
            Some(served) if served.is_empty() => Ok(served.insert(namespace.into())),
            Some(served) if !served.contains(namespace) => Err(format!(
                "this node serves only another namespace; its agent needs --serve-namespace {namespace} or \
                 --mix-namespaces"
            )),
            _ => Ok(false),
        }
    }

    /// For the Node's status.
    pub(crate) fn features(&self) -> Vec<String> {
        match &*self.0.lock() {
            Some(served) if served.is_empty() => vec![AgentInfo::ONE_NAMESPACE.into()],
            served => served.iter().flatten().map(|name| format!("{}{name}", AgentInfo::NAMESPACE_PREFIX)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_that_cannot_keep_tasks_apart_serves_one_namespace_unless_told() {
        let names = |text: &str| text.split_whitespace().map(String::from).collect();
        #[rustfmt::skip]
        let cases = [
            ("the first to come",       false, false, "",  "",    "a"),
            ("the one that it had",     false, false, "",  "b",   "b"),
            ("all that it already ran", false, false, "",  "a b", "a b"),
            ("the one that is named",   false, false, "c", "a",   "c"),
            ("told to mix",             false, true,  "",  "a",   "a b c"),
            ("it keeps them apart",     true,  false, "",  "a",   "a b c"),
            ("and is told which",       true,  false, "b", "",    "b"),
        ];
        for (case, keeps_tasks_apart, mix_namespaces, named, earlier, served) in cases {
            let host = Host { mix_namespaces, namespaces: names(named), ..Host::default() };
            let tenancy = Tenancy::new(&host, keeps_tasks_apart, names(earlier));
            let admitted: Vec<_> = ["a", "b", "c"].into_iter().filter(|name| tenancy.admit(name).is_ok()).collect();
            assert_eq!(admitted.join(" "), served, "{case}");
        }
    }
}
