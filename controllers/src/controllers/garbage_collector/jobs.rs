//! Removes a job's retired allocations, and the versions that nothing needs.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::wire::Write;
use orch_api::{Allocation, Group, Job, ObjectKey, V0_2, Volume};

use super::policy::{COLLECTION_DELAY, is_over, retention_left};
use crate::cache::Cache;
use crate::controller::{Context, Decision};

const RETIRED_PER_SLOT: usize = 3;
pub(super) const VERSIONS_PER_JOB: u64 = 10;

pub(super) fn collect_allocations(key: &ObjectKey, context: &Context, decision: &mut Decision) {
    let cache = context.cache;
    let job = cache.get::<Job>(key);
    let has_claim = |one: &Allocation| {
        let mut volumes = one.volume_keys().filter_map(|key| cache.get::<Volume>(&key));
        volumes.any(|volume| volume.status.claim(one.metadata.uid).is_some())
    };
    let mut retired: Vec<_> = cache
        .allocations_of(key)
        .filter(|one| !one.is_wanted() && is_over(one, cache))
        .collect();
    retired.sort_by_key(|allocation| std::cmp::Reverse(allocation.spec.sequence));
    let mut newer_in_slot = BTreeMap::<_, usize>::new();
    for allocation in retired {
        let node = job
            .is_some_and(|job| job.spec.r#type.is_per_node())
            .then_some(&allocation.spec.node_name);
        let rank = newer_in_slot
            .entry((&allocation.spec.group, allocation.spec.index, node))
            .or_default();
        *rank += 1;
        let ends = allocation.status.tasks.iter().map(|task| task.finished_at);
        let ended_at = ends
            .chain([allocation.status.given_up_at, allocation.metadata.creation_timestamp])
            .max()
            .flatten();
        let is_history = job.is_some() && *rank <= RETIRED_PER_SLOT && allocation.metadata.deletion_timestamp.is_none();
        // Until a Volume can record it, only the last allocation knows which node has a slot's host folders.
        let is_pinned = |group: &Group| group.pinned_host_folders().next().is_some();
        let locates_data = is_history
            && *rank == 1
            && cache.cluster_version < V0_2
            && context.group_of(allocation).is_some_and(|(_, group)| is_pinned(group));
        match retention_left(ended_at, context) {
            _ if locates_data => {}
            left if is_history && !left.is_zero() => decision.requeue_within(left.max(COLLECTION_DELAY)),
            _ if has_claim(allocation) => decision.requeue_within(COLLECTION_DELAY),
            _ => decision.write(Write::delete(allocation)),
        }
    }
}

pub(super) fn collect_versions(key: &ObjectKey, cache: &Cache, decision: &mut Decision) {
    let job = cache.get::<Job>(key);
    let in_use = cache
        .allocations_of(key)
        .flat_map(|one| [&one.spec.job_version, &one.spec.next_version]);
    let in_use: BTreeSet<_> = in_use.collect();
    for version in cache
        .versions_of(key)
        .filter(|version| !in_use.contains(&version.metadata.name))
    {
        let is_needed = |job: &Job| {
            job.metadata.uid == version.spec.job_uid
                && (job.metadata.generation < version.spec.version + VERSIONS_PER_JOB
                    || job.status.needs_version(version.spec.version))
        };
        if !job.is_some_and(is_needed) {
            decision.write(Write::delete(version));
        }
    }
}
