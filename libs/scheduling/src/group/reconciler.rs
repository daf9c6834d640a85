//! The steps for one group: filling its slots, and replacing instances no faster than its policies allow.
//!
//! This chooses what each slot needs. `fill`, `replace` and `in_place` each do one such thing.

use orch_api::{Allocation, Bug, Group, Job, StopReason};

use super::budget::DisruptionBudget;
use super::drift::mark_drift;
use super::placer::Placer;
use super::placers::{GroupState, Placers, Preference};
use super::summary::GroupSummary;
use crate::data::locations::DataLocations;
use crate::nodes::capacity::Capacity;
use crate::nodes::state::NodeId;
use crate::plan::PlanBuilder;
use crate::rollout::plan::{RolloutPlan, Target};
use crate::slots::assign;
use crate::slots::instance::{Drift, Instance};
use crate::slots::slot::{OverlapRules, Slot, SlotState};

pub(super) struct Reconciler<'a, 'b> {
    pub(super) job: &'a Job,
    pub(super) group: &'a Group,
    pub(super) rollout: &'a RolloutPlan<'a>,
    pub(super) rules: OverlapRules,
    pub(super) budget: DisruptionBudget,
    pub(super) placers: Placers<'a>,
    pub(super) builder: &'a mut PlanBuilder<'b>,
    pub(super) summary: GroupSummary,
}

pub(crate) fn reconcile_group(
    job: &Job,
    group: &Group,
    rollout: &RolloutPlan,
    mut slots: Vec<Slot>,
    locations: &DataLocations,
    builder: &mut PlanBuilder,
) -> GroupSummary {
    let rules = overlap_rules(job, group, builder.capacity);
    mark_drift(job, group, rollout, &mut slots, locations, builder.capacity);
    assign::add_canaries(&mut slots, rollout.canaries);
    let slots = Vec::from_iter(slots.into_iter().map(|slot| {
        let state = slot.state(rules);
        (slot, state)
    }));
    // Before any node is looked for, so that the next successor finds the room of the last.
    for (_, state) in &slots {
        if let SlotState::Filled {
            successor: Some(failed),
            ..
        } = state
            && (failed.is_due() || failed.is_overtaken())
        {
            builder.capacity.give_up_place(failed.allocation);
        }
    }
    let mut reconciler = Reconciler {
        job,
        group,
        rollout,
        rules,
        budget: DisruptionBudget::new(group, &slots, builder.context.is_unpaced),
        placers: Placers::new(GroupState {
            job,
            group,
            rollout,
            locations,
            slots: &slots,
        }),
        builder,
        summary: GroupSummary::new(job, group, rollout, &slots),
    };

    // Slots that are out of service get the first turns, since they have nothing to lose.
    let out_of_service = slots.iter().filter(|(_, state)| !state.is_in_service());
    let in_service = slots.iter().filter(|(_, state)| state.is_in_service());
    for (slot, state) in out_of_service.chain(in_service) {
        if reconciler.builder.is_full() {
            break;
        }
        reconciler.stop_surplus(slot, *state);
        reconciler.reconcile_slot(slot, *state);
    }
    let Reconciler {
        budget,
        placers,
        builder,
        mut summary,
        ..
    } = reconciler;
    placers.finish(budget.successors_left(), builder, &mut summary);
    summary
}

fn overlap_rules(job: &Job, group: &Group, capacity: &Capacity) -> OverlapRules {
    let has_exclusive_volume = capacity.volumes.has_exclusive(job, group);
    OverlapRules {
        is_batch: job.spec.r#type.is_batch(),
        is_exclusive: group.is_exclusive()
            || job.spec.r#type.is_per_node()
            || (group.exclusive.is_none() && has_exclusive_volume),
        // Such a volume keeps the successor from starting, and knows of `detachAfter`.
        never_runs_twice: group.never_runs_twice()
            && !(has_exclusive_volume && group.disconnect.replace)
            && !Bug::ExclusiveWorkIsReplaced.is_planted(),
    }
}

impl<'a> Reconciler<'a, '_> {
    fn stop_surplus(&mut self, slot: &Slot, state: SlotState) {
        for one in slot.surplus(state) {
            let reason = match one.drift {
                Drift::None => StopReason::Superseded,
                Drift::Outdated => StopReason::Updated,
                Drift::Misplaced => StopReason::Evicted,
            };
            self.builder.stop(one.allocation, reason);
        }
    }

    fn reconcile_slot(&mut self, slot: &Slot, state: SlotState) {
        match state {
            SlotState::Filled { serving, successor } => self.reconcile_filled(slot, serving, successor),
            SlotState::Done(_) | SlotState::Waiting(_) => {}
            _ if slot.is_frozen => {}
            SlotState::Vacant(previous) => self.fill(slot, previous),
            // Its node is given up, so the wait may be long, and room that is kept for it would be lost to all.
            SlotState::Vacating(old) if old.phase().is_in_doubt() && !old.is_held() => {}
            SlotState::Vacating(old) => {
                if DisruptionBudget::is_down(slot, state) {
                    let preference = if old.was_stopped_as(StopReason::Evicted) {
                        Preference::OtherNode
                    } else {
                        Preference::SameNode
                    };
                    self.placers
                        .keep_room(self.rollout.fallback(Some(&old)), slot, old, preference, self.builder);
                }
            }
        }
    }

    fn reconcile_filled(&mut self, slot: &Slot, serving: Instance, successor: Option<Instance>) {
        match successor {
            Some(successor) if self.is_in_vain(slot, &successor) => {
                self.builder.stop(successor.allocation, StopReason::Updated)
            }
            Some(successor) if successor.is_live() => {
                self.maintain(slot, successor);
                self.maintain_outgoing(serving);
            }
            Some(failed) if !failed.is_due() && !failed.is_overtaken() => self.maintain(slot, serving),
            failed => {
                if !self.replace(slot, serving, failed) {
                    self.budget.count_unreplaced(slot, &serving);
                    self.maintain(slot, serving);
                }
            }
        }
    }

    /// Whether a successor may never turn healthy, and would keep its turn from the version that mends it.
    fn is_in_vain(&self, slot: &Slot, successor: &Instance) -> bool {
        let has_had_its_chance =
            successor.drift == Drift::Outdated && successor.is_broken() && self.rollout_admits(slot);
        successor.is_live() && (successor.is_overtaken() || has_had_its_chance)
    }

    /// Whether the rollout has come as far as this slot, and may go on.
    fn rollout_admits(&self, slot: &Slot) -> bool {
        !self.rollout.is_suspended() && self.rollout.canaries_in_place.is_none_or(|first| slot.index < first)
    }

    /// The version to update to, if it is the slot's turn.
    pub(super) fn update_target(&self, slot: &Slot, old: &Instance) -> Option<Target> {
        // Without a good version to protect, or on the way back to it, a broken instance need not wait.
        let is_urgent =
            !old.is_available() && (self.rollout.good_version.is_none() || self.rollout.goal == Some(Target::Good));
        let may_start = self.rules.is_batch || is_urgent || self.budget.may_update();
        if may_start && self.rollout_admits(slot) && self.rollout.is_outdated(old) {
            self.rollout.goal
        } else {
            None
        }
    }

    pub(super) fn placer(&mut self, target: Target, slot: &Slot) -> &mut Placer<'a> {
        self.placers.get(target, slot, self.builder.capacity)
    }

    /// As if the allocation `without` had ended.
    pub(super) fn fits(&mut self, target: Target, slot: &Slot, node: NodeId, without: Option<&Allocation>) -> bool {
        let capacity = &*self.builder.capacity;
        self.placers.get(target, slot, capacity).fits(capacity, node, without)
    }
}
