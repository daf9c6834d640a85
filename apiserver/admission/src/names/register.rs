//! Keeps the holdings in step with the store, one change at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use orch_api::{Job, JobVersion, Kind, Namespace, ObjectKey, ResourceVersion, Time, Uid};

use super::admission::Record;
use super::{Claim, Holdings, Name, Names, Rank, Standing, names_of};
use crate::{Entry, Transition};

#[derive(Clone, Default)]
pub(crate) struct Register {
    pub(crate) holdings: Arc<Holdings>,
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

impl Register {
    /// `stored` finds objects as they are after the change.
    pub(crate) fn apply<'a>(
        &mut self,
        Transition { after, deleted, .. }: &Transition,
        stored: impl Fn(Kind, &ObjectKey) -> Option<&'a Arc<Entry>>,
    ) {
        let mentions = |text: &str| memchr::memmem::find(&after.json, text.as_bytes()).is_some();
        match after.kind {
            Kind::Job => self.review(&after.key, stored),
            Kind::JobVersion if mentions("traefik.") || mentions("csiPlugin") => {
                let Some(version) = after.decoded::<JobVersion>() else { return };
                let (job, id) = (version.job_key(), (version.spec.job_uid, version.spec.version));
                let versions = &mut self.jobs.entry(job.clone()).or_default().versions;
                if *deleted {
                    versions.remove(&id);
                } else {
                    let made_at = version.metadata.creation_timestamp.unwrap_or_default();
                    versions.insert(
                        id,
                        Version { names: names_of(&job, &version.spec.template), made_at, order: after.version },
                    );
                }
                self.review(&job, stored);
            }
            Kind::Namespace => {
                let namespace = after.decoded::<Namespace>().filter(|_| !deleted).unwrap_or_default();
                let guests = &mut Arc::make_mut(&mut self.holdings).guests;
                match namespace.metadata.annotations.get(Holdings::SHARED_HOSTS) {
                    Some(hosts) => guests.insert(after.key.name.clone(), hosts.into()),
                    None => guests.remove(&after.key.name),
                };
            }
            _ => {}
        }
    }

    fn review<'a>(&mut self, key: &ObjectKey, stored: impl Fn(Kind, &ObjectKey) -> Option<&'a Arc<Entry>>) {
        let Some(claimant) = self.jobs.get_mut(key) else { return };
        let job = stored(Kind::Job, key).and_then(|entry| entry.decoded::<Job>());
        let is_kept = |name: &str| stored(Kind::JobVersion, &ObjectKey::new(&key.namespace, name)).is_some();
        let claims = job.map(|job| claimant.claims_of(&job, is_kept)).unwrap_or_default();
        if claims != claimant.claims {
            let all = &mut Arc::make_mut(&mut self.holdings).claims;
            for name in claimant.claims.keys() {
                if all.get_mut(name).is_some_and(|by_job| by_job.remove(key).is_some() && by_job.is_empty()) {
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

    /// What the job asks for.
    pub(crate) fn of(&self, job: &ObjectKey) -> impl Iterator<Item = &Name> + use<'_> {
        self.jobs.get(job).into_iter().flat_map(|claimant| claimant.claims.keys())
    }
}

impl Claimant {
    /// Those of its present version, and of the ones that it runs until a rollout is through, or would go back to.
    fn claims_of(&self, job: &Job, is_kept: impl Fn(&str) -> bool) -> BTreeMap<Name, Claim> {
        let (metadata, record, mut claims) = (&job.metadata, Record::of(job), BTreeMap::<Name, Claim>::new());
        let is_wanted = |generation| generation == metadata.generation || job.status.needs_version(generation);
        let own = self.versions.range((metadata.uid, 0)..=(metadata.uid, u64::MAX));
        for (&(uid, generation), version) in own.filter(|((_, generation), _)| is_wanted(*generation)) {
            for (name, paths) in &version.names {
                let with_it = |generation| Some((generation, self.versions.get(&(uid, generation))?));
                let unbroken =
                    (1..generation).rev().map_while(|it| with_it(it).filter(|it| it.1.names.contains_key(name)));
                let (number, first) = unbroken.last().unwrap_or((generation, version));
                // With no earlier version to say otherwise, the job has had the name from its start.
                let before = format!("{}-{}-v{}", metadata.name, uid.short(), number.saturating_sub(1));
                let since = metadata.creation_timestamp.filter(|_| !is_kept(&before)).unwrap_or(first.made_at);
                let standing = match record.has(name) {
                    Some(true) => Standing::Holds,
                    Some(false) => Standing::Yields,
                    None if job.spec.stopped => Standing::Stopped,
                    None => Standing::Running,
                };
                let rank = Rank { standing, since, order: first.order };
                let claim = claims.entry(name.clone()).or_insert(Claim { rank, paths: paths.clone() });
                claim.paths.extend(paths.iter().cloned());
            }
        }
        claims
    }
}
