//! Counts what is under way in a group, and says whether its policies allow more.

use orch_api::{Bug, Group, ReplacementState};

use crate::slots::instance::{Drift, Instance};
use crate::slots::slot::{Slot, SlotState};

/// An instance has its turn when this has room for it to be updated, moved or restarted.
pub(super) struct DisruptionBudget {
    most_updating: usize,
    most_moving: usize,
    /// Slots whose successor starts beside an outdated instance.
    updating: usize,
    /// Slots whose successor starts beside a misplaced instance.
    moving: usize,
    /// Slots that are out of service, and will be back without anyone's help.
    down: usize,
    /// Slots that a change has broken, and whose room other work has taken since. They hold up no move.
    lost: usize,
    /// How many more instances `parallelism` allows.
    starts_left: usize,
    /// How many available instances `minAvailable` can do without.
    spare: usize,
}

impl DisruptionBudget {
    pub(super) fn new(group: &Group, slots: &[(Slot, SlotState)], is_unpaced: bool) -> Self {
        let limit = |most: u32| if is_unpaced { usize::MAX } else { most as usize };
        let serves = |(slot, state): &&(Slot, SlotState)| !slot.is_canary && state.is_in_service();
        let needed = if is_unpaced {
            0
        } else {
            group.update.min_available as usize
        };
        let mut budget = Self {
            spare: slots.iter().filter(serves).count().saturating_sub(needed),
            most_updating: limit(group.update.max_parallel + u32::from(Bug::OneTooManyAtOnce.is_planted())),
            most_moving: limit(group.drain.max_parallel),
            updating: 0,
            moving: 0,
            down: 0,
            lost: 0,
            starts_left: group.parallelism.map_or(usize::MAX, |most| most as usize),
        };
        for (slot, state) in slots.iter().filter(|(slot, _)| !slot.is_canary) {
            budget.down += usize::from(Self::is_down(slot, *state));
            if let SlotState::Filled {
                serving,
                successor: Some(successor),
            } = state
                && (successor.is_live()
                    || successor.is_held()
                    || successor.allocation.replacement_state() == Some(ReplacementState::Waiting))
            {
                budget.count_overlap(serving);
            }
            let is_active = |one: &Instance| !one.phase().is_finished() && !one.phase().is_in_doubt();
            budget.starts_left = budget
                .starts_left
                .saturating_sub(usize::from(slot.instances.iter().any(is_active)));
        }
        budget
    }

    /// A slot that lost its node or never had room does not count, or it would hold up the others for good. Nor does
    /// an instance that is to be replaced, until it has had its chance of a turn.
    pub(super) fn is_down(slot: &Slot, state: SlotState) -> bool {
        let will_return = |one: Instance| {
            one.phase().is_finished() && one.allocation.replacement_state() != Some(ReplacementState::Exhausted)
        };
        match state {
            _ if slot.is_in_doubt => !state.is_in_service(),
            // Nothing replaces it there, so it holds up the others only until its health is known.
            SlotState::Filled { serving, .. } if slot.is_frozen => serving.awaits_health(),
            _ if slot.is_frozen => false,
            SlotState::Filled { serving, .. } => serving.drift == Drift::None && !serving.is_available(),
            SlotState::Waiting(one) => will_return(one) || one.is_held(),
            SlotState::Vacant(_) | SlotState::Vacating(_) => slot.awaits_successor(),
            SlotState::Done(_) => false,
        }
    }

    pub(super) fn may_update(&self) -> bool {
        self.updating + self.down + self.lost < self.most_updating
    }

    /// For a change that an instance takes as it runs. No successor serves meanwhile, so one always may.
    pub(super) fn may_change_in_place(&self) -> bool {
        let down = self.down + self.lost;
        down == 0 || (down < self.most_updating && self.has_spare())
    }

    pub(super) fn may_move(&self) -> bool {
        self.moving < self.most_moving
    }

    pub(super) fn may_interrupt_to_move(&self) -> bool {
        self.moving + self.down < self.most_moving
    }

    /// How many more successors could start.
    pub(super) fn successors_left(&self) -> usize {
        let updates = self.most_updating.saturating_sub(self.updating + self.down);
        updates.max(self.most_moving.saturating_sub(self.moving))
    }

    pub(super) fn count_overlap(&mut self, serving: &Instance) {
        match serving.drift {
            _ if !serving.is_available() => self.down += 1,
            Drift::Misplaced => {
                self.moving += 1;
                // The move may be its update too.
                self.updating += usize::from(!serving.is_current);
            }
            _ => self.updating += 1,
        }
    }

    pub(super) fn count_outage(&mut self) {
        self.down += 1;
    }

    pub(super) fn count_loss(&mut self) {
        self.lost += 1;
    }

    pub(super) fn count_unreplaced(&mut self, slot: &Slot, serving: &Instance) {
        self.down += usize::from(!slot.is_frozen && serving.drift != Drift::None && !serving.is_available());
    }

    /// Whether the group can do without one more available instance.
    pub(super) fn has_spare(&self) -> bool {
        self.spare > 0
    }

    /// It stops ahead of its successor.
    pub(super) fn count_interruption(&mut self, serving: &Instance) {
        self.spare = self.spare.saturating_sub(usize::from(serving.is_available()));
        self.count_outage();
    }

    /// Whether another batch instance may start.
    pub(super) fn take_start(&mut self) -> bool {
        let is_free = self.starts_left > 0;
        self.starts_left = self.starts_left.saturating_sub(1);
        is_free
    }
}
