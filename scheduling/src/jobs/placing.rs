//! Makes the allocations of one version of a group, and keeps count of those that have no room.

use std::collections::BTreeSet;
use std::sync::Arc;

use orch_api::{Allocation, AllocationSpec, Group, Job, JobName, ObjectKey, ObjectMeta, Text, WaitReason};

use super::plan::Draft;
use super::seats::Seat;
use super::slot::Instance;
use super::summary::Summary;
use crate::nodes::{Demand, Picker, RoomId, Tally, make_room};
use crate::{Capacity, Want};

pub(super) struct Placing<'a> {
    job: &'a Job,
    pub(super) group: &'a Group,
    pub(super) version_name: Text,
    pub(super) demand: Arc<Demand>,
    /// That of the first slot that had no room.
    unmet: Option<Arc<Demand>>,
    picker: Option<Picker>,
    /// Slots that have no instance and no room for one.
    vacant: usize,
    /// Instances whose successor has no room.
    yielding: BTreeSet<ObjectKey>,
    /// The nodes of both, for a job that runs on every node.
    rooms: Vec<RoomId>,
}

impl<'a> Placing<'a> {
    pub(super) fn new(job: &'a Job, group: &'a Group, version_name: Text, capacity: &Capacity) -> Self {
        let demand = Arc::new(Demand::new(job, group, capacity));
        Self {
            job,
            group,
            version_name,
            demand,
            unmet: None,
            picker: None,
            vacant: 0,
            yielding: BTreeSet::new(),
            rooms: Vec::new(),
        }
    }

    /// Turns to a slot, whose volumes may differ from the last one's, or have been taken by it.
    pub(super) fn aim(&mut self, index: u32, capacity: &Capacity) {
        if self.demand.has_volumes() {
            (self.demand, self.picker) = (Arc::new(Demand::of_slot(self.job, self.group, index, capacity)), None);
        }
    }

    /// A node with room. `staying` lists the instances to keep apart from, and is called at most once.
    pub(super) fn find(
        &mut self,
        seat: &Seat,
        capacity: &mut Capacity,
        shunned: Option<RoomId>,
        staying: impl FnOnce(&Capacity) -> Vec<RoomId>,
    ) -> Option<RoomId> {
        if let Some(id) = seat.room {
            return self.demand.fits(capacity.room(id), None).then_some(id);
        }
        let picker = self.picker.get_or_insert_with(|| {
            let staying = staying(capacity);
            Picker::new(&self.demand, capacity, &staying)
        });
        picker.best(&self.demand, capacity, shunned)
    }

    pub(super) fn count_on(&mut self, id: RoomId, capacity: &Capacity) {
        self.picker.iter_mut().for_each(|picker| picker.occupy(&self.demand, capacity, id));
    }

    /// Reserves its room.
    pub(super) fn allocation(
        &self,
        seat: &Seat,
        id: RoomId,
        previous: Option<Instance>,
        draft: &mut Draft,
    ) -> Allocation {
        let (Self { job, group, .. }, room, chance) = (self, draft.capacity.room(id), (draft.new_uid)().short());
        let name = format!("{}-{chance}", job.metadata.name);
        let labels = [(Allocation::JOB_LABEL, job.metadata.name.as_str()), (Allocation::GROUP_LABEL, &group.name)];
        let allocation = Allocation {
            metadata: ObjectMeta {
                labels: labels.into_iter().collect(),
                ..ObjectMeta::named(ObjectKey::new(&job.metadata.namespace, &name))
            },
            spec: AllocationSpec {
                job: JobName(job.metadata.name.clone()),
                job_version: self.version_name.clone(),
                group: group.name.clone(),
                index: seat.index,
                node_name: room.node.name(),
                node_uid: room.node.metadata.uid,
                resources: self.demand.need,
                ports: room.assign_ports(&group.ports, u32::from_str_radix(&chance, 16).unwrap_or_default()),
                volumes: self.demand.volume_uses(),
                csi_plugins: group.tasks.iter().filter_map(|task| task.csi_plugin.clone()).collect(),
                replaces: previous.map(|previous| previous.allocation.metadata.name.clone()).unwrap_or_default(),
                sequence: seat.next_sequence,
                run: job.status.controls.run,
                ..AllocationSpec::default()
            },
            ..Allocation::default()
        };
        draft.capacity.reserve(&allocation);
        allocation
    }

    /// `keeper` is the instance that the seat has meanwhile.
    pub(super) fn lacks_room(&mut self, seat: &Seat, keeper: Option<&Allocation>) {
        self.vacant += usize::from(keeper.is_none());
        self.yielding.extend(keeper.map(|keeper| keeper.metadata.key()));
        self.rooms.extend(seat.room);
        self.unmet.get_or_insert_with(|| self.demand.clone());
    }

    /// Preempts for what had no room, and explains the rest. At most `turns` successors could start now.
    pub(super) fn finish(mut self, turns: usize, draft: &mut Draft, summary: &mut Summary) {
        self.demand = self.unmet.take().unwrap_or(self.demand);
        let (missing, demand) = (self.vacant + self.yielding.len(), &*self.demand);
        // While steps are pending, the picture is about to change, and the job will be planned again.
        if missing == 0 || !draft.plan.steps.is_empty() || !draft.plan.preempt.is_empty() {
            return;
        }
        let only = Some(self.rooms.as_slice()).filter(|rooms| !rooms.is_empty());
        let instances = (self.vacant + self.yielding.len().min(turns)).min(draft.round.most_steps.max(1));
        let made = make_room(demand, draft.capacity, instances, only);
        draft.plan.preempt = made.victims;
        draft.capacity.promise(self.job, &made.rooms);
        draft.promised.extend(made.rooms);
        let (reason, why) = if made.instances == instances && instances > 0 {
            (WaitReason::Preempting, "waiting for other allocations to stop".into())
        } else if let Some(rooms) = only {
            let mut tally = Tally::default();
            rooms.iter().for_each(|id| tally.add_room(demand, draft.capacity.room(*id)));
            (WaitReason::Blocked, tally.explain(demand))
        } else {
            (WaitReason::Blocked, Tally::of_cluster(demand, draft.capacity).explain(demand))
        };
        summary.blocked(reason, self.vacant, self.yielding.len(), &why);
        draft.plan.wants.push(Want { demand: self.demand, yielding: self.yielding, is_expecting: made.instances > 0 });
    }
}
