//! Scaling down stops the sick first. A healthy instance whose index is too high then fills the slot of a sick one,
//! until it is next replaced. It is that slot's substitute.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Group, StopReason};

use super::slot::{Slot, Unwanted};

/// Whether nothing that orch knows of tells one index from another.
pub(crate) fn are_interchangeable(group: &Group) -> bool {
    let has_data = group.local_volumes().next().is_some() || group.pinned_host_folders().next().is_some();
    !(has_data || group.is_exclusive() || group.never_runs_twice() || group.volumes.iter().any(|it| it.per_allocation))
}

/// Moves into `slots` the instances of those `surplus` slots that are to stay. Each choice is made anew from what is
/// stored.
pub(crate) fn substitute<'a>(slots: &mut [Slot<'a>], surplus: &mut Vec<Slot<'a>>, unwanted: &mut Unwanted<'a>) {
    if !surplus.iter().any(is_in_use) {
        return;
    }
    let taken = join_successors(slots, surplus);
    // The empty ones first, as those are the slots that substitutes already have.
    let mut open = Vec::from_iter(
        (0..slots.len()).filter(|position| !taken.contains(position) && !slots[*position].has_available()),
    );
    open.sort_by_key(|position| slots[*position].has_wanted());
    let mut open = open.into_iter().peekable();
    surplus.sort_by_key(|extra| (!extra.awaits_successor(), !extra.has_available()));
    surplus.retain_mut(|extra| {
        let is_better =
            |position: &usize| extra.has_available() || (is_in_use(extra) && !slots[*position].has_wanted());
        let Some(position) = open.next_if(is_better) else {
            return true;
        };
        let slot = &mut slots[position];
        unwanted.extend(slot.wanted().map(|one| (one.allocation, StopReason::ScaledDown)));
        slot.next_sequence = slot.next_sequence.max(extra.next_sequence);
        slot.instances = std::mem::take(&mut extra.instances);
        false
    });
}

fn is_in_use(slot: &Slot) -> bool {
    slot.has_wanted() || slot.awaits_successor()
}

/// Puts each substitute that is being replaced in the slot of its successor. Returns the positions of those slots.
fn join_successors<'a>(slots: &mut [Slot<'a>], surplus: &mut Vec<Slot<'a>>) -> BTreeSet<usize> {
    let mut successors = BTreeMap::new();
    for (position, slot) in slots.iter().enumerate() {
        successors.extend(
            slot.instances
                .iter()
                .map(|one| (&one.allocation.spec.replaces, position)),
        );
    }
    let mut taken = BTreeSet::new();
    surplus.retain(|extra| {
        let linked = extra
            .instances
            .iter()
            .rev()
            .find_map(|one| Some((one, *successors.get(&one.allocation.metadata.name)?)));
        let Some((replaced, position)) = linked else {
            return true;
        };
        if !replaced.is_wanted() {
            return extra.has_wanted();
        }
        taken.insert(position);
        let slot = &mut slots[position];
        slot.next_sequence = slot.next_sequence.max(extra.next_sequence);
        slot.instances.extend(&extra.instances);
        slot.instances.sort_by_key(|one| one.allocation.spec.sequence);
        false
    });
    taken
}
