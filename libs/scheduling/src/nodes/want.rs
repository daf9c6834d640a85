//! What blocked work waits for, so that it is planned again only when that may have come.

use std::collections::BTreeSet;
use std::sync::Arc;

use orch_api::ObjectKey;

use super::preempt::lower_priority;
use super::room::Resident;
use super::{Capacity, Demand, RoomId};

/// A node that has changed, or on which something has ended.
#[derive(Clone, Copy)]
pub struct Opening(pub(super) RoomId);

pub struct Want {
    pub(crate) demand: Arc<Demand>,
    /// The allocations that would stop first if their successors then fitted.
    pub(crate) yielding: BTreeSet<ObjectKey>,
    /// It counts on room that is being freed, and must look again even if another job gets there first.
    pub(crate) is_expecting: bool,
}

impl Want {
    /// Whether planning again could now get further.
    pub fn may_use(&self, Opening(id): Opening, capacity: &Capacity) -> bool {
        let (demand, room) = (&*self.demand, capacity.room(id));
        let may_preempt = capacity.rooms_below(demand.priority).next().is_some();
        let yields = |key: &ObjectKey, one: &Resident| self.yielding.contains(key) || (may_preempt && one.is_stopping);
        let has_room = demand.need.fits_in(room.free())
            || ((may_preempt || !self.yielding.is_empty()) && {
                let released = room.residents.iter().filter(|(key, resident)| {
                    yields(key, resident) || lower_priority(demand, capacity, key, resident).is_some()
                });
                demand.need.fits_in(room.free_without(released.map(|(_, resident)| resident.resources).sum()))
            });
        // What ends on one node may free a volume for another.
        self.is_expecting
            || demand.has_volumes()
            || (has_room && demand.may_use(room, |key, resident| !yields(key, resident)))
    }
}
