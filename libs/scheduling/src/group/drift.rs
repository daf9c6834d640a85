//! Finds the instances that should give way to others.

use orch_api::{Group, Job};

use crate::data::locations::DataLocations;
use crate::nodes::capacity::Capacity;
use crate::placement::demand::{Demand, PlacementRules};
use crate::rollout::plan::RolloutPlan;
use crate::slots::instance::Drift;
use crate::slots::slot::Slot;

pub(super) fn mark_drift(
    job: &Job,
    group: &Group,
    rollout: &RolloutPlan,
    slots: &mut [Slot],
    locations: &DataLocations,
    capacity: &Capacity,
) {
    let mut demand = None;
    for one in slots
        .iter_mut()
        .flat_map(|slot| &mut slot.instances)
        .filter(|one| one.is_wanted())
    {
        let allocation = one.allocation;
        // Only new rules move an instance. A node that changes under it does not.
        let has_new_rules = one.is_current
            && !one.same_policies
            && one
                .group
                .is_some_and(|old| PlacementRules::of(old) != PlacementRules::of(group));
        let is_forbidden = has_new_rules
            && capacity.nodes.node_of(allocation).is_some_and(|id| {
                let demand = demand.get_or_insert_with(|| Demand::new(job, group, capacity));
                !demand.may_keep(capacity.nodes.state(id), &allocation.metadata.key())
            });
        // A job on every node has nowhere else to be.
        let is_stranded = allocation.status.stranded && !job.spec.r#type.is_per_node();
        let must_move = is_forbidden
            || is_stranded
            || allocation.spec.eviction.is_some()
            || locations.is_left_behind(job, group, allocation);
        one.drift = if one.is_live() && must_move {
            Drift::Misplaced
        } else if rollout.is_outdated(one) {
            Drift::Outdated
        } else {
            Drift::None
        };
    }
}
