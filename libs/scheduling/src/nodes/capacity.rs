//! The scheduler's picture of every node, kept current one change at a time.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Addition, Allocation, Bug, Group, Job, Node, NodeName, ObjectKey, Release, Volume};

use super::folders::Folders;
use super::job_index::{JobIndex, JobInfo};
use super::state::{NodeId, Origin, count_down};
use super::table::NodeTable;
use super::untracked::UntrackedWork;
use super::volumes::Volumes;

/// A node that has changed, or on which something has ended.
#[derive(Clone, Copy)]
pub struct FreedNode(pub(crate) NodeId);

/// What happened since the last round that may matter to work that waits.
#[derive(Default)]
pub struct Changes {
    /// Nodes that may take something that they could not before.
    pub freed_nodes: Vec<FreedNode>,
    /// A node came, went or changed, or a job changed what it allows others.
    pub has_node_or_job_change: bool,
}

#[derive(Default)]
pub struct Capacity {
    pub(crate) nodes: NodeTable,
    with_older_agents: BTreeSet<NodeName>,

    pub(crate) volumes: Volumes,
    pub(crate) folders: Folders,
    pub(crate) untracked: UntrackedWork,
    pub(crate) jobs: JobIndex,
    /// How many allocations are stopping on each node.
    pub(crate) emptying: BTreeMap<NodeId, u32>,
    /// For a job, the nodes on which it waits for allocations to stop.
    nominations: BTreeMap<ObjectKey, BTreeSet<NodeId>>,
    /// For a job, where room is kept for which successor.
    placeholders: BTreeMap<ObjectKey, Vec<(NodeId, ObjectKey)>>,
    /// The failed allocations that keep their place.
    pub(crate) failed: BTreeMap<ObjectKey, NodeId>,
    /// The nodes on which one has come since the last plan.
    newly_failed: BTreeSet<NodeId>,
    /// What this round has planned.
    reserved: Vec<(NodeId, ObjectKey)>,
    freed: BTreeSet<NodeId>,
    has_node_or_job_change: bool,
}

impl Capacity {
    /// The picture of a whole cluster.
    pub fn of<'a>(
        nodes: impl IntoIterator<Item = &'a Node>,
        jobs: impl IntoIterator<Item = &'a Job>,
        allocations: impl IntoIterator<Item = &'a Allocation>,
    ) -> Self {
        let mut capacity = Self::default();
        for node in nodes {
            capacity.set_node(&node.name(), Some(node));
        }
        for job in jobs {
            capacity.set_job(&job.metadata.key(), Some(job));
        }
        for allocation in allocations {
            capacity.set_allocation(None, Some(allocation));
        }
        capacity
    }

    /// None once it is deleted.
    pub fn set_node(&mut self, name: &NodeName, node: Option<&Node>) {
        self.folders.set_node(name, node);
        self.untracked.set_node(name, node);
        if node.is_some_and(|node| self.nodes.has_like(name, node)) {
            return;
        }
        self.has_node_or_job_change = true;
        self.with_older_agents.remove(name);
        self.with_older_agents
            .extend(node.filter(|node| !node.knows(&Release::current())).map(Node::name));
        self.nodes.remove(name);
        if let Some(node) = node {
            self.freed.insert(self.nodes.insert(name, node));
        }
    }

    /// Finding it takes a walk over the group, which a cluster without older agents is spared.
    pub(crate) fn agent_need(&self, job: &Job, group: &Group) -> Option<Addition> {
        if self.with_older_agents.is_empty() {
            None
        } else {
            group.agent_need(job.spec.r#type)
        }
    }

    /// None once it is deleted.
    pub fn set_job(&mut self, key: &ObjectKey, job: Option<&Job>) {
        let new = job.map(JobInfo::of);
        if self.jobs.get(key) == new.as_ref() {
            return;
        }
        if let Some(old) = self.jobs.remove(key) {
            self.withdraw_nominations(key, &BTreeSet::new());
            self.drop_placeholders(key);
            self.has_node_or_job_change |= new.is_some() || old.avoids_any();
        }
        if let Some(new) = new {
            self.jobs.insert(key, new);
        }
    }

    /// None once it is deleted. Returns the job whose data is now elsewhere, or nowhere.
    pub fn set_volume(&mut self, key: &ObjectKey, volume: Option<&Volume>) -> Option<ObjectKey> {
        self.has_node_or_job_change |= self
            .volumes
            .set(key, volume.filter(|volume| volume.spec.folder.is_none()));
        self.folders.set(key, volume)
    }

    /// Whether the namespace has a Volume of this name.
    pub(crate) fn has_volume(&self, key: &ObjectKey) -> bool {
        self.volumes.contains(key) || self.folders.contains(key)
    }

    /// `old` is as it was last given, and `new` is None once it is deleted.
    pub fn set_allocation(&mut self, old: Option<&Allocation>, new: Option<&Allocation>) {
        let is_over = |one: &Allocation| {
            one.status.phase.is_finished() || (Bug::RoomIsFreedEarly.is_planted() && !one.is_wanted())
        };
        fn binding(one: &Allocation) -> impl PartialEq {
            let state = (one.status.phase.is_finished(), one.awaits_replacement());
            (one.metadata.uid, one.spec.node_uid, &one.spec.ports, state)
        }
        let is_same = old.zip(new).is_some_and(|(old, new)| binding(old) == binding(new));
        if let Some(old) = old
            && (!is_same || new.is_some_and(|new| is_over(new) && !new.awaits_replacement()))
            && let Some(id) = self.nodes.id_of(old.spec.node_uid)
        {
            self.release(id, &old.metadata.key());
        }
        match new {
            // Only once, as it may have given its place up since.
            Some(new) if new.awaits_replacement() && !is_same => {
                let id = self.admit(new, Origin::Failed);
                self.failed.insert(new.metadata.key(), id);
                self.newly_failed.insert(id);
            }
            Some(new) if !is_over(new) => _ = self.admit(new, Origin::Kept),
            _ => {}
        }
    }

    /// That a place was taken or given up is not stored, so a new scheduler must tell it from what is there now.
    pub(crate) fn forget_lost_places(&mut self) {
        for id in std::mem::take(&mut self.newly_failed) {
            for key in self.nodes.state(id).lost_places() {
                self.release(id, &key);
            }
        }
    }

    /// Frees the place of a failed allocation whose replacement has no use for it. That of a closed node is of no use
    /// to others either, and may be wanted when it opens.
    pub(crate) fn give_up_place(&mut self, failed: &Allocation) {
        let key = failed.metadata.key();
        if let Some(&id) = self.failed.get(&key)
            && self.nodes.state(id).closed.is_none()
        {
            self.release(id, &key);
        }
    }

    /// Frees the place of an allocation, if it has failed. Returns whether it has.
    pub(crate) fn displace(&mut self, key: &ObjectKey) -> bool {
        let id = self.failed.get(key).copied();
        id.inspect(|id| self.release(*id, key)).is_some()
    }

    /// Call before each round of plans, once every stored change has been given. It frees what earlier plans
    /// reserved in vain.
    pub fn begin_round(&mut self) -> Changes {
        for (id, key) in std::mem::take(&mut self.reserved) {
            if self
                .nodes
                .state(id)
                .allocations
                .get(&key)
                .is_some_and(|entry| entry.origin == Origin::Planned)
            {
                self.release(id, &key);
            }
        }
        self.nodes.begin_round();
        let freed_nodes = std::mem::take(&mut self.freed).into_iter().map(FreedNode).collect();
        Changes {
            freed_nodes,
            has_node_or_job_change: std::mem::take(&mut self.has_node_or_job_change),
        }
    }

    pub(crate) fn reserve(&mut self, allocation: &Allocation) {
        let id = self.admit(allocation, Origin::Planned);
        self.reserved.push((id, allocation.metadata.key()));
    }

    /// Keeps lower priorities off these nodes, or they would refill the room piece by piece as it is freed.
    pub(crate) fn nominate(&mut self, job: &Job, nodes: &BTreeSet<NodeId>) {
        for id in nodes {
            if self.nominations.entry(job.metadata.key()).or_default().insert(*id) {
                self.nodes
                    .state_mut(*id)
                    .nominated_for
                    .push((job.metadata.key(), job.spec.priority));
            }
        }
    }

    pub(crate) fn withdraw_nominations(&mut self, job: &ObjectKey, except: &BTreeSet<NodeId>) {
        let Some(nodes) = self.nominations.get_mut(job) else {
            return;
        };
        for id in nodes.extract_if(.., |id| !except.contains(id)) {
            self.nodes.state_mut(id).nominated_for.retain(|(other, _)| other != job);
            self.freed.insert(id);
        }
        if nodes.is_empty() {
            self.nominations.remove(job);
        }
    }

    /// Keeps room for a successor until its job is next planned.
    pub(crate) fn add_placeholder(&mut self, successor: &Allocation) {
        let id = self.admit(successor, Origin::Kept);
        self.placeholders
            .entry(successor.job_key())
            .or_default()
            .push((id, successor.metadata.key()));
    }

    pub(crate) fn drop_placeholders(&mut self, job: &ObjectKey) {
        for (id, key) in self.placeholders.remove(job).unwrap_or_default() {
            self.release(id, &key);
        }
    }

    fn admit(&mut self, allocation: &Allocation, origin: Origin) -> NodeId {
        let id = self.nodes.id_or_insert(allocation.spec.node_uid);
        let is_stopping = !allocation.is_wanted();
        let was_stopping = match self.nodes.state_mut(id).allocations.get_mut(&allocation.metadata.key()) {
            Some(entry) => {
                if origin == Origin::Kept {
                    entry.origin = origin;
                }
                std::mem::replace(&mut entry.is_stopping, is_stopping)
            }
            None => {
                self.nodes.resize(id, |state| state.admit(allocation, origin));
                self.jobs.add_allocation(allocation.job_key(), id);
                false
            }
        };
        if origin != Origin::Failed {
            self.volumes.admit(allocation);
        }
        if is_stopping && !was_stopping {
            *self.emptying.entry(id).or_default() += 1;
        }
        id
    }

    fn release(&mut self, id: NodeId, key: &ObjectKey) {
        let Some(entry) = self.nodes.resize(id, |state| state.release(key)) else {
            return;
        };
        self.failed.remove(key);
        self.volumes.release(key, &entry);
        self.jobs
            .remove_allocation(&ObjectKey::new(&key.namespace, &entry.job), id);
        if entry.is_stopping {
            count_down(&mut self.emptying, &id);
        }
        self.freed.insert(id);
        self.nodes.forget_if_empty(id);
    }
}
