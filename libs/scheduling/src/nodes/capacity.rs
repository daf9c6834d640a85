//! The scheduler's picture of every node, kept current one change at a time.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Addition, Allocation, Group, Job, JobName, Node, NodeName, ObjectKey, Release, Text, Uid, Volume};

use super::folders::Folders;
use super::partition::{Facet, Partition};
use super::rivals::Rivals;
use super::room::count_down;
use super::volumes::Volumes;
use super::{Opening, Room, RoomId};

/// Each placement updates every partition, so those that were not used lately are dropped.
const PARTITIONS_KEPT: usize = 24;

/// What other jobs must know about a job.
#[derive(PartialEq)]
struct Tenant {
    priority: u8,
    /// A group, and a job that it avoids.
    avoids: Vec<(Text, JobName)>,
}

/// What happened since the last round that may matter to work that waits.
#[derive(Default)]
pub struct Changes {
    /// Nodes that may take something that they could not before.
    pub openings: Vec<Opening>,
    /// A node came, went or changed, or a job changed what it allows others.
    pub is_reshaped: bool,
}

#[derive(Default)]
pub struct Capacity {
    rooms: Vec<Room>,
    unused: Vec<RoomId>,
    by_uid: BTreeMap<Uid, RoomId>,
    by_name: BTreeMap<NodeName, RoomId>,
    with_older_agents: BTreeSet<NodeName>,
    pub(super) partitions: Vec<Partition>,
    pub(super) volumes: Volumes,
    pub(crate) folders: Folders,
    pub(super) rivals: Rivals,
    tenants: BTreeMap<ObjectKey, Tenant>,
    by_priority: BTreeSet<(u8, ObjectKey)>,
    /// For a job, the jobs and groups that avoid it.
    avoiders: BTreeMap<ObjectKey, BTreeSet<(JobName, Text)>>,
    /// For a job, how many allocations it has on each node.
    homes: BTreeMap<ObjectKey, BTreeMap<RoomId, u32>>,
    /// How many allocations are stopping on each node.
    pub(super) emptying: BTreeMap<RoomId, u32>,
    promises: BTreeMap<ObjectKey, BTreeSet<RoomId>>,
    /// For a job, where room is kept for which successor.
    pub(super) holds: BTreeMap<ObjectKey, Vec<(RoomId, ObjectKey)>>,
    reserved: Vec<(RoomId, ObjectKey)>,
    opened: BTreeSet<RoomId>,
    is_reshaped: bool,
    round: u64,
}

impl Capacity {
    /// The picture of a whole cluster.
    pub fn of<'a>(
        nodes: impl IntoIterator<Item = &'a Node>,
        jobs: impl IntoIterator<Item = &'a Job>,
        allocations: impl IntoIterator<Item = &'a Allocation>,
    ) -> Self {
        let mut capacity = Self::default();
        nodes.into_iter().for_each(|node| capacity.set_node(&node.name(), Some(node)));
        jobs.into_iter().for_each(|job| capacity.set_job(&job.metadata.key(), Some(job)));
        allocations.into_iter().for_each(|allocation| capacity.set_allocation(None, Some(allocation)));
        capacity
    }

    /// None once it is deleted.
    pub fn set_node(&mut self, name: &NodeName, node: Option<&Node>) {
        self.folders.set_node(name, node);
        self.rivals.set_node(name, node);
        let known = self.by_name.get(name).copied();
        let is_same =
            |(id, node): (RoomId, &Node)| self.room_on(node.metadata.uid) == Some(id) && self.room(id).is_like(node);
        if known.zip(node).is_some_and(is_same) {
            return;
        }
        self.is_reshaped = true;
        self.with_older_agents.remove(name);
        self.with_older_agents.extend(node.filter(|node| !node.knows(&Release::current())).map(Node::name));
        if let Some(id) = self.by_name.remove(name) {
            self.partitions.iter_mut().for_each(|partition| partition.remove(id, &self.rooms[id.0]));
            self.rooms[id.0].is_present = false;
            self.forget_if_empty(id);
        }
        if let Some(node) = node {
            let id = self.room_for(node.metadata.uid);
            self.rooms[id.0].set_node(node);
            self.partitions.iter_mut().for_each(|partition| partition.add(id, &self.rooms[id.0]));
            self.by_name.insert(name.clone(), id);
            self.opened.insert(id);
        }
    }

    /// Finding it takes a walk over the group, which a cluster without older agents is spared.
    pub(crate) fn agent_need(&self, job: &Job, group: &Group) -> Option<Addition> {
        self.with_older_agents.first().and_then(|_| group.agent_need(job.spec.r#type))
    }

    /// None once it is deleted.
    pub fn set_job(&mut self, key: &ObjectKey, job: Option<&Job>) {
        let new = job.map(|Job { spec, .. }| {
            let pairs = spec.groups.iter().flat_map(|group| group.avoid.iter().map(move |avoided| (group, avoided)));
            let avoids = pairs.map(|(group, avoided)| (group.name.clone(), avoided.job.clone())).collect();
            Tenant { priority: spec.priority, avoids }
        });
        if self.tenants.get(key) == new.as_ref() {
            return;
        }
        let name = JobName(key.name.clone());
        if let Some(old) = self.tenants.remove(key) {
            self.withdraw_promises(key, &BTreeSet::new());
            self.drop_holds(key);
            self.is_reshaped |= new.is_some() || !old.avoids.is_empty();
            self.by_priority.remove(&(old.priority, key.clone()));
            for (group, avoided) in old.avoids {
                let avoided = ObjectKey::new(&key.namespace, &avoided);
                let avoiders = self.avoiders.entry(avoided.clone()).or_default();
                avoiders.remove(&(name.clone(), group));
                if avoiders.is_empty() {
                    self.avoiders.remove(&avoided);
                }
            }
        }
        if let Some(new) = new {
            self.by_priority.insert((new.priority, key.clone()));
            for (group, avoided) in &new.avoids {
                let avoiders = self.avoiders.entry(ObjectKey::new(&key.namespace, avoided)).or_default();
                avoiders.insert((name.clone(), group.clone()));
            }
            self.tenants.insert(key.clone(), new);
        }
    }

    /// None once it is deleted. Returns the job whose data has a new home, or none any more.
    pub fn set_volume(&mut self, key: &ObjectKey, volume: Option<&Volume>) -> Option<ObjectKey> {
        self.is_reshaped |= self.volumes.set(key, volume.filter(|volume| volume.spec.folder.is_none()));
        self.folders.set(key, volume)
    }

    /// Whether the namespace has a Volume of this name.
    pub(crate) fn has_volume(&self, key: &ObjectKey) -> bool {
        self.volumes.contains(key) || self.folders.contains(key)
    }

    /// `old` is as it was last given, and `new` is None once it is deleted.
    pub fn set_allocation(&mut self, old: Option<&Allocation>, new: Option<&Allocation>) {
        let new = new.filter(|new| !new.status.phase.is_finished());
        fn holding(one: &Allocation) -> impl PartialEq {
            (one.metadata.uid, one.spec.node_uid, &one.spec.ports)
        }
        if let Some(old) = old.filter(|old| new.is_none_or(|new| holding(old) != holding(new)))
            && let Some(id) = self.room_on(old.spec.node_uid)
        {
            self.release(id, &old.metadata.key());
        }
        if let Some(new) = new {
            self.admit(new, false);
        }
    }

    /// Call before each round of plans, once every stored change has been given. It frees what earlier plans
    /// reserved in vain.
    pub fn begin_round(&mut self) -> Changes {
        for (id, key) in std::mem::take(&mut self.reserved) {
            if self.room(id).residents.get(&key).is_some_and(|resident| resident.is_reserved) {
                self.release(id, &key);
            }
        }
        self.round += 1;
        self.partitions.sort_by_key(|partition| std::cmp::Reverse(partition.used_in));
        self.partitions.truncate(PARTITIONS_KEPT);
        let openings = std::mem::take(&mut self.opened).into_iter().map(Opening).collect();
        Changes { openings, is_reshaped: std::mem::take(&mut self.is_reshaped) }
    }

    pub(crate) fn reserve(&mut self, allocation: &Allocation) {
        let id = self.admit(allocation, true);
        self.reserved.push((id, allocation.metadata.key()));
    }

    /// Keeps lower priorities off these nodes, or they would refill the room piece by piece as it is freed.
    pub(crate) fn promise(&mut self, job: &Job, rooms: &BTreeSet<RoomId>) {
        for id in rooms {
            if self.promises.entry(job.metadata.key()).or_default().insert(*id) {
                self.rooms[id.0].promised_to.push((job.metadata.key(), job.spec.priority));
            }
        }
    }

    pub(crate) fn withdraw_promises(&mut self, job: &ObjectKey, except: &BTreeSet<RoomId>) {
        let Some(rooms) = self.promises.get_mut(job) else { return };
        for id in rooms.extract_if(.., |id| !except.contains(id)) {
            self.rooms[id.0].promised_to.retain(|(other, _)| other != job);
            self.opened.insert(id);
        }
        if rooms.is_empty() {
            self.promises.remove(job);
        }
    }

    pub(super) fn admit(&mut self, allocation: &Allocation, is_reserved: bool) -> RoomId {
        let (id, is_stopping) = (self.room_for(allocation.spec.node_uid), !allocation.is_wanted());
        let was_stopping = match self.rooms[id.0].residents.get_mut(&allocation.metadata.key()) {
            Some(resident) => {
                resident.is_reserved &= is_reserved;
                std::mem::replace(&mut resident.is_stopping, is_stopping)
            }
            None => {
                self.resize(id, |room| room.admit(allocation, is_reserved));
                *self.homes.entry(allocation.job_key()).or_default().entry(id).or_default() += 1;
                false
            }
        };
        self.volumes.admit(allocation);
        if is_stopping && !was_stopping {
            *self.emptying.entry(id).or_default() += 1;
        }
        id
    }

    pub(super) fn release(&mut self, id: RoomId, key: &ObjectKey) {
        let Some(resident) = self.resize(id, |room| room.release(key)) else { return };
        self.volumes.release(key, &resident);
        let job = ObjectKey::new(&key.namespace, &resident.job);
        let homes = self.homes.entry(job.clone()).or_default();
        count_down(homes, &id);
        if homes.is_empty() {
            self.homes.remove(&job);
        }
        if resident.is_stopping {
            count_down(&mut self.emptying, &id);
        }
        self.opened.insert(id);
        self.forget_if_empty(id);
    }

    /// Changes what a node holds, and moves it in the indexes to match.
    fn resize<T>(&mut self, id: RoomId, change: impl FnOnce(&mut Room) -> T) -> T {
        let room = &mut self.rooms[id.0];
        let (before, outcome) = (room.free(), change(room));
        if room.is_present && room.closed.is_none() && room.free() != before {
            for index in self.partitions.iter_mut().map(|partition| partition.index_of(id)) {
                index.remove((before, id));
                index.insert((room.free(), id));
            }
        }
        outcome
    }

    fn room_for(&mut self, uid: Uid) -> RoomId {
        *self.by_uid.entry(uid).or_insert_with(|| {
            let id = self.unused.pop().unwrap_or(RoomId(self.rooms.len()));
            self.rooms.resize_with(self.rooms.len().max(id.0 + 1), Room::default);
            self.rooms[id.0].node.metadata.uid = uid;
            id
        })
    }

    fn forget_if_empty(&mut self, id: RoomId) {
        let room = &mut self.rooms[id.0];
        if !room.is_present && room.residents.is_empty() {
            self.by_uid.remove(&std::mem::take(room).node.metadata.uid);
            self.unused.push(id);
        }
    }

    fn room_on(&self, node: Uid) -> Option<RoomId> {
        self.by_uid.get(&node).copied()
    }

    pub(crate) fn room(&self, id: RoomId) -> &Room {
        &self.rooms[id.0]
    }

    /// None if its node is gone, even when another has that name.
    pub(crate) fn home_of(&self, allocation: &Allocation) -> Option<RoomId> {
        self.room_on(allocation.spec.node_uid).filter(|id| self.room(*id).is_present)
    }

    pub(crate) fn named(&self, node: &NodeName) -> Option<RoomId> {
        self.by_name.get(node).copied()
    }

    pub(crate) fn nodes(&self) -> impl ExactSizeIterator<Item = (&NodeName, RoomId)> {
        self.by_name.iter().map(|(name, id)| (name, *id))
    }

    /// The index of the partition, which holds for this round.
    pub(super) fn partition(&mut self, facets: &[Facet]) -> usize {
        let index = self.partitions.iter().position(|partition| partition.facets == facets).unwrap_or_else(|| {
            let mut partition = Partition::new(facets.into());
            self.by_name.values().for_each(|id| partition.add(*id, &self.rooms[id.0]));
            self.partitions.push(partition);
            self.partitions.len() - 1
        });
        self.partitions[index].used_in = self.round;
        index
    }

    pub(super) fn avoiders_of(&self, job: &ObjectKey) -> BTreeSet<(JobName, Text)> {
        self.avoiders.get(job).cloned().unwrap_or_default()
    }

    pub(super) fn priority_of(&self, namespace: &str, job: &str) -> Option<u8> {
        self.tenants.get(&ObjectKey::new(namespace, job)).map(|tenant| tenant.priority)
    }

    /// The nodes that hold work of a lower priority, starting with the lowest. One may come several times.
    pub(super) fn rooms_below(&self, priority: u8) -> impl Iterator<Item = RoomId> {
        let jobs = self.by_priority.iter().take_while(move |(other, _)| *other < priority);
        jobs.filter_map(|(_, job)| self.homes.get(job)).flat_map(|homes| homes.keys().copied())
    }
}
