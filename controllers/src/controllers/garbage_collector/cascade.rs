//! Carries the deletion of an owner on to the objects that depend on it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::{Object, OwnerReference, Phase, Propagation, Uid};
use serde_json::{Value, json};

use super::policy::{COLLECTION_DELAY, delete};
use crate::cache::Cache;
use crate::controller::{Change, Decision};
use crate::queue::{Queue, Subject};

#[derive(Default)]
pub(super) struct Cascade {
    /// By the uid of their owner.
    dependents: BTreeMap<Uid, BTreeSet<Subject>>,
}

impl Cascade {
    pub(super) fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        let Change {
            cache,
            object,
            old,
            now,
            ..
        } = *change;
        let is_involved = |object: &Object| {
            let metadata = object.metadata();
            !(metadata.owner_references.is_empty() && metadata.finalizers.is_empty())
                || self.dependents.contains_key(&metadata.uid)
        };
        if !is_involved(object) && !old.is_some_and(is_involved) {
            return;
        }
        let subject = change.subject();
        let (kind, key) = &subject;
        let present = cache.object(*kind, key);
        if !change.is_initial
            && old
                .zip(present)
                .is_some_and(|(old, present)| ownership_view(old) == ownership_view(present))
        {
            return;
        }
        for before in old.into_iter().chain([object]) {
            self.forget(&subject, before, queue, now);
            let is_there =
                |it: &Object| it.metadata().uid == before.metadata().uid && it.metadata().deletion_timestamp.is_none();
            if !present.is_some_and(is_there) {
                let dependents = self.dependents.get(&before.metadata().uid).into_iter().flatten();
                for dependent in dependents {
                    queue.add(dependent.clone(), now);
                }
            }
        }
        for owner in present
            .iter()
            .flat_map(|present| present.metadata().owner_references.iter())
        {
            self.dependents.entry(owner.uid).or_default().insert(subject.clone());
        }
        queue.add(subject, now);
    }

    /// Also wakes its owners, which may be waiting for it to go.
    fn forget(&mut self, subject: &Subject, object: &Object, queue: &mut Queue, now: Duration) {
        for owner in object.metadata().owner_references.iter() {
            if let Some(dependents) = self.dependents.get_mut(&owner.uid)
                && dependents.remove(subject)
                && dependents.is_empty()
            {
                self.dependents.remove(&owner.uid);
            }
            if let Some(owner) = owner.locate(&object.metadata().namespace) {
                queue.add(owner, now);
            }
        }
    }

    /// The next write to the object itself, if its owners or its dependents call for one.
    pub(super) fn reconcile(&self, object: &Object, cache: &Cache, decision: &mut Decision) {
        if let Some(write) = self
            .as_dependent(object, cache)
            .or_else(|| self.as_owner(object, cache, decision))
        {
            decision.write(write);
        }
    }

    fn as_dependent(&self, object: &Object, cache: &Cache) -> Option<Write> {
        let metadata = object.metadata();
        let mut staying = Vec::new();
        let mut orphaned_by = Vec::new();
        let mut is_awaited = false;
        for reference in metadata.owner_references.iter() {
            match owner(reference, object, cache) {
                Some(owner) if is_deleted(owner, Propagation::Orphan) => orphaned_by.push(reference),
                Some(owner) if is_deleted(owner, Propagation::Foreground) => is_awaited = true,
                Some(_) => staying.push(reference),
                // An owner of a kind that this release does not know may well be there.
                None if reference.locate(&metadata.namespace).is_none() => staying.push(reference),
                None => {}
            }
        }
        if staying.len() == metadata.owner_references.len() {
            return None;
        }
        if !staying.is_empty() || !orphaned_by.is_empty() {
            return Some(patch(object, json!({"ownerReferences": staying})));
        }
        if metadata.deletion_timestamp.is_some() {
            return None;
        }
        // An owner that waits for this object waits for what depends on it too.
        let has_propagation = Propagation::Foreground.is_among(&metadata.finalizers)
            || Propagation::Orphan.is_among(&metadata.finalizers);
        if is_awaited
            && !has_propagation
            && (self.dependents.contains_key(&metadata.uid) || matches!(object, Object::Job(_)))
        {
            let finalizers = metadata
                .finalizers
                .iter()
                .map(|one| one.as_str())
                .chain(Propagation::Foreground.finalizer());
            return Some(patch(object, json!({"finalizers": Value::from_iter(finalizers)})));
        }
        Some(delete(object))
    }

    fn as_owner(&self, object: &Object, cache: &Cache, decision: &mut Decision) -> Option<Write> {
        let propagation = [Propagation::Orphan, Propagation::Foreground]
            .into_iter()
            .find(|one| is_deleted(object, *one))?;
        let waits = match propagation {
            Propagation::Orphan => self.dependents_of(object, cache).next().is_some(),
            _ => {
                let mut blocking = self.dependents_of(object, cache).filter(|(_, blocks)| *blocks);
                still_runs(object, cache) || blocking.any(|(dependent, _)| !self.waits_for(dependent, object, cache))
            }
        };
        if waits {
            decision.requeue_within(COLLECTION_DELAY);
            return None;
        }
        let rest = object
            .metadata()
            .finalizers
            .iter()
            .filter(|one| Some(one.as_str()) != propagation.finalizer());
        Some(patch(object, json!({"finalizers": Vec::from_iter(rest)})))
    }

    /// Each with whether it blocks a foreground deletion.
    fn dependents_of<'a>(&'a self, object: &'a Object, cache: &'a Cache) -> impl Iterator<Item = (&'a Object, bool)> {
        let subjects = self.dependents.get(&object.metadata().uid).into_iter().flatten();
        subjects
            .filter_map(|(kind, key)| cache.object(*kind, key))
            .filter_map(move |dependent| {
                let is_to_it =
                    |one: &&OwnerReference| owner(one, dependent, cache).is_some_and(|it| std::ptr::eq(it, object));
                Some((
                    dependent,
                    dependent
                        .metadata()
                        .owner_references
                        .iter()
                        .find(is_to_it)?
                        .block_owner_deletion,
                ))
            })
    }

    /// Objects that own each other would otherwise wait for ever.
    fn waits_for(&self, waiter: &Object, target: &Object, cache: &Cache) -> bool {
        let mut seen = BTreeSet::new();
        let mut open = vec![waiter];
        while let Some(next) = open.pop() {
            if next.metadata().uid == target.metadata().uid {
                return true;
            }
            if is_deleted(next, Propagation::Foreground) && seen.insert(next.metadata().uid) {
                open.extend(
                    self.dependents_of(next, cache)
                        .filter_map(|(dependent, blocks)| blocks.then_some(dependent)),
                );
            }
        }
        false
    }
}

/// All that a cascade depends on, so that a new status wakes nobody.
fn ownership_view(object: &Object) -> impl PartialEq {
    let metadata = object.metadata();
    (
        metadata.uid,
        metadata.deletion_timestamp,
        &*metadata.finalizers,
        &*metadata.owner_references,
    )
}

fn owner<'a>(reference: &OwnerReference, dependent: &Object, cache: &'a Cache) -> Option<&'a Object> {
    let (kind, key) = reference.locate(&dependent.metadata().namespace)?;
    cache
        .object(kind, &key)
        .filter(|owner| owner.metadata().uid == reference.uid)
}

fn is_deleted(object: &Object, propagation: Propagation) -> bool {
    object.metadata().deletion_timestamp.is_some() && propagation.is_among(&object.metadata().finalizers)
}

/// A job's allocations depend on it without saying so. A lost one may never report, so it is not waited for.
fn still_runs(object: &Object, cache: &Cache) -> bool {
    let may_run = |phase: Phase| !phase.is_finished() && phase != Phase::Lost;
    matches!(object, Object::Job(_))
        && cache
            .allocations_of(&object.metadata().key())
            .any(|it| may_run(it.status.phase))
}

/// A patch, since the controllers' copy of a secret has no values to write back.
fn patch(object: &Object, mut metadata: Value) -> Write {
    metadata["resourceVersion"] = json!(object.metadata().resource_version);
    Write::new(
        Action::Patch,
        object.kind(),
        object.metadata().key(),
        &json!({"metadata": metadata}),
    )
}
