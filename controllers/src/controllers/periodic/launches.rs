//! The jobs that a periodic job has launched.

use orch_api::wire::Write;
use orch_api::{ConditionType, Job, JobSpec, Kind, ObjectKey, ObjectMeta, OwnerReference, Periodic, Resource, Time};

use super::schedule::MISSED_AFTER;
use crate::cache::Cache;
use crate::controller::Decision;

const SUCCEEDED_KEPT: usize = 3;
const FAILED_KEPT: usize = 3;

/// What the names of a job's launches start with. The rest must fit into the 63 characters of a job's name.
fn name_prefix(job: &Job) -> String {
    let ObjectMeta { name, uid, .. } = &job.metadata;
    if name.len() <= 49 {
        format!("{name}-")
    } else {
        format!("{}-{}-", &name[..40], uid.short())
    }
}

pub(super) fn new_launch(job: &Job, suffix: &str) -> Job {
    let ObjectMeta {
        name,
        namespace,
        uid,
        labels,
        ..
    } = &job.metadata;
    let owner = OwnerReference {
        api_version: Job::INFO.api_version.into(),
        kind: Job::INFO.name.into(),
        name: name.to_string(),
        uid: *uid,
        controller: true,
        block_owner_deletion: true,
    };
    let metadata = ObjectMeta {
        labels: labels.iter().chain([(Periodic::LAUNCH_LABEL, name.as_str())]).collect(),
        owner_references: [owner].into_iter().collect(),
        ..ObjectMeta::named(ObjectKey::new(namespace, &format!("{}{suffix}", name_prefix(job))))
    };
    Job {
        metadata,
        spec: JobSpec {
            periodic: None,
            ..job.spec.clone()
        },
        ..Job::default()
    }
}

/// Newest first. Those that a clock dated far ahead come last, or they would outlast every later one.
pub(super) fn launches_of<'a>(job: &'a Job, cache: &'a Cache, now: Time) -> Vec<&'a Job> {
    let named = cache.named_like(Kind::Job, ObjectKey::new(&job.metadata.namespace, &name_prefix(job)));
    let is_own = |other: &&Job| {
        other
            .metadata
            .owner_references
            .iter()
            .any(|owner| owner.uid == job.metadata.uid)
    };
    let mut launches: Vec<&Job> = named
        .filter_map(|object| object.try_into().ok())
        .filter(is_own)
        .collect();
    launches.sort_by_key(|Job { metadata, .. }| {
        std::cmp::Reverse((
            metadata.creation_timestamp.filter(|at| *at <= now + MISSED_AFTER),
            &metadata.name,
        ))
    });
    launches
}

pub(super) fn is_active(launch: &Job) -> bool {
    let has_ended = [ConditionType::Complete, ConditionType::Failed]
        .into_iter()
        .any(|one| launch.status.conditions.is_true(one));
    !(launch.spec.stopped || (has_ended && launch.is_observed()))
}

pub(super) fn stop_launch(launch: &Job) -> Write {
    let mut stopped = launch.clone();
    stopped.spec.stopped = true;
    Write::update(&stopped)
}

/// Stops the launches of a stopped job, and removes all but the last few that have ended.
pub(super) fn prune_launches(job: &Job, launches: &[&Job], decision: &mut Decision) {
    let (active, ended): (Vec<&Job>, Vec<_>) = launches.iter().partition(|launch| is_active(launch));
    if job.spec.stopped {
        for launch in active {
            decision.write(stop_launch(launch));
        }
    }
    let (succeeded, failed): (Vec<_>, Vec<_>) = ended
        .into_iter()
        .partition(|launch| launch.status.conditions.is_true(ConditionType::Complete));
    let old = succeeded
        .into_iter()
        .skip(SUCCEEDED_KEPT)
        .chain(failed.into_iter().skip(FAILED_KEPT));
    for launch in old.filter(|launch| launch.metadata.deletion_timestamp.is_none()) {
        decision.write(Write::delete(launch));
    }
}
