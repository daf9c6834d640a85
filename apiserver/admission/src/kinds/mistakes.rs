//! Refuses a job that could not work, unless an earlier release has stored it so.

use std::collections::BTreeSet;

use orch_api::{ControllerName, FieldSelector, Identity, Job, JobSpec, JobVersion, Kind, Mistake, ObjectKey, Status};
use orch_state::{Filter, State};

use crate::kinds::templates;

const MOST_SHOWN: usize = 20;

/// A mistake that any version of the job has is let through, so that the job can be scaled, stopped and undone.
pub(crate) fn check(state: &State, caller: &Identity, job: &Job) -> Result<(), Status> {
    // A launch is a copy of a stored job.
    if *caller == Identity::Controller(ControllerName::Periodic) {
        return Ok(());
    }
    let key = job.metadata.key();
    let mut mistakes = of(&job.spec, &key);
    if mistakes.is_empty() {
        return Ok(());
    }
    let filter = Filter::all(Kind::JobVersion)
        .with("spec.job", &key.name)
        .with(FieldSelector::NAMESPACE, &key.namespace);
    let versions = state.select(&filter).filter_map(|entry| entry.decoded::<JobVersion>());
    let earlier = versions
        .filter(|version| version.spec.job_uid == job.metadata.uid)
        .map(|version| version.spec.template);
    for spec in state
        .object::<Job>(&key)
        .map(|stored| stored.spec)
        .into_iter()
        .chain(earlier)
    {
        mistakes = &mistakes - &of(&spec, &key);
        if mistakes.is_empty() {
            return Ok(());
        }
    }
    Err(Status::invalid(
        Kind::Job,
        &key.name,
        mistakes.iter().take(MOST_SHOWN).map(|one| one.cause(job)).collect(),
    ))
}

fn of(spec: &JobSpec, job: &ObjectKey) -> BTreeSet<Mistake> {
    spec.mistakes(job)
        .into_iter()
        .chain(spec.groups.iter().flat_map(templates::impossible_reads))
        .collect()
}
