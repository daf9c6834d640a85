//! What can be declared of a controller.

use crate::{Kind, Release, Rule, V0_1, Verb};

pub struct ControllerInfo {
    pub name: &'static str,
    /// The release that brought it. A cluster has its role from that version on.
    pub since: &'static Release,
    /// Besides Leases, which every controller watches.
    pub(super) watches: &'static [Kind],
    /// What it watches where the servers are new enough to allow it. Its role does not name these.
    pub(super) also_watches: &'static [Kind],
    /// Besides its own Lease and Member, and events.
    pub(super) writes: &'static [Grant],
    /// What it may do to every kind that takes part in ownership. If anything, it also watches those.
    pub(super) on_owned_kinds: &'static [Verb],
}

/// Each of these verbs on each of these resources.
pub(super) struct Grant(pub(super) &'static [Verb], pub(super) &'static [&'static str]);

impl ControllerInfo {
    pub(super) const fn new(name: &'static str) -> Self {
        Self {
            name,
            since: &V0_1,
            watches: &[],
            also_watches: &[],
            writes: &[],
            on_owned_kinds: &[],
        }
    }

    pub(super) fn must_watch(&self, kind: Kind) -> bool {
        kind == Kind::Lease
            || self.watches.contains(&kind)
            || (!self.on_owned_kinds.is_empty() && kind.takes_part_in_ownership())
    }

    /// What its role allows besides watching.
    pub fn write_rules(&self) -> Vec<Rule> {
        let mut rules: Vec<_> = self
            .writes
            .iter()
            .map(|Grant(verbs, resources)| Rule::new(verbs, resources))
            .collect();
        if !self.on_owned_kinds.is_empty() {
            let owned = Kind::ALL.iter().filter(|kind| kind.takes_part_in_ownership());
            let plurals: Vec<_> = owned.map(|kind| kind.info().plural).collect();
            rules.push(Rule::new(self.on_owned_kinds, &plurals));
        }
        rules
    }
}
