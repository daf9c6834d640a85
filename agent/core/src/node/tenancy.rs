//! Which namespaces the node serves.
//!
//! Tasks that share a user can read each other and the agent's credential, and can leave a process behind for later
//! ones to meet. So an agent without users for them keeps to the first namespace that it runs, also once that has gone.

use std::collections::BTreeSet;

use orch_api::AgentInfo;

/// None for every namespace, and empty until the first comes.
pub struct Tenancy(Option<BTreeSet<String>>);

/// What the agent's flags and rights say.
pub struct TenancyRule {
    /// Empty if none is named.
    pub named: BTreeSet<String>,
    pub mixes_namespaces: bool,
    pub keeps_tasks_apart: bool,
}

#[derive(PartialEq)]
pub enum Admission {
    AlreadyServed,
    /// The namespace has just become the node's, which must be stored before any of its work is done.
    First,
}

impl Tenancy {
    /// `earlier` are those that it has served before.
    pub fn new(rule: TenancyRule, earlier: BTreeSet<String>) -> Self {
        if !rule.named.is_empty() {
            return Self(Some(rule.named));
        }
        if rule.keeps_tasks_apart || rule.mixes_namespaces {
            return Self(None);
        }
        if earlier.len() > 1 {
            tracing::warn!(
                "this agent goes on serving the namespaces {earlier:?}, whose tasks can read each other's secrets; \
                 choose one with --serve-namespace, or run the agent as root"
            );
        }
        Self(Some(earlier))
    }

    /// What to store. None if it serves every namespace.
    pub fn served(&self) -> Option<&BTreeSet<String>> {
        self.0.as_ref()
    }

    pub fn admit(&mut self, namespace: &str) -> Result<Admission, String> {
        match &mut self.0 {
            Some(served) if served.is_empty() => {
                served.insert(namespace.into());
                Ok(Admission::First)
            }
            Some(served) if !served.contains(namespace) => Err(format!(
                "this node serves only another namespace; its agent needs --serve-namespace {namespace} or \
                 --mix-namespaces"
            )),
            _ => Ok(Admission::AlreadyServed),
        }
    }

    /// For the Node's status.
    pub fn features(&self) -> Vec<String> {
        match &self.0 {
            Some(served) if served.is_empty() => vec![AgentInfo::ONE_NAMESPACE.into()],
            served => served
                .iter()
                .flatten()
                .map(|name| format!("{}{name}", AgentInfo::NAMESPACE_PREFIX))
                .collect(),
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
        for (case, keeps_tasks_apart, mixes_namespaces, named, earlier, served) in cases {
            let rule = TenancyRule {
                named: names(named),
                mixes_namespaces,
                keeps_tasks_apart,
            };
            let mut tenancy = Tenancy::new(rule, names(earlier));
            let admitted: Vec<_> = ["a", "b", "c"]
                .into_iter()
                .filter(|name| tenancy.admit(name).is_ok())
                .collect();
            assert_eq!(admitted.join(" "), served, "{case}");
        }
    }
}
