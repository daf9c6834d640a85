//! Keeps room for the successor of an instance that must stop first, or other work would take it in the meantime.
//!
//! Placeholders are not stored: each plan of a job makes them anew from its allocations.

use orch_api::{Allocation, AllocationSpec, Desired, ObjectKey, ObjectMeta};

use super::demand::Demand;
use crate::nodes::capacity::Capacity;
use crate::nodes::state::NodeId;

/// It counts as stopping, so a higher priority waits for it and does not preempt on its account.
pub(crate) fn placeholder_for(old: &Allocation, demand: &Demand, capacity: &Capacity, id: NodeId) -> Allocation {
    let state = capacity.nodes.state(id);
    let name = format!("{}'s successor", old.metadata.name);
    let spec = AllocationSpec {
        job: old.spec.job.clone(),
        group: old.spec.group.clone(),
        node_uid: state.node.metadata.uid,
        resources: demand.need,
        ports: state.assign_ports(&demand.ports, 0),
        desired: Desired::Stop,
        ..AllocationSpec::default()
    };
    let metadata = ObjectMeta::named(ObjectKey::new(&old.metadata.namespace, &name));
    Allocation {
        metadata,
        spec,
        ..Allocation::default()
    }
}
