//! Chooses nodes for the instances of one group: apart from each other, and otherwise on the fullest that fits.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{NodeName, Resources, Uid};

use crate::Capacity;
use crate::capacity::Position;

pub(crate) struct Picker {
    need: Resources,
    replicas: BTreeMap<NodeName, usize>,
    /// The index is walked once, and only as far as needed. A reservation moves a node behind this point.
    walked_to: Option<Position>,
    exhausted: bool,
    /// Nodes already walked over that still have room, by how many replicas they hold.
    passed: BTreeSet<(usize, Position)>,
}

impl Picker {
    pub(crate) fn new<'a>(need: Resources, occupied: impl Iterator<Item = &'a NodeName>) -> Self {
        let mut replicas = BTreeMap::new();
        occupied.for_each(|node| *replicas.entry(node.clone()).or_default() += 1);
        Self { need, replicas, walked_to: None, exhausted: false, passed: BTreeSet::new() }
    }

    /// Reserves room on a node. `avoid` is chosen only if no other fits.
    pub(crate) fn pick(&mut self, capacity: &mut Capacity, avoid: Option<&NodeName>) -> Option<(NodeName, Uid)> {
        let acceptable = |(_, (_, node)): &&(usize, Position)| Some(node) != avoid;
        while !self.exhausted && self.passed.iter().find(acceptable).is_none_or(|(replicas, _)| *replicas > 0) {
            match capacity.next_fitting(self.need, self.walked_to.as_ref()) {
                Some(position) => {
                    self.passed.insert((self.replicas.get(&position.1).copied().unwrap_or(0), position.clone()));
                    self.walked_to = Some(position.clone());
                }
                None => self.exhausted = true,
            }
        }
        let best = self.passed.iter().find(acceptable).or(self.passed.first())?.clone();
        self.passed.remove(&best);
        let (replicas, (free, node)) = best;
        if self.need.fits_in(free - self.need) {
            self.passed.insert((replicas + 1, (free - self.need, node.clone())));
        }
        capacity.reserve(&node, self.need).map(|uid| (node, uid))
    }
}
