//! Keeps the cache current, and passes each call on to the controller that it is for.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::{Action, Batch, BatchReply, Write};
use orch_api::{ControllerName, Kind, Member, Process, Release, V0_1};
use orch_client::{ClientError, Update};

use super::errands::ErrandId;
use super::last_error::LastError;
use super::request::{Next, RequestKind};
use super::runner::Runner;
use super::worker::Worker;
use crate::cache::Cache;
use crate::clock::Clock;
use crate::controller::Change;
use crate::errand::{Errand, ErrandOutcome};

/// Some controllers, and the one copy of the cluster that they share.
pub struct Engine {
    cache: Cache,
    runners: BTreeMap<ControllerName, Runner>,
    feed_error: LastError,
    random: fastrand::Rng,
}

impl Engine {
    pub fn new(controllers: &[ControllerName], process: &Process, seed: u64) -> Self {
        Self {
            cache: Cache::default(),
            runners: controllers
                .iter()
                .map(|name| (*name, Runner::new(*name, process)))
                .collect(),
            feed_error: LastError::default(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Has the scheduler take the lease at once, and keep at that until it has shown that it works. A standby shows
    /// nothing, and a broken scheduler that has replaced the last good one cannot undo that.
    pub(crate) fn put_scheduler_on_trial(&mut self) {
        if let Some(runner) = self.runners.get_mut(&ControllerName::Scheduler) {
            runner.election.set_on_trial(true);
        }
    }

    /// Takes what the feed gave.
    pub fn observed(&mut self, update: Result<Update, ClientError>, now: Duration) {
        self.feed_error.set(update.as_ref().err().cloned(), now);
        let Ok(Update {
            reset,
            changes,
            version,
            cluster_version,
        }) = update
        else {
            return;
        };
        if reset {
            self.cache = Cache::default();
            for runner in self.runners.values_mut() {
                runner.end_term();
            }
        }
        for change in changes {
            self.apply(change, now);
        }
        self.cache.version = version;
        self.cache.cluster_version = cluster_version;
        for runner in self.runners.values_mut() {
            runner.follow_lease(&self.cache, now);
        }
    }

    fn apply(&mut self, change: orch_client::Change, now: Duration) {
        let kind = change.object().kind();
        let key = change.object().metadata().key();
        let new = match change {
            orch_client::Change::Put(object) => {
                self.cache.set_unreadable(&object, None);
                Some(object)
            }
            orch_client::Change::Deleted(object) => {
                self.cache.set_unreadable(&object, None);
                None
            }
            orch_client::Change::Unreadable(object, unknown) => {
                self.cache.set_unreadable(&object, Some(unknown));
                Some(object)
            }
        };
        let old = self.cache.replace(kind, &key, new);
        let Some(object) = self.cache.object(kind, &key).or(old.as_ref()) else {
            return;
        };
        let change = Change {
            cache: &self.cache,
            object,
            old: old.as_ref(),
            is_initial: false,
            now,
        };
        for worker in self.runners.values_mut().filter_map(|runner| runner.worker.as_mut()) {
            worker.on_change(&change);
        }
    }

    pub fn next(&mut self, name: ControllerName, kind: RequestKind, clock: Clock) -> Next {
        // One that is newer than the cluster does not even take its lease.
        let may_run = !self.cache.version.is_unset() && name.info().since <= (&self.cache.cluster_version).max(&V0_1);
        match self.runners.get_mut(&name) {
            Some(runner) if may_run => runner.next(kind, &self.cache, clock, &mut self.random),
            _ => Next::Wait(None),
        }
    }

    /// For each transaction of the work that [`Self::next`] has just returned, the span of the reconcile that made it.
    pub(crate) fn take_spans(&mut self, name: ControllerName) -> Vec<tracing::Span> {
        let worker = self.runners.get_mut(&name).and_then(|runner| runner.worker.as_mut());
        worker.map(Worker::take_spans).unwrap_or_default()
    }

    /// One that is to be begun now. Ask after each [`Self::next`] for work, and after each that ends.
    pub fn next_errand(&mut self, name: ControllerName) -> Option<(ErrandId, Errand)> {
        let worker = self.runners.get_mut(&name)?.worker.as_mut()?;
        let (subject, errand) = worker.errands.start_next()?;
        let term = worker.fence.term;
        Some((ErrandId { term, subject }, errand))
    }

    pub fn errand_ended(&mut self, name: ControllerName, id: ErrandId, outcome: ErrandOutcome, now: Duration) {
        let worker = self.runners.get_mut(&name).and_then(|runner| runner.worker.as_mut());
        if let Some(worker) = worker.filter(|worker| worker.fence.term == id.term) {
            worker.errand_ended(id.subject, outcome, now);
        }
    }

    pub fn answered(
        &mut self,
        name: ControllerName,
        kind: RequestKind,
        answer: Result<BatchReply, ClientError>,
        now: Duration,
    ) {
        let Some(runner) = self.runners.get_mut(&name) else {
            return;
        };
        match kind {
            RequestKind::Lease => runner.lease_answered(answer, now),
            RequestKind::Work => runner.work_answered(answer, &self.cache, now, &mut self.random),
        }
    }

    /// Whether a controller has panicked, and is yet to get past that.
    pub fn has_panicked(&self) -> bool {
        self.runners
            .values()
            .flat_map(|runner| &runner.worker)
            .any(Worker::has_panicked)
    }

    pub fn is_leader(&self, name: ControllerName) -> bool {
        self.runners.get(&name).is_some_and(|runner| runner.worker.is_some())
    }

    pub(crate) fn cluster_version(&self) -> &Release {
        &self.cache.cluster_version
    }

    /// The first few objects that the controllers leave alone.
    pub(crate) fn unknown(&self) -> Vec<String> {
        let first = self.cache.unreadable.iter().take(Member::MOST_UNKNOWN);
        first
            .map(|((kind, key), unknown)| format!("{}/{key}: {unknown}", kind.info().plural))
            .collect()
    }

    /// What a controller has yet to do before it can be relied on.
    pub(crate) fn unreadiness(&self, name: ControllerName) -> Option<&'static str> {
        if self.cache.version.is_unset() {
            return Some("it has yet to read the cluster");
        }
        self.runners
            .get(&name)?
            .election
            .is_on_trial()
            .then_some("it has yet to pass its trial")
    }

    /// Why a controller cannot do its job.
    pub fn failure(&self, name: ControllerName, now: Duration) -> Option<&ClientError> {
        let runner = self.runners.get(&name)?;
        [&self.feed_error, &runner.work_error, &runner.lease_error]
            .into_iter()
            .find_map(|error| error.failure(now))
    }

    /// The write that lets a standby take over at once. Nothing else may be sent for this controller afterwards.
    pub fn resignation(&self, name: ControllerName) -> Option<Batch> {
        let election = &self.runners.get(&name)?.election;
        let patch = Write::new(
            Action::Patch,
            Kind::Lease,
            election.key().clone(),
            &serde_json::json!({"spec": {"holder": ""}}),
        );
        Some(Batch {
            fence: Some(election.fence()?),
            transactions: vec![vec![patch]],
        })
    }
}
