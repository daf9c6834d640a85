//! Work that moves from one job of a release to another, with no moment in which neither does it.
//!
//! A job names those that it takes over from. They are deleted only once it is ready, and while it has never been
//! ready they are not changed either.

use std::collections::BTreeSet;

use orch_api::{Kind, ObjectKey};

use super::objects::Object;
use crate::CliError;
use crate::api::Api;

const ANNOTATION: &str = "orch.dev/takes-over-from";

#[derive(Default)]
pub(super) struct Handover {
    /// The jobs to wait for.
    pub(super) successors: Vec<ObjectKey>,
    /// The chart's jobs to write only then.
    deferred: BTreeSet<ObjectKey>,
    /// The release's jobs that the chart no longer has, to delete only then.
    pub(super) retired: Vec<Object>,
}

impl Handover {
    /// `objects` are in the order of installation. Changes nothing.
    pub(super) async fn find(api: &Api, objects: &[Object]) -> Result<Self, CliError> {
        let mut handover = Self::default();
        let jobs = objects.iter().filter(|one| one.kind == Kind::Job);
        for job in jobs.clone() {
            let names = job.body["metadata"]["annotations"][ANNOTATION]
                .as_str()
                .unwrap_or_default();
            let mut is_awaited = false;
            for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
                let other = job.beside(name);
                if !api
                    .find(Kind::Job, &other.key)
                    .await?
                    .is_some_and(|live| other.owns(&live))
                {
                    continue;
                } else if jobs.clone().all(|one| one.key != other.key) {
                    handover.retired.push(other);
                    is_awaited = true;
                } else if !has_been_ready(api, &job.key).await? {
                    handover.deferred.insert(other.key);
                    is_awaited = true;
                }
            }
            if is_awaited {
                handover.successors.push(job.key.clone());
            }
        }
        // A job is still written after those that it depends on.
        for job in jobs {
            let dependencies = job.body["spec"]["dependsOn"].as_array().into_iter().flatten();
            let mut keys =
                dependencies.filter_map(|one| Some(ObjectKey::new(&job.key.namespace, one["job"].as_str()?)));
            if keys.any(|key| handover.deferred.contains(&key)) {
                handover.deferred.insert(job.key.clone());
            }
        }
        match handover.successors.iter().find(|key| handover.deferred.contains(key)) {
            Some(key) => Err(CliError::usage(format!(
                "the job {} takes over from another, and so cannot wait for one that hands over",
                key.name
            ))),
            None => Ok(handover),
        }
    }

    pub(super) fn defers(&self, object: &Object) -> bool {
        object.kind == Kind::Job && self.deferred.contains(&object.key)
    }
}

async fn has_been_ready(api: &Api, job: &ObjectKey) -> Result<bool, CliError> {
    let Some(live) = api.find(Kind::Job, job).await? else {
        return Ok(false);
    };
    let groups = live["status"]["groups"].as_array();
    Ok(groups.is_some_and(|groups| groups.iter().any(|group| group["goodVersion"].is_u64())))
}
