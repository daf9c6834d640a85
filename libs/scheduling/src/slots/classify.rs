//! Compares each allocation of a job with the spec as it now is.

use std::collections::BTreeMap;

use orch_api::{Addition, Allocation, Group, Job, JobVersion, Phase, StopReason};

use super::finished;
use super::instance::Instance;
use super::slot::Unwanted;
use crate::nodes::capacity::Capacity;
use crate::versions::{good_version, is_same_but_for_count};

/// The instances of each of a job's groups, oldest first.
pub(crate) type InstancesByGroup<'a> = BTreeMap<&'a str, Vec<Instance<'a>>>;

pub(crate) fn instances<'a>(
    job: &'a Job,
    versions: &[&'a JobVersion],
    allocations: &[&'a Allocation],
    capacity: &Capacity,
    unwanted: &mut Unwanted<'a>,
) -> InstancesByGroup<'a> {
    let is_batch = job.spec.r#type.is_batch();
    let mut instances = InstancesByGroup::new();
    // Each of these is worked out once for all the allocations that share it.
    let mut compared = BTreeMap::new();
    let mut needs = BTreeMap::new();
    let mut standing = BTreeMap::new();
    for &allocation in allocations {
        let spec = &allocation.spec;
        let Some(group) = job.spec.group(&spec.group) else {
            if allocation.is_wanted() {
                unwanted.push((allocation, StopReason::ScaledDown));
            }
            for group in groups_waiting_for(job, versions, allocation) {
                instances
                    .entry(group.name.as_str())
                    .or_default()
                    .push(Instance::foreign(allocation));
            }
            continue;
        };
        let of_version = *compared
            .entry((&spec.job_version, &spec.group))
            .or_insert_with(|| compare_version(job, versions, group, allocation));
        // One of an earlier job of this name is stopped, but still keeps an exclusive group waiting.
        if of_version.group.is_none() && allocation.is_wanted() {
            unwanted.push((allocation, StopReason::JobDeleted));
        }
        let need = needs
            .entry(&group.name)
            .or_insert_with(|| capacity.agent_need(job, group));
        let is_too_old = |need: &Addition| {
            capacity
                .nodes
                .node_of(allocation)
                .is_some_and(|id| !capacity.nodes.state(id).node.knows(&need.since))
        };
        let is_behind =
            need.as_ref().is_some_and(is_too_old) && of_version.group.is_some_and(|old| old.runs_like(group));
        // Batch work that has begun is not done again for a setting.
        let is_spared = is_batch && allocation.status.phase != Phase::Pending;
        let is_current = of_version.is_current && spec.run >= job.status.controls.run && (!is_behind || is_spared);
        let outcome = if is_batch && is_current {
            of_version.group.and_then(|old| allocation.outcome(old))
        } else {
            None
        };
        let outcome = outcome.filter(|outcome| {
            let stands = || finished::stands(job, versions, group, of_version.version, *outcome);
            *standing
                .entry((&group.name, of_version.version, *outcome))
                .or_insert_with(stands)
        });
        // Work that an earlier version with the same tasks has done is to be done again.
        let is_current = is_current && (outcome.is_some() || !is_batch || allocation.status.phase != Phase::Succeeded);
        let instance = Instance {
            allocation,
            is_current,
            is_behind,
            outcome,
            ..of_version
        };
        instances.entry(group.name.as_str()).or_default().push(instance);
    }
    for list in instances.values_mut() {
        list.sort_by_key(|one| one.allocation.spec.sequence);
    }
    instances
}

/// The groups that may be the removed, exclusive group of this allocation under a new name, and so wait for it to end.
fn groups_waiting_for<'a>(
    job: &'a Job,
    versions: &[&'a JobVersion],
    allocation: &Allocation,
) -> impl Iterator<Item = &'a Group> {
    let version = versions
        .iter()
        .find(|version| version.metadata.name == allocation.spec.job_version);
    let old = version.map(|version| &version.spec.template).filter(|old| {
        !allocation.status.phase.is_finished() && old.group(&allocation.spec.group).is_some_and(Group::is_exclusive)
    });
    job.spec
        .groups
        .iter()
        .filter(move |group| old.is_some_and(|old| old.group(&group.name).is_none()))
}

/// What follows from the allocation's version alone.
fn compare_version<'a>(
    job: &Job,
    versions: &[&'a JobVersion],
    group: &Group,
    allocation: &'a Allocation,
) -> Instance<'a> {
    // Batch work has no rollouts, and serves nobody.
    let is_alike = if job.spec.r#type.is_batch() {
        Group::runs_like
    } else {
        Group::serves_like
    };
    let spec = &allocation.spec;
    let version = versions
        .iter()
        .find(|version| version.metadata.name == spec.job_version);
    let own = version.filter(|version| version.spec.job_uid == job.metadata.uid);
    let old = own.and_then(|version| version.spec.template.group(&spec.group));
    let good = good_version(job, versions, group);
    Instance {
        group: old,
        is_current: old.is_some_and(|old| is_alike(old, group)),
        same_policies: old.is_some_and(|old| is_same_but_for_count(old, group)),
        is_good: old.zip(good).is_some_and(|(old, good)| old.runs_like(good.group)),
        version: own.map_or(0, |version| version.spec.version),
        ..Instance::foreign(allocation)
    }
}
