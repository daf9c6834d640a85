//! Gives a vacant slot an allocation.

use std::time::Duration;

use orch_api::wire::Batch;
use orch_api::{Group, StopReason};

use super::budget::DisruptionBudget;
use super::placers::{Placement, Preference, avoided_nodes};
use super::reconciler::Reconciler;
use crate::nodes::state::NodeId;
use crate::placement::duplicates::possible_duplicate;
use crate::rollout::plan::Target;
use crate::slots::instance::Instance;
use crate::slots::slot::{Slot, SlotState};

/// How soon work that waits for a possible second copy looks again.
const DUPLICATE_INTERVAL: Duration = Duration::from_secs(1);
/// What a transaction takes besides the allocation, the one that it replaces and the records of its data.
const MOST_UNCHANGED: usize = Batch::MAX_WRITES_PER_TRANSACTION - Group::MAX_LOCAL_VOLUMES - 3;

impl Reconciler<'_, '_> {
    pub(super) fn fill(&mut self, slot: &Slot, previous: Option<Instance>) {
        // One that is still wanted has failed, or fallen silent.
        let troubled = previous.filter(Instance::is_wanted);
        let update = troubled.and_then(|troubled| self.update_target(slot, &troubled));
        if let Some(troubled) = troubled
            && update.is_none()
            && !troubled.is_due()
        {
            self.budget.count_outage();
            self.summary.waiting(troubled.allocation);
            return;
        }
        if self.must_wait(slot, previous) || !self.budget.take_start() {
            return;
        }
        let target = self.target_for(slot, previous, update);
        if let Some(duplicate) = self.possible_duplicate(target, slot) {
            self.builder.requeue_within(DUPLICATE_INTERVAL);
            self.summary.may_be_duplicate(&duplicate);
            return;
        }
        let Some(node) = self.choose_node(target, slot, previous) else {
            // A step of this plan may count twice on its node, as the failed instance and as its replacement.
            if let Some(troubled) = troubled
                && !self.builder.changes_anything()
            {
                self.builder.capacity.give_up_place(troubled.allocation);
            }
            if let Some(old) = previous
                && old.was_stopped_as(StopReason::Updated)
                && !old.phase().is_finished()
            {
                self.placers
                    .keep_room(target, slot, old, Preference::SameNode, self.builder);
            }
            // Otherwise each bad change could take down more, as other work takes the room of what has failed.
            let was_broken =
                |one: Instance| one.phase().is_finished() && (!one.is_good || self.rollout.inputs.may_be_bad());
            if troubled.is_some_and(was_broken) {
                self.budget.count_loss();
            }
            self.placer(target, slot).lacks_room(slot, None);
            return;
        };
        if !DisruptionBudget::is_down(slot, SlotState::Vacant(previous)) && !slot.is_canary {
            self.budget.count_outage();
        }
        // Those in doubt may be running, and the replacement may never start, so they stay wanted.
        let in_doubt = slot
            .wanted()
            .filter(|one| one.phase().is_in_doubt())
            .map(|one| one.allocation);
        let unchanged = in_doubt.take(MOST_UNCHANGED).cloned().collect();
        self.placers.create(
            slot,
            Placement {
                target,
                node,
                previous,
                troubled,
                unchanged,
            },
            self.builder,
        );
    }

    fn must_wait(&self, slot: &Slot, previous: Option<Instance>) -> bool {
        let rollout = self.rollout;
        rollout.awaits_dependency(previous.as_ref())
            || rollout.is_settling
            || (slot.is_canary && rollout.is_suspended())
    }

    /// `update` is given if it is the slot's turn in a rollout.
    fn target_for(&mut self, slot: &Slot, previous: Option<Instance>, update: Option<Target>) -> Target {
        if slot.is_canary {
            return Target::New;
        }
        let target = update.unwrap_or(self.rollout.fallback(previous.as_ref()));
        // The wait for a later agent may be long, and the good version needs none.
        let awaits_agent = target == Target::New
            && self.rollout.good.is_some()
            && previous.is_some_and(|one| one.is_wanted() && !one.is_current && one.is_due())
            && self.placer(target, slot).demand.agent_need.is_some()
            && self.placers.find(target, slot, &[], self.builder.capacity).is_none()
            && self.own_place(target, slot, previous).is_none();
        if awaits_agent { Target::Good } else { target }
    }

    /// Why a new instance might be a second one, in a group that must not run twice.
    fn possible_duplicate(&mut self, target: Target, slot: &Slot) -> Option<String> {
        if !self.rules.never_runs_twice || self.job.spec.r#type.is_per_node() {
            return None;
        }
        let placer = self.placers.get(target, slot, self.builder.capacity);
        let demand = placer.affinity.location().is_none().then_some(&*placer.demand);
        possible_duplicate(self.job, demand, self.builder.capacity)
    }

    fn choose_node(&mut self, target: Target, slot: &Slot, previous: Option<Instance>) -> Option<NodeId> {
        let mut leaving = None;
        if let Some(previous) = previous
            && let Some(node) = self.builder.capacity.nodes.node_of(previous.allocation)
        {
            // After an update, the old node has the images.
            if previous.was_stopped_as(StopReason::Updated) && self.fits(target, slot, node, None) {
                return Some(node);
            }
            if previous.is_wanted() || previous.was_stopped_as(StopReason::Evicted) {
                leaving = Some(node);
            }
        }
        let avoided = avoided_nodes(previous.filter(Instance::is_wanted), leaving, self.builder.capacity);
        let found = self.placers.find(target, slot, &avoided, self.builder.capacity);
        found.or_else(|| self.own_place(target, slot, previous))
    }

    /// The node on which a failed instance has kept its place, if its replacement fits there.
    fn own_place(&mut self, target: Target, slot: &Slot, previous: Option<Instance>) -> Option<NodeId> {
        let failed = previous.filter(|one| one.allocation.awaits_replacement())?.allocation;
        let node = self.builder.capacity.nodes.node_of(failed)?;
        self.fits(target, slot, node, Some(failed)).then_some(node)
    }
}
