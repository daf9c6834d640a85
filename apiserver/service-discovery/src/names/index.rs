//! Keeps the claims to shared names in step with the jobs, one change at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orch_api::{Job, JobSpec, JobVersion, Namespace, ObjectKey, ResourceVersion, Time, Uid};

use crate::names::claim::{Claim, Precedence, Rank};
use crate::names::name::{Name, Names, merge_names};
use crate::names::record::Record;
use crate::names::shared::SharedNames;
use crate::traefik::routes::names_in_tags;

#[derive(Clone, Default)]
pub struct NameIndex {
    pub(crate) shared: Arc<SharedNames>,
    /// Only the jobs that have a version with names.
    jobs: BTreeMap<ObjectKey, Claimant>,
}

#[derive(Clone, Default)]
struct Claimant {
    /// By the job's uid and generation.
    versions: BTreeMap<(Uid, u64), Version>,
    claims: BTreeMap<Name, Claim>,
}

#[derive(Clone)]
struct Version {
    names: Names,
    made_at: Time,
    order: ResourceVersion,
}

impl NameIndex {
    /// Which namespace has which name.
    pub fn shared(&self) -> Arc<SharedNames> {
        self.shared.clone()
    }

    /// Whether the JSON of a JobVersion can hold any name, which spares decoding most of them.
    pub fn may_have_names(json: &[u8]) -> bool {
        ["traefik.", "csiPlugin", "\"routes\""]
            .iter()
            .any(|text| memchr::memmem::find(json, text.as_bytes()).is_some())
    }

    /// Follow this with [`Self::update_job`].
    pub fn add_version(&mut self, version: &JobVersion, order: ResourceVersion) {
        let job = version.job_key();
        let names = names_of(&job, &version.spec.template);
        let made_at = version.metadata.creation_timestamp.unwrap_or_default();
        let versions = &mut self.jobs.entry(job).or_default().versions;
        versions.insert(
            (version.spec.job_uid, version.spec.version),
            Version { names, made_at, order },
        );
    }

    /// Follow this with [`Self::update_job`].
    pub fn remove_version(&mut self, version: &JobVersion) {
        if let Some(claimant) = self.jobs.get_mut(&version.job_key()) {
            claimant.versions.remove(&(version.spec.job_uid, version.spec.version));
        }
    }

    /// `namespace` is None once it is gone.
    pub fn update_namespace(&mut self, name: &str, namespace: Option<&Namespace>) {
        let shared_hosts = &mut Arc::make_mut(&mut self.shared).shared_hosts;
        match namespace.and_then(|namespace| namespace.metadata.annotations.get(SharedNames::SHARED_HOSTS)) {
            Some(hosts) => shared_hosts.insert(name.into(), hosts.into()),
            None => shared_hosts.remove(name),
        };
    }

    /// Works out a job's claims anew. `read` gives it as it is stored, and `is_kept` whether a JobVersion of this name is.
    pub fn update_job(&mut self, key: &ObjectKey, read: impl FnOnce() -> Option<Job>, is_kept: impl Fn(&str) -> bool) {
        let Some(claimant) = self.jobs.get_mut(key) else { return };
        let claims = read().map(|job| claimant.claims_of(&job, is_kept)).unwrap_or_default();
        if claims != claimant.claims {
            let all = &mut Arc::make_mut(&mut self.shared).claims;
            for name in claimant.claims.keys() {
                if all
                    .get_mut(name)
                    .is_some_and(|by_job| by_job.remove(key).is_some() && by_job.is_empty())
                {
                    all.remove(name);
                }
            }
            for (name, claim) in &claims {
                all.entry(name.clone()).or_default().insert(key.clone(), claim.clone());
            }
            claimant.claims = claims;
        }
        if claimant.versions.is_empty() {
            self.jobs.remove(key);
        }
    }

    /// Whether no job asks for anything.
    pub fn is_empty(&self) -> bool {
        self.shared.claims.is_empty()
    }

    /// What the job asks for.
    pub fn of(&self, job: &ObjectKey) -> impl Iterator<Item = &Name> + use<'_> {
        self.jobs
            .get(job)
            .into_iter()
            .flat_map(|claimant| claimant.claims.keys())
    }
}

impl Claimant {
    /// Those of its present version, and of the ones that it runs until a rollout is through, or would go back to.
    fn claims_of(&self, job: &Job, is_kept: impl Fn(&str) -> bool) -> BTreeMap<Name, Claim> {
        let metadata = &job.metadata;
        let record = Record::of(job);
        let mut claims = BTreeMap::<Name, Claim>::new();
        let is_wanted = |generation| generation == metadata.generation || job.status.needs_version(generation);
        let own = self.versions.range((metadata.uid, 0)..=(metadata.uid, u64::MAX));
        for (&(uid, generation), version) in own.filter(|((_, generation), _)| is_wanted(*generation)) {
            for (name, paths) in &version.names {
                let with_it = |generation| Some((generation, self.versions.get(&(uid, generation))?));
                let unbroken = (1..generation)
                    .rev()
                    .map_while(|it| with_it(it).filter(|it| it.1.names.contains_key(name)));
                let (number, first) = unbroken.last().unwrap_or((generation, version));
                // With no earlier version to say otherwise, the job has had the name from its start.
                let before = format!("{}-{}-v{}", metadata.name, uid.short(), number.saturating_sub(1));
                let since = match metadata.creation_timestamp {
                    Some(created_at) if !is_kept(&before) => created_at,
                    _ => first.made_at,
                };
                let precedence = match record.has(name) {
                    Some(true) => Precedence::Owner,
                    Some(false) => Precedence::Loser,
                    None if job.spec.stopped => Precedence::Stopped,
                    None => Precedence::Running,
                };
                let rank = Rank {
                    precedence,
                    since,
                    order: first.order,
                };
                let claim = claims.entry(name.clone()).or_insert(Claim {
                    rank,
                    paths: paths.clone(),
                });
                claim.paths.extend(paths.iter().cloned());
            }
        }
        claims
    }
}

pub(crate) fn names_of(job: &ObjectKey, spec: &JobSpec) -> Names {
    let mut names = Names::new();
    for group in &spec.groups {
        let plugins = group.tasks.iter().filter_map(|task| task.csi_plugin.as_ref());
        names.extend(plugins.map(|plugin| (Name::Plugin(plugin.id.clone()), BTreeSet::new())));
        for (_, route) in group.routes(job) {
            names.entry(Name::of_route(&route)).or_default();
        }
        let fill = |text: &String| {
            let known = [
                ("NAMESPACE", &job.namespace),
                ("JOB", &job.name),
                ("GROUP", &group.name),
            ];
            known.iter().fold(text.clone(), |text, (name, value)| {
                text.replace(&format!("${{ORCH_{name}}}"), value)
            })
        };
        for service in &group.services {
            let tags = Vec::from_iter(service.tags.iter().map(fill));
            merge_names(
                &mut names,
                names_in_tags(&ObjectKey::new(&job.namespace, &fill(&service.name)), tags),
            );
        }
    }
    names
}
