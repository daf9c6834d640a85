//! What the placement of one job must know about the others.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Job, JobName, ObjectKey, Text};

use super::state::{NodeId, count_down};

#[derive(PartialEq)]
pub(crate) struct JobInfo {
    priority: u8,
    /// A group, and a job that it avoids.
    avoids: Vec<(Text, JobName)>,
    dependencies: Vec<JobName>,
}

impl JobInfo {
    pub(crate) fn of(job: &Job) -> Self {
        let mut avoids = Vec::new();
        for group in &job.spec.groups {
            avoids.extend(
                group
                    .avoid
                    .iter()
                    .map(|avoided| (group.name.clone(), avoided.job.clone())),
            );
        }
        Self {
            priority: job.spec.priority,
            avoids,
            dependencies: job.spec.depends_on.iter().map(|one| one.job.clone()).collect(),
        }
    }

    pub(crate) fn avoids_any(&self) -> bool {
        !self.avoids.is_empty()
    }
}

#[derive(Default)]
pub(crate) struct JobIndex {
    jobs: BTreeMap<ObjectKey, JobInfo>,
    by_priority: BTreeSet<(u8, ObjectKey)>,
    /// For a job, the jobs and groups that avoid it.
    avoiders: BTreeMap<ObjectKey, BTreeSet<(JobName, Text)>>,
    /// For a job, how many allocations it has on each node.
    allocation_counts: BTreeMap<ObjectKey, BTreeMap<NodeId, u32>>,
}

impl JobIndex {
    pub(crate) fn get(&self, key: &ObjectKey) -> Option<&JobInfo> {
        self.jobs.get(key)
    }

    pub(crate) fn insert(&mut self, key: &ObjectKey, job: JobInfo) {
        self.by_priority.insert((job.priority, key.clone()));
        for (group, avoided) in &job.avoids {
            let avoiders = self
                .avoiders
                .entry(ObjectKey::new(&key.namespace, avoided))
                .or_default();
            avoiders.insert((JobName(key.name.clone()), group.clone()));
        }
        self.jobs.insert(key.clone(), job);
    }

    pub(crate) fn remove(&mut self, key: &ObjectKey) -> Option<JobInfo> {
        let job = self.jobs.remove(key)?;
        self.by_priority.remove(&(job.priority, key.clone()));
        for (group, avoided) in &job.avoids {
            let avoided = ObjectKey::new(&key.namespace, avoided);
            let Some(avoiders) = self.avoiders.get_mut(&avoided) else {
                continue;
            };
            avoiders.remove(&(JobName(key.name.clone()), group.clone()));
            if avoiders.is_empty() {
                self.avoiders.remove(&avoided);
            }
        }
        Some(job)
    }

    pub(crate) fn add_allocation(&mut self, job: ObjectKey, node: NodeId) {
        *self.allocation_counts.entry(job).or_default().entry(node).or_default() += 1;
    }

    pub(crate) fn remove_allocation(&mut self, job: &ObjectKey, node: NodeId) {
        let Some(counts) = self.allocation_counts.get_mut(job) else {
            return;
        };
        count_down(counts, &node);
        if counts.is_empty() {
            self.allocation_counts.remove(job);
        }
    }

    pub(crate) fn avoiders_of(&self, job: &ObjectKey) -> BTreeSet<(JobName, Text)> {
        self.avoiders.get(job).cloned().unwrap_or_default()
    }

    /// The jobs that it depends on, directly or through others.
    pub(crate) fn dependencies_of(&self, job: &Job) -> BTreeSet<JobName> {
        let mut found = BTreeSet::new();
        let mut open = Vec::from_iter(job.spec.depends_on.iter().map(|one| &one.job));
        while let Some(name) = open.pop() {
            if found.insert(name.clone())
                && let Some(info) = self.jobs.get(&ObjectKey::new(&job.metadata.namespace, name))
            {
                open.extend(&info.dependencies);
            }
        }
        found
    }

    pub(crate) fn priority_of(&self, namespace: &str, job: &str) -> Option<u8> {
        self.jobs.get(&ObjectKey::new(namespace, job)).map(|job| job.priority)
    }

    /// The nodes that have work of a lower priority, starting with the lowest. One may come several times.
    pub(crate) fn nodes_below(&self, priority: u8) -> impl Iterator<Item = NodeId> {
        let jobs = self.by_priority.iter().take_while(move |(other, _)| *other < priority);
        jobs.filter_map(|(_, job)| self.allocation_counts.get(job))
            .flat_map(|counts| counts.keys().copied())
    }
}
