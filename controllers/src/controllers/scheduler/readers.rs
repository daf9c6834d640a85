//! Which services may read which secrets and config maps.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Group, Input, Job, ObjectKey};

use crate::cache::Cache;
use crate::queue::Subject;

#[derive(Default)]
pub(super) struct Readers {
    by_job: BTreeMap<ObjectKey, BTreeSet<Subject>>,
    by_input: BTreeSet<(Subject, ObjectKey)>,
}

impl Readers {
    /// Call it for each new spec. The status then still has what the good version reads.
    pub(super) fn set(&mut self, key: &ObjectKey, job: Option<&Job>) {
        for input in self.by_job.remove(key).into_iter().flatten() {
            self.by_input.remove(&(input, key.clone()));
        }
        let Some(job) = job.filter(|job| !job.spec.r#type.is_batch()) else {
            return;
        };
        let recorded = job
            .status
            .groups
            .iter()
            .flat_map(|group| &group.inputs)
            .flat_map(|inputs| &inputs.revisions);
        let names = job
            .spec
            .groups
            .iter()
            .flat_map(Group::inputs)
            .chain(recorded.map(Input::object));
        for input in names.map(|(kind, name)| (kind, ObjectKey::new(&key.namespace, name))) {
            self.by_job.entry(key.clone()).or_default().insert(input.clone());
            self.by_input.insert((input, key.clone()));
        }
    }

    pub(super) fn of(&self, input: Subject) -> impl Iterator<Item = &ObjectKey> {
        let from_here = self.by_input.range((input.clone(), ObjectKey::default())..);
        from_here
            .take_while(move |(other, _)| *other == input)
            .map(|(_, job)| job)
    }

    /// Those that exist.
    pub(super) fn inputs(&self, job: &ObjectKey, cache: &Cache) -> Vec<Input> {
        let objects = self
            .by_job
            .get(job)
            .into_iter()
            .flatten()
            .filter_map(|(kind, key)| cache.object(*kind, key));
        objects
            .map(|object| Input::of(object.kind(), object.metadata()))
            .collect()
    }
}
