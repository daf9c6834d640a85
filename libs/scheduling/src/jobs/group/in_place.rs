//! What changes on an allocation that stays: its policies at once, and in its turn whatever could break it.

use orch_api::{Allocation, AllocationSpec, Phase};

use super::Planner;
use crate::jobs::images;
use crate::jobs::rollout::Target;
use crate::jobs::slot::{Flaw, Instance};

impl Planner<'_, '_> {
    pub(super) fn can_take_as_it_runs(&mut self, target: Target, one: &Instance) -> bool {
        let is_of_this_run = target == Target::Good || one.allocation.spec.run >= self.job.status.controls.run;
        let (is_understood, placing) = (self.is_understood(one), self.placing(target).0);
        let has_its_images = match placing.images {
            [] => one.allocation.spec.images.is_empty(),
            references => images::runs(one.allocation, references),
        };
        is_of_this_run && is_understood && has_its_images && one.group.is_some_and(|own| own.runs_like(placing.group))
    }

    /// Returns whether it was its turn.
    pub(super) fn update_in_place(&mut self, target: Target, one: Instance) -> bool {
        if one.is_available() && !self.turns.may_change_in_place() {
            return false;
        }
        let mut updated = one.allocation.clone();
        updated.spec.job_version = self.placing(target).0.version_name.clone();
        self.give_turn(&mut updated);
        self.turns.interrupts(&one);
        self.draft.update(updated);
        true
    }

    /// Gives it a turn if its inputs call for one. An instance that does not serve has nothing to lose.
    pub(super) fn tend(&mut self, one: Instance) {
        let (Allocation { spec, status, .. }, course) = (one.allocation, self.course);
        let asks = status.restart_request > spec.restart_grant;
        let may_interrupt = || {
            let is_outgoing = !one.is_current && !one.is_behind && course.is_under_way();
            !is_outgoing
                && course.dependency.is_none()
                && course.inputs.admits(self.index, &one)
                && self.turns.may_change_in_place()
        };
        let has_turn = (asks || one.may_be_revived())
            && !(course.is_paused || course.is_settling || course.inputs.has_failed())
            && (self.rules.is_batch || !one.is_available() || may_interrupt());
        if has_turn && one.is_available() {
            self.turns.interrupts(&one);
        } else if asks && !has_turn {
            self.summary.awaiting_turn(one.allocation);
        } else if let Some(input) = course.inputs.unseen_by(&one) {
            self.summary.unaware(one.allocation, input);
        }
        self.amend(one, has_turn);
    }

    /// An instance that is about to be succeeded is not worth a turn.
    pub(super) fn tend_quietly(&mut self, one: Instance) {
        self.amend(one, false);
    }

    fn give_turn(&self, Allocation { spec, status, .. }: &mut Allocation) {
        spec.restart_grant = spec.restart_grant.max(status.restart_done).saturating_add(1).max(status.restart_request);
        spec.input_change = self.course.inputs.change();
    }

    /// The agent of a deleted node may still run, and nothing says any more what it understands.
    fn is_understood(&self, one: &Instance) -> bool {
        !one.is_behind && self.draft.capacity.home_of(one.allocation).is_some()
    }

    fn amend(&mut self, one: Instance, has_turn: bool) {
        let (Allocation { spec, status, .. }, images) = (one.allocation, self.course.images(Target::New));
        let stays = one.flaw == Flaw::None;
        let moves = one.is_current && !one.same_policies && stays && self.is_understood(&one);
        let drops_images = stays && !spec.next_version.is_empty();
        // It was placed before its tags were resolved, and has not got that far itself.
        let is_late = one.is_current && status.phase == Phase::Pending && status.images.is_empty();
        let gets_images = is_late && spec.images.is_empty() && !images.is_empty();
        if !(moves || drops_images || gets_images || has_turn) {
            return;
        }
        let mut amended = one.allocation.clone();
        let AllocationSpec { job_version, next_version, next_images, .. } = &mut amended.spec;
        if moves {
            *job_version = self.job.version_name();
        }
        if drops_images {
            (*next_version, *next_images) = Default::default();
        }
        if gets_images {
            amended.spec.images = images.into();
        }
        if has_turn {
            self.give_turn(&mut amended);
        }
        self.draft.update(amended);
    }
}
