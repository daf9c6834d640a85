//! Counts what is under way in a group, and says whether its policies allow more.

use orch_api::{Group, ReplacementState, StopReason};

use super::seats::Seat;
use super::slot::{Flaw, Instance, Verdict};

pub(super) struct Turns {
    most_updating: usize,
    most_moving: usize,
    /// Slots whose successor starts beside an outdated instance.
    updating: usize,
    /// Slots whose successor starts beside a misplaced instance.
    moving: usize,
    /// Slots that are out of service, and will be back without anyone's help.
    down: usize,
    /// How many more instances `parallelism` allows.
    places: usize,
    /// How many available instances `minAvailable` can do without.
    spare: usize,
}

impl Turns {
    pub(super) fn new(group: &Group, judged: &[(Seat, Verdict)], is_unpaced: bool) -> Self {
        let limit = |most: u32| if is_unpaced { usize::MAX } else { most as usize };
        let serves = |(seat, verdict): &&(Seat, Verdict)| {
            !seat.is_canary && matches!(verdict, Verdict::Filled { keeper, .. } if keeper.is_available())
        };
        let needed = if is_unpaced { 0 } else { group.update.min_available as usize };
        let mut turns = Self {
            spare: judged.iter().filter(serves).count().saturating_sub(needed),
            most_updating: limit(group.update.max_parallel),
            most_moving: limit(group.drain.max_parallel),
            updating: 0,
            moving: 0,
            down: 0,
            places: group.parallelism.map_or(usize::MAX, |most| most as usize),
        };
        for (seat, verdict) in judged.iter().filter(|(seat, _)| !seat.is_canary) {
            turns.down += usize::from(Self::is_down(seat, *verdict));
            if let Verdict::Filled { keeper, successor: Some(successor) } = verdict
                && (successor.is_live() || successor.allocation.replacement_state() == Some(ReplacementState::Waiting))
            {
                turns.overlaps(keeper);
            }
            let is_active = |one: &Instance| !one.phase().is_finished() && !one.phase().is_in_doubt();
            turns.places = turns.places.saturating_sub(usize::from(seat.slot.0.iter().any(is_active)));
        }
        turns
    }

    /// A slot that lost its node or has no room does not count, or it would hold up the others for good. Nor does an
    /// instance that is to be replaced, until it has had its chance of a turn.
    pub(super) fn is_down(seat: &Seat, verdict: Verdict) -> bool {
        let will_return = |one: Instance| {
            one.phase().is_finished() && one.allocation.replacement_state() != Some(ReplacementState::Exhausted)
        };
        match verdict {
            // Nothing replaces it there, so it holds up the others only until it has been judged.
            Verdict::Filled { keeper, .. } if seat.is_frozen => keeper.awaits_verdict(),
            _ if seat.is_frozen => false,
            Verdict::Filled { keeper, .. } => keeper.flaw == Flaw::None && !keeper.is_available(),
            Verdict::Waiting(one) => will_return(one) || one.is_held(),
            Verdict::Vacant(_) | Verdict::Vacating(_) => {
                [StopReason::Updated, StopReason::Evicted].into_iter().any(|why| seat.slot.was_vacated_as(why))
            }
            Verdict::Done(_) => false,
        }
    }

    pub(super) fn may_update(&self) -> bool {
        self.updating + self.down < self.most_updating
    }

    /// For a change that an instance takes as it runs. No successor can stand in meanwhile, so one always may.
    pub(super) fn may_change_in_place(&self) -> bool {
        self.down == 0 || (self.down < self.most_updating && self.has_spare())
    }

    pub(super) fn may_move(&self) -> bool {
        self.moving < self.most_moving
    }

    pub(super) fn may_interrupt_to_move(&self) -> bool {
        self.moving + self.down < self.most_moving
    }

    /// How many more successors could start.
    pub(super) fn left(&self) -> usize {
        let updates = self.most_updating.saturating_sub(self.updating + self.down);
        updates.max(self.most_moving.saturating_sub(self.moving))
    }

    pub(super) fn overlaps(&mut self, keeper: &Instance) {
        match keeper.flaw {
            _ if !keeper.is_available() => self.down += 1,
            Flaw::Misplaced => {
                self.moving += 1;
                // The move may be its update too.
                self.updating += usize::from(!keeper.is_current);
            }
            _ => self.updating += 1,
        }
    }

    pub(super) fn goes_down(&mut self) {
        self.down += 1;
    }

    pub(super) fn leaves_as_is(&mut self, seat: &Seat, keeper: &Instance) {
        self.down += usize::from(!seat.is_frozen && keeper.flaw != Flaw::None && !keeper.is_available());
    }

    /// Whether the group can do without one more available instance.
    pub(super) fn has_spare(&self) -> bool {
        self.spare > 0
    }

    /// It stops ahead of its successor.
    pub(super) fn interrupts(&mut self, keeper: &Instance) {
        self.spare = self.spare.saturating_sub(usize::from(keeper.is_available()));
        self.goes_down();
    }

    /// Whether another batch instance may start.
    pub(super) fn take_place(&mut self) -> bool {
        let is_free = self.places > 0;
        self.places = self.places.saturating_sub(1);
        is_free
    }
}
