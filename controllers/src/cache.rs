//! The controllers' copy of the cluster. Between updates it is a state that really existed.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{
    Allocation, JobVersion, Kind, Node, NodeName, Object, ObjectKey, Release, Resource, ResourceVersion, Unknown, V0_1,
};

use crate::queue::Subject;

struct Index<K>(BTreeMap<K, BTreeSet<ObjectKey>>);

impl<K: Ord> Index<K> {
    /// Moves `key` from one entry to another.
    fn shift(&mut self, key: &ObjectKey, from: Option<K>, to: Option<K>) {
        if from == to {
            return;
        }
        if let Some(from) = from
            && let Some(keys) = self.0.get_mut(&from)
            && keys.remove(key)
            && keys.is_empty()
        {
            self.0.remove(&from);
        }
        if let Some(to) = to {
            self.0.entry(to).or_default().insert(key.clone());
        }
    }

    fn get<'a>(&'a self, under: &K) -> impl Iterator<Item = &'a ObjectKey> + use<'a, K> {
        self.0.get(under).into_iter().flatten()
    }
}

fn job_of(object: &Object) -> Option<ObjectKey> {
    match object {
        Object::JobVersion(version) => Some(version.job_key()),
        Object::Allocation(allocation) => Some(allocation.job_key()),
        _ => None,
    }
}

/// The node of an allocation that has not finished.
fn node_running(object: &Object) -> Option<NodeName> {
    match object {
        Object::Allocation(allocation) if !allocation.status.phase.is_finished() => {
            Some(allocation.spec.node_name.clone())
        }
        _ => None,
    }
}

pub(crate) struct Cache {
    pub(crate) version: ResourceVersion,
    /// Nothing may be written that came after this.
    pub(crate) cluster_version: Release,
    /// The objects that are here only so that nothing takes them for gone.
    pub(crate) unreadable: BTreeMap<Subject, Unknown>,
    objects: Vec<BTreeMap<ObjectKey, Object>>,
    unreadable_by_job: Index<ObjectKey>,
    allocations_by_job: Index<ObjectKey>,
    versions_by_job: Index<ObjectKey>,
    /// This covers unfinished allocations only.
    allocations_by_node: Index<NodeName>,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            version: ResourceVersion::default(),
            cluster_version: V0_1.clone(),
            unreadable: BTreeMap::new(),
            objects: vec![BTreeMap::new(); Kind::ALL.len()],
            unreadable_by_job: Index(BTreeMap::new()),
            allocations_by_job: Index(BTreeMap::new()),
            versions_by_job: Index(BTreeMap::new()),
            allocations_by_node: Index(BTreeMap::new()),
        }
    }
}

impl Cache {
    /// Stores or, given None, removes an object, and returns the one that was there.
    pub(crate) fn replace(&mut self, kind: Kind, key: &ObjectKey, new: Option<Object>) -> Option<Object> {
        let job = new.as_ref().and_then(job_of);
        let node = new.as_ref().and_then(node_running);
        let old = match new {
            Some(new) => self.objects[kind as usize].insert(key.clone(), new),
            None => self.objects[kind as usize].remove(key),
        };

        let by_job = if kind == Kind::Allocation {
            &mut self.allocations_by_job
        } else {
            &mut self.versions_by_job
        };
        by_job.shift(key, old.as_ref().and_then(job_of), job);
        self.allocations_by_node
            .shift(key, old.as_ref().and_then(node_running), node);
        old
    }

    pub(crate) fn is_unreadable(&self, kind: Kind, key: &ObjectKey) -> bool {
        !self.unreadable.is_empty() && self.unreadable.contains_key(&(kind, key.clone()))
    }

    /// Whether nothing may be decided about it: it is unreadable, or of a job of which some part is.
    pub(crate) fn is_set_aside(&self, (kind, key): &Subject) -> bool {
        if self.unreadable.is_empty() {
            return false;
        }
        let job = if *kind == Kind::Job {
            Some(key.clone())
        } else {
            self.object(*kind, key).and_then(job_of)
        };
        self.is_unreadable(*kind, key)
            || job.is_some_and(|job| self.is_unreadable(Kind::Job, &job) || self.unreadable_part_of(&job).is_some())
    }

    /// One of the job's versions or allocations, as `PLURAL/NAME`.
    pub(crate) fn unreadable_part_of(&self, job: &ObjectKey) -> Option<&ObjectKey> {
        self.unreadable_by_job.get(job).next()
    }

    /// `object` is as it now is, or as it last was.
    pub(crate) fn set_unreadable(&mut self, object: &Object, unknown: Option<Unknown>) {
        if unknown.is_none() && self.unreadable.is_empty() {
            return;
        }
        let kind = object.kind();
        let key = object.metadata().key();
        let job = job_of(object);
        // An allocation and a version could share a name.
        let part = ObjectKey::new(kind.info().plural, &key.name);
        match unknown {
            Some(unknown) => {
                self.unreadable_by_job.shift(&part, None, job);
                self.unreadable.insert((kind, key), unknown)
            }
            None => {
                self.unreadable_by_job.shift(&part, job, None);
                self.unreadable.remove(&(kind, key))
            }
        };
    }

    pub(crate) fn object(&self, kind: Kind, key: &ObjectKey) -> Option<&Object> {
        self.objects[kind as usize].get(key)
    }

    pub(crate) fn get<'a, R: Resource>(&'a self, key: &ObjectKey) -> Option<&'a R>
    where
        &'a R: TryFrom<&'a Object>,
    {
        self.object(R::KIND, key)?.try_into().ok()
    }

    /// The objects of a kind in one namespace, which is empty for a kind that has none.
    pub(crate) fn within<'a>(&'a self, kind: Kind, namespace: &'a str) -> impl Iterator<Item = &'a Object> {
        let from_here = self.objects[kind as usize].range(ObjectKey::new(namespace, "")..);
        from_here
            .take_while(move |(key, _)| key.namespace == namespace)
            .map(|(_, object)| object)
    }

    /// The objects of a kind in the prefix's namespace whose names start with its name.
    pub(crate) fn named_like(&self, kind: Kind, prefix: ObjectKey) -> impl Iterator<Item = &Object> {
        let from_here = self.objects[kind as usize].range(prefix.clone()..);
        let is_like = move |key: &ObjectKey| key.namespace == prefix.namespace && key.name.starts_with(&*prefix.name);
        from_here
            .take_while(move |(key, _)| is_like(key))
            .map(|(_, object)| object)
    }

    pub(crate) fn all<'a, R: Resource>(&'a self) -> impl Iterator<Item = &'a R>
    where
        &'a R: TryFrom<&'a Object>,
    {
        self.objects[R::KIND as usize]
            .values()
            .filter_map(|object| object.try_into().ok())
    }

    pub(crate) fn everything(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().flat_map(BTreeMap::values)
    }

    pub(crate) fn node(&self, name: &str) -> Option<&Node> {
        self.get(&ObjectKey::global(name))
    }

    /// None if that node is gone, even when another has its name.
    pub(crate) fn node_of(&self, allocation: &Allocation) -> Option<&Node> {
        self.node(&allocation.spec.node_name)
            .filter(|node| node.metadata.uid == allocation.spec.node_uid)
    }

    pub(crate) fn unfinished_on(&self, node: &str) -> impl Iterator<Item = &Allocation> + use<'_> {
        self.allocations_by_node
            .get(&node.into())
            .filter_map(|key| self.get(key))
    }

    pub(crate) fn allocations_of(&self, job: &ObjectKey) -> impl Iterator<Item = &Allocation> + use<'_> {
        self.allocations_by_job.get(job).filter_map(|key| self.get(key))
    }

    pub(crate) fn versions_of(&self, job: &ObjectKey) -> impl Iterator<Item = &JobVersion> + use<'_> {
        self.versions_by_job.get(job).filter_map(|key| self.get(key))
    }
}
