//! What blocked work waits for, so that it is planned again only when that may have come.

use std::collections::BTreeSet;
use std::sync::Arc;

use orch_api::ObjectKey;

use super::demand::Demand;
use super::preempt::preemptible_priority;
use crate::nodes::capacity::{Capacity, FreedNode};
use crate::nodes::state::AllocationEntry;

/// Instances of one group that fit nowhere.
pub struct BlockedPlacement {
    pub(crate) demand: Arc<Demand>,
    /// The allocations that would stop first if their successors then fitted.
    pub(crate) yielding: BTreeSet<ObjectKey>,
    /// It counts on room that is being freed, or names a failed allocation, and must look again even if another job
    /// gets there first.
    pub(crate) is_expecting: bool,
}

impl BlockedPlacement {
    /// Whether planning again could now get further.
    pub fn may_use(&self, FreedNode(id): FreedNode, capacity: &Capacity) -> bool {
        let demand = &*self.demand;
        // What ends on one node may free a volume for another.
        if self.is_expecting || demand.has_volumes() {
            return true;
        }
        let state = capacity.nodes.state(id);
        let may_preempt = capacity.jobs.nodes_below(demand.priority).next().is_some();
        let yields = |key: &ObjectKey, entry: &AllocationEntry| {
            self.yielding.contains(key) || (may_preempt && entry.is_stopping)
        };
        let mut has_room = demand.need.fits_in(state.free());
        if !has_room && (may_preempt || !self.yielding.is_empty()) {
            let released = state.allocations.iter().filter(|(key, entry)| {
                yields(key, entry) || preemptible_priority(demand, capacity, key, entry).is_some()
            });
            has_room = demand
                .need
                .fits_in(state.free_without(released.map(|(_, entry)| entry.resources).sum()));
        }
        has_room && demand.may_use(state, |key, entry| !yields(key, entry))
    }
}
