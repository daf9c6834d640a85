//! Scaling down stops the sick first. A healthy instance whose index is too high then fills the slot of a sick one, until
//! it is next replaced.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::Group;
use orch_api::StopReason;

use super::seats::{Seat, Unwanted};
use super::slot::Slot;

/// Whether nothing that orch knows of tells one index from another.
pub(super) fn are_interchangeable(group: &Group) -> bool {
    let has_data = group.local_volumes().next().is_some() || group.pinned_host_folders().next().is_some();
    !(has_data || group.is_exclusive() || group.never_runs_twice() || group.volumes.iter().any(|it| it.per_allocation))
}

/// Moves into `seats` those of the `surplus` slots that are to stay. Each choice is made anew from what is stored.
pub(super) fn seat<'a>(seats: &mut [Seat<'a>], surplus: &mut Vec<Slot<'a>>, unwanted: &mut Unwanted<'a>) {
    let serves = |slot: &Slot| slot.wanted().any(|one| one.is_available());
    let is_leaving =
        |slot: &Slot| [StopReason::Updated, StopReason::Evicted].into_iter().any(|why| slot.was_vacated_as(why));
    if !surplus.iter().any(|slot| slot.wanted().next().is_some() || is_leaving(slot)) {
        return;
    }
    let mut successors = BTreeMap::new();
    for (position, seat) in seats.iter().enumerate() {
        successors.extend(seat.slot.0.iter().map(|one| (&one.allocation.spec.replaces, position)));
    }
    let mut taken = BTreeSet::new();
    surplus.retain(|slot| {
        let linked = slot.0.iter().rev().find_map(|one| Some((one, *successors.get(&one.allocation.metadata.name)?)));
        let Some((replaced, position)) = linked else { return true };
        if !replaced.is_wanted() {
            return slot.wanted().next().is_some();
        }
        taken.insert(position);
        seats[position].next_sequence = seats[position].next_sequence.max(slot.next_sequence());
        seats[position].slot.0.extend(&slot.0);
        seats[position].slot.0.sort_by_key(|one| one.allocation.spec.sequence);
        false
    });
    // The empty ones first, as those are the slots that stand-ins already have.
    let mut open = Vec::from_iter((0..seats.len()).filter(|it| !taken.contains(it) && !serves(&seats[*it].slot)));
    open.sort_by_key(|position| seats[*position].slot.wanted().next().is_some());
    let mut open = open.into_iter().peekable();
    surplus.sort_by_key(|slot| (!is_leaving(slot), !serves(slot)));
    surplus.retain_mut(|slot| {
        let is_empty = |position: &usize| seats[*position].slot.wanted().next().is_none();
        let holds_on = slot.wanted().next().is_some() || is_leaving(slot);
        let Some(position) = open.next_if(|position| serves(slot) || (holds_on && is_empty(position))) else {
            return true;
        };
        let seat = &mut seats[position];
        unwanted.extend(seat.slot.wanted().map(|one| (one.allocation, StopReason::ScaledDown)));
        (seat.next_sequence, seat.slot) = (seat.next_sequence.max(slot.next_sequence()), std::mem::take(slot));
        false
    });
}
