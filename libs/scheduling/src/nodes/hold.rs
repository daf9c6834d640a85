//! Keeps room for the successor of an instance that must stop first, or other work would take it in the meantime.
//!
//! Holds are not stored: each plan of a job makes them anew from its allocations.

use orch_api::{Allocation, AllocationSpec, Desired, ObjectKey, ObjectMeta};

use super::{Capacity, Demand, RoomId};

pub(crate) struct Hold(Allocation);

impl Hold {
    /// It counts as stopping, so a higher priority waits for it and does not preempt on its account.
    pub(crate) fn new(old: &Allocation, demand: &Demand, capacity: &Capacity, id: RoomId) -> Self {
        let (room, name) = (capacity.room(id), format!("{}'s successor", old.metadata.name));
        let spec = AllocationSpec {
            job: old.spec.job.clone(),
            group: old.spec.group.clone(),
            node_uid: room.node.metadata.uid,
            resources: demand.need,
            ports: room.assign_ports(&demand.ports, 0),
            desired: Desired::Stop,
            ..AllocationSpec::default()
        };
        let metadata = ObjectMeta::named(ObjectKey::new(&old.metadata.namespace, &name));
        Self(Allocation { metadata, spec, ..Allocation::default() })
    }
}

impl Capacity {
    pub(crate) fn hold(&mut self, Hold(successor): Hold) {
        let id = self.admit(&successor, false);
        self.holds.entry(successor.job_key()).or_default().push((id, successor.metadata.key()));
    }

    pub(crate) fn drop_holds(&mut self, job: &ObjectKey) {
        for (id, key) in self.holds.remove(job).unwrap_or_default() {
            self.release(id, &key);
        }
    }
}
