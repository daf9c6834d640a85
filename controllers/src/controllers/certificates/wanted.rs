//! Which jobs ask for a certificate for which host. Whether a namespace may have the host is the API's to say.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Job, ObjectKey, Tls};

use crate::cache::Cache;

#[derive(Default)]
pub(super) struct Wanted {
    by_job: BTreeMap<ObjectKey, BTreeSet<String>>,
    by_host: BTreeMap<String, Vec<ObjectKey>>,
}

impl Wanted {
    pub(super) fn hosts(&self) -> impl Iterator<Item = &str> {
        self.by_host.keys().map(String::as_str)
    }

    pub(super) fn jobs_of(&self, host: &str) -> &[ObjectKey] {
        self.by_host.get(host).map_or(&[], Vec::as_slice)
    }

    /// Returns the hosts that the job has taken up or dropped.
    pub(super) fn refresh(&mut self, job: &ObjectKey, cache: &Cache) -> Vec<String> {
        let old = self.by_job.remove(job).unwrap_or_default();
        let new = cache.get(job).map(|it| hosts_of(it, job, cache)).unwrap_or_default();
        let changed = Vec::from_iter(old.symmetric_difference(&new).cloned());
        for host in &changed {
            let jobs = self.by_host.entry(host.clone()).or_default();
            jobs.retain(|other| other != job);
            jobs.extend(new.contains(host).then(|| job.clone()));
            if jobs.is_empty() {
                self.by_host.remove(host);
            }
        }
        if !new.is_empty() {
            self.by_job.insert(job.clone(), new);
        }
        changed
    }
}

/// With those of the versions that it still runs, or would go back to.
fn hosts_of(job: &Job, key: &ObjectKey, cache: &Cache) -> BTreeSet<String> {
    let earlier = cache
        .versions_of(key)
        .filter(|it| it.spec.job_uid == job.metadata.uid && job.status.needs_version(it.spec.version));
    let specs = earlier.map(|it| &it.spec.template).chain([&job.spec]);
    let routes = specs.flat_map(|spec| &spec.groups).flat_map(|group| group.routes(key));
    routes
        .filter(|(_, route)| route.tls == Tls::Auto)
        .map(|(_, route)| route.host)
        .collect()
}
