//! Makes the allocations of one version of a group, and keeps count of those that have no room.

use std::collections::BTreeSet;
use std::sync::Arc;

use orch_api::{Allocation, AllocationSpec, Group, Job, JobName, ObjectKey, ObjectMeta, Text, WaitReason};

use super::summary::{GroupSummary, Unplaced};
use crate::data::locations::{DataAffinity, DataLocations};
use crate::nodes::capacity::Capacity;
use crate::nodes::state::NodeId;
use crate::placement::blocked::BlockedPlacement;
use crate::placement::demand::Demand;
use crate::placement::explain::{ObstacleCounts, kept_place};
use crate::placement::picker::Picker;
use crate::placement::preempt::make_room;
use crate::plan::PlanBuilder;
use crate::slots::instance::Instance;
use crate::slots::slot::Slot;

const PREEMPTING: &str = "waiting for other allocations to stop";

struct PinnedSlot {
    affinity: DataAffinity,
    /// Slots share one unless they have CSI volumes.
    demand: Arc<Demand>,
    /// The instance that it has meanwhile.
    serving: Option<ObjectKey>,
}

pub(super) struct Placer<'a> {
    job: &'a Job,
    pub(super) group: &'a Group,
    pub(super) version_name: Text,
    pub(super) images: &'a [String],
    pub(super) demand: Arc<Demand>,
    /// Of the slot that is being placed.
    pub(super) affinity: DataAffinity,
    /// Slots that wait for the node that has their data.
    pinned: Vec<PinnedSlot>,
    /// That of the first slot that could go anywhere, and had no room.
    unmet: Option<Arc<Demand>>,
    picker: Option<Picker>,
    /// Slots that have no instance and no room for one.
    vacant: usize,
    /// Instances whose successor has no room.
    yielding: BTreeSet<ObjectKey>,
    /// The nodes of both, for a job that runs on every node.
    nodes: Vec<NodeId>,
}

impl<'a> Placer<'a> {
    pub(super) fn new(
        job: &'a Job,
        group: &'a Group,
        version_name: Text,
        images: &'a [String],
        capacity: &Capacity,
    ) -> Self {
        let demand = Arc::new(Demand::new(job, group, capacity));
        Self {
            job,
            group,
            version_name,
            images,
            demand,
            affinity: DataAffinity::Anywhere,
            pinned: Vec::new(),
            unmet: None,
            picker: None,
            vacant: 0,
            yielding: BTreeSet::new(),
            nodes: Vec::new(),
        }
    }

    /// Moves on to a slot, whose volumes may differ from the last one's, or have been taken by it.
    pub(super) fn select_slot(&mut self, index: u32, locations: &DataLocations, capacity: &Capacity) {
        self.affinity = locations.affinity(self.job, self.group, index);
        if self.demand.has_volumes() {
            self.demand = Arc::new(Demand::of_slot(self.job, self.group, index, capacity));
            self.picker = None;
        }
    }

    /// A node with room. `staying` lists the instances to keep apart from, and is called at most once.
    pub(super) fn find(
        &mut self,
        slot: &Slot,
        capacity: &mut Capacity,
        avoided: &[NodeId],
        staying: impl FnOnce(&Capacity) -> Vec<NodeId>,
    ) -> Option<NodeId> {
        if let Some(location) = self.affinity.location() {
            return capacity
                .nodes
                .named(&location.node)
                .filter(|id| self.fits(capacity, *id, None));
        }
        if let Some(id) = slot.node {
            return self.fits(capacity, id, None).then_some(id);
        }
        let picker = self.picker.get_or_insert_with(|| {
            let staying = staying(capacity);
            Picker::new(&self.demand, capacity, &staying)
        });
        picker.best(&self.demand, capacity, avoided)
    }

    /// As if the allocation `without` had ended.
    pub(super) fn fits(&self, capacity: &Capacity, id: NodeId, without: Option<&Allocation>) -> bool {
        let state = capacity.nodes.state(id);
        let is_allowed = match &self.affinity {
            DataAffinity::Anywhere => true,
            DataAffinity::Node(location) => location.node.0 == state.node.metadata.name,
            DataAffinity::Nowhere(_) => false,
        };
        is_allowed && self.demand.fits(state, without.map(|one| one.metadata.key()).as_ref())
    }

    pub(super) fn count_on(&mut self, id: NodeId, capacity: &Capacity) {
        if let Some(picker) = &mut self.picker {
            picker.occupy(&self.demand, capacity, id);
        }
    }

    /// Reserves its room.
    pub(super) fn allocation(
        &self,
        slot: &Slot,
        id: NodeId,
        previous: Option<Instance>,
        builder: &mut PlanBuilder,
    ) -> Allocation {
        let Self { job, group, .. } = self;
        let state = builder.capacity.nodes.state(id);
        let suffix = (builder.new_uid)().short();
        let name = format!("{}-{suffix}", job.metadata.name);
        let labels = [
            (Allocation::JOB_LABEL, job.metadata.name.as_str()),
            (Allocation::GROUP_LABEL, &group.name),
        ];
        let allocation = Allocation {
            metadata: ObjectMeta {
                labels: labels.into_iter().collect(),
                ..ObjectMeta::named(ObjectKey::new(&job.metadata.namespace, &name))
            },
            spec: AllocationSpec {
                job: JobName(job.metadata.name.clone()),
                job_version: self.version_name.clone(),
                group: group.name.clone(),
                index: slot.index,
                node_name: state.node.name(),
                node_uid: state.node.metadata.uid,
                resources: self.demand.need,
                ports: state.assign_ports(&group.ports, u32::from_str_radix(&suffix, 16).unwrap_or_default()),
                volumes: self.demand.volume_uses(),
                csi_plugins: group.tasks.iter().filter_map(|task| task.csi_plugin.clone()).collect(),
                replaces: slot
                    .beside
                    .or(previous)
                    .map(|old| old.allocation.metadata.name.clone())
                    .unwrap_or_default(),
                images: self.images.into(),
                sequence: slot.next_sequence,
                run: job.status.controls.run,
                ..AllocationSpec::default()
            },
            ..Allocation::default()
        };
        builder.capacity.reserve(&allocation);
        allocation
    }

    /// `serving` is the instance that the slot has meanwhile.
    pub(super) fn lacks_room(&mut self, slot: &Slot, serving: Option<&Allocation>) {
        if self.affinity.location().is_some() {
            let serving = serving.map(|serving| serving.metadata.key());
            self.pinned.push(PinnedSlot {
                affinity: self.affinity.clone(),
                demand: self.demand.clone(),
                serving,
            });
            return;
        }
        self.unmet.get_or_insert_with(|| self.demand.clone());
        self.vacant += usize::from(serving.is_none());
        self.yielding.extend(serving.map(|serving| serving.metadata.key()));
        self.nodes.extend(slot.node);
    }

    /// Like [`Self::finish`], for the slots that have one node to go to. Room is made for one of them at a time.
    fn finish_pinned(&mut self, successors_left: usize, builder: &mut PlanBuilder, summary: &mut GroupSummary) {
        let node_of = |slot: &PinnedSlot, capacity: &Capacity| match &slot.affinity {
            DataAffinity::Node(location) => capacity.nodes.named(&location.node),
            _ => None,
        };
        let Some(first) = self.pinned.iter().min_by_key(|slot| slot.serving.is_some()) else {
            return;
        };
        let alike = || self.pinned.chunk_by(|one, next| Arc::ptr_eq(&one.demand, &next.demand));
        let mut preemptions = alike().map(|slots| {
            let may_start = slots
                .iter()
                .filter(|slot| slot.serving.is_none() || successors_left > 0);
            let nodes = Vec::from_iter(may_start.filter_map(|slot| node_of(slot, builder.capacity)));
            make_room(&slots[0].demand, builder.capacity, nodes.len().min(1), Some(&nodes))
        });
        let preemption = preemptions.find(|one| one.instances > 0).unwrap_or_default();
        let is_expecting = preemption.instances > 0;
        builder.preempt(self.job, preemption);
        let namespace = &self.job.metadata.namespace;
        let (reason, why) = match &first.affinity {
            _ if is_expecting => (WaitReason::Preempting, PREEMPTING.into()),
            DataAffinity::Anywhere => return,
            DataAffinity::Nowhere(location) => (WaitReason::Blocked, location.explain(namespace, None)),
            DataAffinity::Node(location) => {
                let why = match node_of(first, builder.capacity) {
                    Some(id) => ObstacleCounts::explain_one(&first.demand, builder.capacity.nodes.state(id)),
                    None => "is gone".into(),
                };
                (WaitReason::Blocked, location.explain(namespace, Some(why)))
            }
        };
        let successors = self.pinned.iter().filter(|slot| slot.serving.is_some()).count();
        summary.blocked(
            reason,
            Unplaced {
                vacant: self.pinned.len() - successors,
                successors,
            },
            &why,
        );
        builder.plan.blocked.extend(alike().map(|slots| BlockedPlacement {
            demand: slots[0].demand.clone(),
            yielding: slots.iter().filter_map(|slot| slot.serving.clone()).collect(),
            is_expecting,
        }));
    }

    /// Preempts for what had no room, and explains the rest. At most `successors_left` successors could start now.
    pub(super) fn finish(mut self, successors_left: usize, builder: &mut PlanBuilder, summary: &mut GroupSummary) {
        self.demand = self.unmet.take().unwrap_or(self.demand);
        if !builder.changes_anything() {
            self.finish_pinned(successors_left, builder, summary);
        }
        let missing = self.vacant + self.yielding.len();
        let demand = &*self.demand;
        // While steps are pending, the picture is about to change, and the job will be planned again.
        if missing == 0 || builder.changes_anything() {
            return;
        }
        let only = if self.nodes.is_empty() {
            None
        } else {
            Some(self.nodes.as_slice())
        };
        let instances = (self.vacant + self.yielding.len().min(successors_left)).min(builder.context.most_steps.max(1));
        let preemption = make_room(demand, builder.capacity, instances, only);
        let expected = preemption.instances;
        builder.preempt(self.job, preemption);
        let (reason, why) = if expected == instances && instances > 0 {
            (WaitReason::Preempting, PREEMPTING.into())
        } else if let Some(nodes) = only {
            let mut counts = ObstacleCounts::default();
            for id in nodes {
                counts.add_node(demand, builder.capacity.nodes.state(*id));
            }
            (WaitReason::Blocked, counts.explain(demand))
        } else {
            (
                WaitReason::Blocked,
                ObstacleCounts::of_cluster(demand, builder.capacity).explain(demand),
            )
        };
        let kept = if reason == WaitReason::Blocked {
            kept_place(demand, builder.capacity, only)
        } else {
            None
        };
        let why = why + kept.as_deref().unwrap_or_default();
        summary.blocked(
            reason,
            Unplaced {
                vacant: self.vacant,
                successors: self.yielding.len(),
            },
            &why,
        );
        builder.plan.blocked.push(BlockedPlacement {
            demand: self.demand,
            yielding: self.yielding,
            is_expecting: expected > 0 || kept.is_some(),
        });
    }
}
