//! What changes on an allocation that stays: its policies at once, and in its turn whatever could break it.

use orch_api::{Allocation, AllocationSpec, Phase};

use super::reconciler::Reconciler;
use crate::rollout::images;
use crate::rollout::plan::Target;
use crate::slots::instance::{Drift, Instance};
use crate::slots::slot::Slot;

impl Reconciler<'_, '_> {
    pub(super) fn can_update_in_place(&mut self, target: Target, slot: &Slot, one: &Instance) -> bool {
        let is_of_this_run = target == Target::Good || one.allocation.spec.run >= self.job.status.controls.run;
        let is_understood = self.is_understood(one);
        let placer = self.placer(target, slot);
        let has_its_images = match placer.images {
            [] => one.allocation.spec.images.is_empty(),
            references => images::runs(one.allocation, references),
        };
        is_of_this_run && is_understood && has_its_images && one.group.is_some_and(|own| own.runs_like(placer.group))
    }

    /// Returns whether it was its turn.
    pub(super) fn update_in_place(&mut self, target: Target, slot: &Slot, one: Instance) -> bool {
        if one.is_available() && !self.budget.may_change_in_place() {
            return false;
        }
        let mut updated = one.allocation.clone();
        updated.spec.job_version = self.placer(target, slot).version_name.clone();
        self.give_turn(&mut updated);
        self.budget.count_interruption(&one);
        self.builder.update(updated);
        true
    }

    /// Gives it a turn if its inputs call for one. An instance that does not serve has nothing to lose.
    pub(super) fn maintain(&mut self, slot: &Slot, one: Instance) {
        let Allocation { spec, status, .. } = one.allocation;
        let rollout = self.rollout;
        let has_request = status.restart_request > spec.restart_grant;
        let may_interrupt = || {
            let is_outgoing = !one.is_current && !one.is_behind && rollout.is_under_way();
            !is_outgoing
                && rollout.dependency.is_none()
                && rollout.inputs.admits(slot.index, &one)
                && self.budget.may_change_in_place()
        };
        let has_turn = (has_request || one.may_be_revived())
            && !(rollout.is_paused || rollout.is_settling || rollout.inputs.has_failed())
            && (self.rules.is_batch || !one.is_available() || may_interrupt());
        if has_turn && one.is_available() {
            self.budget.count_interruption(&one);
        } else if has_request && !has_turn {
            self.summary.awaiting_turn(one.allocation);
        } else if let Some(input) = rollout.inputs.unseen_by(&one) {
            self.summary.input_unseen(one.allocation, input);
        }
        let mut updated = self.with_policies(one);
        if has_turn {
            self.give_turn(updated.get_or_insert_with(|| one.allocation.clone()));
        }
        if let Some(updated) = updated {
            self.builder.update(updated);
        }
    }

    /// An instance that is about to be succeeded is not worth a turn.
    pub(super) fn maintain_outgoing(&mut self, one: Instance) {
        if let Some(updated) = self.with_policies(one) {
            self.builder.update(updated);
        }
    }

    fn give_turn(&self, Allocation { spec, status, .. }: &mut Allocation) {
        spec.restart_grant = spec
            .restart_grant
            .max(status.restart_done)
            .saturating_add(1)
            .max(status.restart_request);
        spec.input_change = self.rollout.inputs.change();
    }

    /// The agent of a deleted node may still run, and nothing says any more what it understands.
    fn is_understood(&self, one: &Instance) -> bool {
        !one.is_behind && self.builder.capacity.nodes.node_of(one.allocation).is_some()
    }

    /// The allocation with what it can take without a turn, if there is any such thing.
    fn with_policies(&self, one: Instance) -> Option<Allocation> {
        let Allocation { spec, status, .. } = one.allocation;
        let images = self.rollout.images(Target::New);
        let stays = one.drift == Drift::None;
        let takes_policies = one.is_current && !one.same_policies && stays && self.is_understood(&one);
        let drops_images = stays && !spec.next_version.is_empty();
        // It was placed before its tags were resolved, and has not got that far itself.
        let is_late = one.is_current && status.phase == Phase::Pending && status.images.is_empty();
        let gets_images = is_late && spec.images.is_empty() && !images.is_empty();
        if !(takes_policies || drops_images || gets_images) {
            return None;
        }
        let mut amended = one.allocation.clone();
        let AllocationSpec {
            job_version,
            next_version,
            next_images,
            ..
        } = &mut amended.spec;
        if takes_policies {
            *job_version = self.job.version_name();
        }
        if drops_images {
            next_version.clear();
            next_images.clear();
        }
        if gets_images {
            amended.spec.images = images.into();
        }
        Some(amended)
    }
}
