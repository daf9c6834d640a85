//! The jobs that a changed secret or config map concerns, and whether their status has caught up with it.

use std::collections::BTreeSet;

use orch_api::{Input, Job, Kind, ObjectKey, ObjectMeta, Reason};

use crate::CliError;
use crate::api::{Api, typed};
use crate::selection::Selection;

/// The jobs among these objects, and the running services that read the others.
pub(crate) async fn concerned(api: &Api, objects: Vec<(Kind, ObjectKey)>) -> Result<Vec<ObjectKey>, CliError> {
    let mut jobs = BTreeSet::from_iter(
        objects
            .iter()
            .filter(|(kind, _)| *kind == Kind::Job)
            .map(|(_, key)| key.clone()),
    );
    let inputs = BTreeSet::from_iter(
        objects
            .iter()
            .filter(|(kind, _)| matches!(kind, Kind::Secret | Kind::ConfigMap)),
    );
    for namespace in BTreeSet::from_iter(inputs.iter().map(|(_, key)| &key.namespace)) {
        for job in Selection::new(Kind::Job, ObjectKey::new(namespace, ""))
            .objects(api)
            .await?
        {
            let job: Job = typed(&job)?;
            let mut names = job.spec.groups.iter().flat_map(|group| group.inputs());
            let reads = names.any(|(kind, name)| inputs.contains(&(kind, ObjectKey::new(namespace, name))));
            let is_running =
                !job.spec.r#type.is_batch() && !job.spec.stopped && job.metadata.deletion_timestamp.is_none();
            if reads && is_running {
                jobs.insert(job.metadata.key());
            }
        }
    }
    Ok(jobs.into_iter().collect())
}

/// Whether the status describes the inputs as they now are, so far as the caller may read them.
pub(super) async fn are_observed(api: &Api, job: &Job) -> Result<bool, CliError> {
    if !job.status.started {
        return Ok(true);
    }
    for group in &job.spec.groups {
        let Some(observed) = job.status.group(&group.name).and_then(|status| status.inputs.as_ref()) else {
            continue;
        };
        for (kind, name) in group.inputs() {
            let found = match api.find(kind, &ObjectKey::new(&job.metadata.namespace, name)).await {
                Err(error) if error.reason() == Some(Reason::Forbidden) => None,
                found => found?,
            };
            let metadata = found.map(|found| typed::<ObjectMeta>(&found["metadata"])).transpose()?;
            if metadata.is_some_and(|metadata| !observed.revisions.contains(&Input::of(kind, &metadata))) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
