//! One job's claim to a name, and which of two claims comes first.

use std::collections::BTreeSet;

use orch_api::{ResourceVersion, Time};

use crate::names::name::Name;

/// Of two that ask for a name, the lesser has it. Admission refuses a second namespace, so this decides only about
/// the names of elements, and about conflicts that 0.1.0 stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) precedence: Precedence,
    pub(crate) since: Time,
    /// Times are in whole seconds.
    pub(crate) order: ResourceVersion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precedence {
    /// Its job records that it had the name when it was last changed.
    Owner,
    Running,
    Stopped,
    /// Its job records that another had the name.
    Loser,
    /// Only an instance shows it, as when it comes from a variable of the node.
    Unannounced,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Claim {
    pub(crate) rank: Rank,
    pub(crate) paths: BTreeSet<String>,
}

/// Another namespace's claim, which is in the way.
#[derive(Clone, Copy)]
pub(crate) struct CompetingClaim<'a> {
    pub(crate) name: &'a Name,
    pub(crate) namespace: &'a str,
    pub(crate) claim: &'a Claim,
}

impl CompetingClaim<'_> {
    pub(crate) fn explain(&self, wanted: &Name) -> String {
        if self.name == wanted {
            format!("{wanted} is held by the namespace {}", self.namespace)
        } else {
            format!(
                "{wanted} conflicts with {}, which is held by the namespace {}",
                self.name, self.namespace
            )
        }
    }
}
