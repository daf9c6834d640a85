//! Makes the allocations of one version of a group, and keeps count of those that have no room.

use std::collections::BTreeSet;
use std::sync::Arc;

use orch_api::{Allocation, AllocationSpec, Group, Job, JobName, ObjectKey, ObjectMeta, Text, WaitReason};

use super::homes::{Home, Homes, Leash};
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
    pub(super) images: &'a [String],
    pub(super) demand: Arc<Demand>,
    /// Of the slot that it is aimed at.
    pub(super) leash: Leash,
    /// Slots that wait for the node that has their data, each with the instance that it has meanwhile.
    homebound: Vec<(Leash, Option<ObjectKey>)>,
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
            leash: Leash::Free,
            homebound: Vec::new(),
            unmet: None,
            picker: None,
            vacant: 0,
            yielding: BTreeSet::new(),
            rooms: Vec::new(),
        }
    }

    /// Turns to a slot, whose volumes may differ from the last one's, or have been taken by it.
    pub(super) fn aim(&mut self, index: u32, homes: &Homes, capacity: &Capacity) {
        self.leash = homes.leash(self.job, self.group, index);
        if self.demand.has_volumes() {
            (self.demand, self.picker) = (Arc::new(Demand::of_slot(self.job, self.group, index, capacity)), None);
        }
    }

    /// A node with room. `staying` lists the instances to keep apart from, and is called at most once.
    pub(super) fn find(
        &mut self,
        seat: &Seat,
        capacity: &mut Capacity,
        shunned: &[RoomId],
        staying: impl FnOnce(&Capacity) -> Vec<RoomId>,
    ) -> Option<RoomId> {
        if let Some(home) = self.leash.home() {
            return capacity.named(&home.node).filter(|id| self.fits(capacity, *id, None));
        }
        if let Some(id) = seat.room {
            return self.fits(capacity, id, None).then_some(id);
        }
        let picker = self.picker.get_or_insert_with(|| {
            let staying = staying(capacity);
            Picker::new(&self.demand, capacity, &staying)
        });
        picker.best(&self.demand, capacity, shunned)
    }

    /// As if the allocation `without` had ended.
    pub(super) fn fits(&self, capacity: &Capacity, id: RoomId, without: Option<&Allocation>) -> bool {
        let room = capacity.room(id);
        let is_allowed = match &self.leash {
            Leash::Free => true,
            Leash::To(home) => home.node.0 == room.node.metadata.name,
            Leash::Nowhere(_) => false,
        };
        is_allowed && self.demand.fits(room, without.map(|one| one.metadata.key()).as_ref())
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
                replaces: seat.beside.or(previous).map(|old| old.allocation.metadata.name.clone()).unwrap_or_default(),
                images: self.images.into(),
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
        self.unmet.get_or_insert_with(|| self.demand.clone());
        if self.leash.home().is_some() {
            return self.homebound.push((self.leash.clone(), keeper.map(|keeper| keeper.metadata.key())));
        }
        self.vacant += usize::from(keeper.is_none());
        self.yielding.extend(keeper.map(|keeper| keeper.metadata.key()));
        self.rooms.extend(seat.room);
    }

    /// Like [`Self::finish`], for the slots that have one node to go to. Room is made for one of them at a time.
    fn finish_homebound(&mut self, turns: usize, draft: &mut Draft, summary: &mut Summary) {
        let room_of = |leash: &Leash, draft: &Draft| match leash {
            Leash::To(Home { node, .. }) => draft.capacity.named(node),
            _ => None,
        };
        let Some((leash, _)) = self.homebound.iter().min_by_key(|(_, keeper)| keeper.is_some()) else { return };
        let may_start = self.homebound.iter().filter(|(_, keeper)| keeper.is_none() || turns > 0);
        let rooms = Vec::from_iter(may_start.filter_map(|(leash, _)| room_of(leash, draft)));
        let made = make_room(&self.demand, draft.capacity, rooms.len().min(1), Some(&rooms));
        draft.plan.preempt = made.victims;
        draft.capacity.promise(self.job, &made.rooms);
        draft.promised.extend(made.rooms);
        let yielding: BTreeSet<_> = self.homebound.iter().filter_map(|(_, keeper)| keeper.clone()).collect();
        let (reason, why) = match (leash, room_of(leash, draft)) {
            _ if made.instances > 0 => (WaitReason::Preempting, "waiting for other allocations to stop".into()),
            (Leash::Free, _) => return,
            (Leash::Nowhere(home), _) => (WaitReason::Blocked, home.explain(&self.job.metadata.namespace, None)),
            (Leash::To(home), room) => {
                let why = room.map_or("is gone".into(), |id| Tally::explain_one(&self.demand, draft.capacity.room(id)));
                (WaitReason::Blocked, home.explain(&self.job.metadata.namespace, Some(why)))
            }
        };
        summary.blocked(reason, self.homebound.len() - yielding.len(), yielding.len(), &why);
        draft.plan.wants.push(Want { demand: self.demand.clone(), yielding, is_expecting: made.instances > 0 });
    }

    /// Preempts for what had no room, and explains the rest. At most `turns` successors could start now.
    pub(super) fn finish(mut self, turns: usize, draft: &mut Draft, summary: &mut Summary) {
        self.demand = self.unmet.take().unwrap_or(self.demand);
        if draft.plan.steps.is_empty() && draft.plan.preempt.is_empty() {
            self.finish_homebound(turns, draft, summary);
        }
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
