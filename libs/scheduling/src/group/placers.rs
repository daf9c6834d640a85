//! Finds and reserves nodes for a group's slots, for whichever of its two versions each is to run.

use orch_api::{Allocation, AllocationSpec, Group, Job, Phase, ReplacementState, StopReason};

use super::placer::Placer;
use super::summary::GroupSummary;
use crate::data::locations::DataLocations;
use crate::nodes::capacity::Capacity;
use crate::nodes::state::NodeId;
use crate::placement::placeholder::placeholder_for;
use crate::plan::{PlanBuilder, Step, stopped};
use crate::rollout::plan::{RolloutPlan, Target};
use crate::slots::instance::{Drift, Instance};
use crate::slots::slot::{Slot, SlotState};
use crate::view::PlanContext;

/// What a group's steps are planned from.
#[derive(Clone, Copy)]
pub(super) struct GroupState<'a> {
    pub(super) job: &'a Job,
    pub(super) group: &'a Group,
    pub(super) rollout: &'a RolloutPlan<'a>,
    pub(super) locations: &'a DataLocations,
    pub(super) slots: &'a [(Slot<'a>, SlotState<'a>)],
}

/// A node that was chosen for a slot.
pub(super) struct Placement<'a> {
    pub(super) target: Target,
    pub(super) node: NodeId,
    /// The instance that the new one replaces.
    pub(super) previous: Option<Instance<'a>>,
    /// One that failed or fell silent, and hands on its count of attempts.
    pub(super) troubled: Option<Instance<'a>>,
    /// It must not be placed if one of these has changed.
    pub(super) unchanged: Vec<Allocation>,
}

pub(super) struct Placers<'a> {
    state: GroupState<'a>,
    /// For each `Target`, once it is needed.
    by_target: [Option<Placer<'a>>; 2],
    /// The nodes that this plan has placed on.
    placed: Vec<NodeId>,
}

impl<'a> Placers<'a> {
    pub(super) fn new(state: GroupState<'a>) -> Self {
        Self {
            state,
            by_target: [None, None],
            placed: Vec::new(),
        }
    }

    pub(super) fn get(&mut self, target: Target, slot: &Slot, capacity: &Capacity) -> &mut Placer<'a> {
        let GroupState {
            job,
            group,
            rollout,
            locations,
            ..
        } = self.state;
        let placer = self.by_target[target as usize].get_or_insert_with(|| {
            let (group, version_name) = match rollout.earlier_version(target) {
                Some(good) => (good.group, good.version.metadata.name.clone()),
                None => (group, job.version_name()),
            };
            Placer::new(job, group, version_name, rollout.images(target), capacity)
        });
        placer.select_slot(slot.index, locations, capacity);
        placer
    }

    /// A node with room. One of the `avoided` is chosen only if no other has.
    pub(super) fn find(
        &mut self,
        target: Target,
        slot: &Slot,
        avoided: &[NodeId],
        capacity: &mut Capacity,
    ) -> Option<NodeId> {
        let slots = self.state.slots;
        let placed = std::mem::take(&mut self.placed);
        let staying = |capacity: &Capacity| {
            let instances = slots.iter().flat_map(|(slot, _)| slot.wanted());
            let staying = instances.filter(|one| one.is_live() && one.drift == Drift::None);
            staying
                .filter_map(|one| capacity.nodes.node_of(one.allocation))
                .chain(placed.iter().copied())
                .collect()
        };
        let found = self.get(target, slot, capacity).find(slot, capacity, avoided, staying);
        self.placed = placed;
        found
    }

    /// Adds the step that creates the allocation.
    pub(super) fn create(&mut self, slot: &Slot, placement: Placement, builder: &mut PlanBuilder) {
        let Placement {
            target,
            node,
            previous,
            troubled,
            unchanged,
        } = placement;
        let GroupState {
            job,
            rollout,
            locations,
            ..
        } = self.state;
        let placer = self.get(target, slot, builder.capacity);
        let mut new = placer.allocation(slot, node, previous, builder);
        let create_volumes = locations.assign_folders(job, placer.group, &mut new, builder);
        new.spec.input_change = rollout.inputs.change();
        let mut update = None;
        if let Some(troubled) = troubled {
            // Another version, another run or other inputs start with all their attempts.
            if troubled.is_current == (target == Target::New) && !troubled.has_old_inputs {
                inherit_attempts(&mut new.spec, troubled, builder.context);
            }
            if troubled.phase().is_finished() {
                update = Some(stopped(troubled.allocation, StopReason::Replaced));
            }
        }
        builder.plan.steps.push(Step {
            create: Some(new),
            update,
            unchanged,
            create_volumes,
            update_volume: None,
        });
        self.count_on(node, builder.capacity);
    }

    /// Keeps the room that the slot will be filled in once `old` has ended.
    pub(super) fn keep_room(
        &mut self,
        target: Target,
        slot: &Slot,
        old: Instance,
        preference: Preference,
        builder: &mut PlanBuilder,
    ) {
        let capacity = &mut *builder.capacity;
        let own_node = capacity.nodes.node_of(old.allocation);
        let here = own_node.filter(|id| {
            self.get(target, slot, capacity)
                .fits(capacity, *id, Some(old.allocation))
        });
        let chosen = match preference {
            Preference::SameNode => here.or_else(|| self.find(target, slot, &[], capacity)),
            Preference::OtherNode => self.find(target, slot, own_node.as_slice(), capacity).or(here),
        };
        let Some(node) = chosen else { return };
        let placeholder = placeholder_for(old.allocation, &self.get(target, slot, capacity).demand, capacity, node);
        if Some(node) == own_node {
            builder.late_placeholders.push(placeholder);
        } else {
            capacity.add_placeholder(&placeholder);
        }
        self.count_on(node, builder.capacity);
    }

    fn count_on(&mut self, node: NodeId, capacity: &Capacity) {
        self.placed.push(node);
        for placer in self.by_target.iter_mut().flatten() {
            placer.count_on(node, capacity);
        }
    }

    /// Preempts for what had no room, and explains the rest.
    pub(super) fn finish(self, successors_left: usize, builder: &mut PlanBuilder, summary: &mut GroupSummary) {
        for placer in self.by_target.into_iter().flatten() {
            placer.finish(successors_left, builder, summary);
        }
    }
}

/// Where a successor goes if it fits both on its predecessor's node and on another.
#[derive(Clone, Copy)]
pub(super) enum Preference {
    SameNode,
    OtherNode,
}

fn inherit_attempts(new: &mut AllocationSpec, troubled: Instance, context: PlanContext) {
    let status = &troubled.allocation.status;
    if status.phase == Phase::Failed {
        new.crashes = status.crashes.clone();
    }
    if let Some(replacement) = &status.replacement
        && replacement.state == ReplacementState::Due
    {
        new.attempt = replacement.attempt;
    }
    if new.attempt > 0 && context.may_record {
        new.failed_on = troubled.failed_on();
    }
}

/// The nodes on which the slot has failed, and last of all the one that it is leaving.
pub(super) fn avoided_nodes(troubled: Option<Instance>, leaving: Option<NodeId>, capacity: &Capacity) -> Vec<NodeId> {
    let failed_on = troubled
        .iter()
        .flat_map(Instance::failed_on)
        .filter_map(|node| capacity.nodes.named(&node));
    failed_on.filter(|id| Some(*id) != leaving).chain(leaving).collect()
}
