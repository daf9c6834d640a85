//! Sorts a group's instances into the slots that it should fill.

use std::collections::BTreeMap;

use orch_api::{Finished, Group, Job, NodeName, Outcome, StopReason};

use super::instance::Instance;
use super::scale_down;
use super::slot::{Slot, Unwanted};
use crate::nodes::capacity::Capacity;
use crate::nodes::obstacle::Obstacle;
use crate::placement::demand::Demand;

pub(crate) fn by_index<'a>(
    job: &Job,
    group: &Group,
    instances: Vec<Instance<'a>>,
    finished: &[&Finished],
    unwanted: &mut Unwanted<'a>,
) -> Vec<Slot<'a>> {
    let mut within_count = vec![Vec::new(); group.count as usize];
    let mut beyond_count = BTreeMap::<u32, Vec<_>>::new();
    for instance in instances {
        let index = instance.allocation.spec.index;
        match within_count.get_mut(index as usize) {
            Some(own) => own.push(instance),
            None => beyond_count.entry(index).or_default().push(instance),
        }
    }
    let recorded = |index| {
        finished
            .iter()
            .filter(|record| record.has_index(index))
            .map(|record| record.outcome)
            .max()
    };
    let mut slots = Vec::from_iter(
        (0..)
            .zip(within_count)
            .map(|(index, own)| Slot::new(index, own).with_recorded(recorded(index))),
    );
    let mut surplus = Vec::from_iter(beyond_count.into_iter().map(|(index, own)| Slot::new(index, own)));
    if !job.spec.r#type.is_batch() && scale_down::are_interchangeable(group) {
        scale_down::substitute(&mut slots, &mut surplus, unwanted);
    }
    unwanted.extend(
        surplus
            .iter()
            .flat_map(Slot::wanted)
            .map(|one| (one.allocation, StopReason::ScaledDown)),
    );
    slots
}

/// Moves the new instances of the first slots to slots of their own.
pub(crate) fn add_canaries(slots: &mut Vec<Slot>, canaries: u32) {
    for position in 0..slots.len().min(canaries as usize) {
        let slot = &mut slots[position];
        let current = slot.instances.extract_if(.., |one| one.is_current).collect();
        let beside = slot.wanted().find(|one| one.allocation.spec.index != slot.index);
        // One plan may fill both slots.
        let next_sequence = slot.next_sequence.saturating_add(1);
        let canary = Slot {
            is_canary: true,
            beside,
            next_sequence,
            ..Slot::new(slot.index, current)
        };
        slots.push(canary);
    }
}

pub(crate) fn by_node<'a>(
    demand: &Demand,
    capacity: &Capacity,
    instances: Vec<Instance<'a>>,
    min_available: u32,
    finished: &[&Finished],
    unwanted: &mut Unwanted<'a>,
) -> Vec<Slot<'a>> {
    let mut unassigned = BTreeMap::<&NodeName, Vec<Instance>>::new();
    for instance in instances {
        unassigned
            .entry(&instance.allocation.spec.node_name)
            .or_default()
            .push(instance);
    }
    let mut recorded = BTreeMap::new();
    for record in finished {
        for node in &record.nodes {
            let outcome = recorded.entry(node).or_insert(record.outcome);
            *outcome = record.outcome.max(*outcome);
        }
    }

    let mut slots = Vec::new();
    for (name, id) in capacity.nodes.iter() {
        let state = capacity.nodes.state(id);
        let is_frozen = match demand.ineligible(&state.node) {
            Some(Obstacle::Constraint(_)) => continue,
            // A node that lacks only a newer agent is waited for, or nothing would say why it is left out.
            Some(Obstacle::OlderAgent) | None => demand.closed_reason(state).is_some(),
            // A new taint or a driver that is missing for now keeps new work away, and stops nothing.
            Some(_) => true,
        };
        let own = unassigned.remove(name).unwrap_or_default();
        let slot = Slot {
            node: Some(id),
            is_frozen,
            is_in_doubt: state.is_in_doubt && !own.is_empty(),
            ..Slot::new(0, own)
        }
        .with_recorded(recorded.remove(name));
        if !is_frozen || slot.outcome.is_some() || slot.has_wanted() || (slot.is_in_doubt && slot.awaits_successor()) {
            slots.push(slot);
        }
    }

    // A mistyped label must not stop every instance at once.
    if slots.iter().filter(|slot| slot.has_available()).count() >= min_available as usize {
        let wanted = unassigned.values().flatten().filter(|one| one.is_wanted());
        unwanted.extend(wanted.map(|one| (one.allocation, StopReason::NodeIneligible)));
    }

    // What has succeeded counts though its node is gone, or no longer suits.
    let outcomes = unassigned
        .iter()
        .flat_map(|(name, own)| own.iter().filter_map(|one| Some((*name, one.outcome?))));
    let succeeded = outcomes
        .chain(recorded)
        .filter(|(_, outcome)| *outcome == Outcome::Succeeded);
    for outcome in BTreeMap::from_iter(succeeded).into_values() {
        slots.push(Slot {
            is_frozen: true,
            outcome: Some(outcome),
            ..Slot::new(0, Vec::new())
        });
    }
    slots
}
