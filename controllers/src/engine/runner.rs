//! One controller through all its terms: it has a worker for as long as it has the lease.

use std::time::Duration;

use orch_api::wire::{Batch, BatchReply};
use orch_api::{ControllerName, Member, Process, Timeline};
use orch_client::ClientError;

use super::election::Election;
use super::last_error::LastError;
use super::request::{Next, RequestKind};
use super::retry::{is_lost_race, retry_delay};
use super::worker::{Term, Worker};
use crate::cache::Cache;
use crate::clock::Clock;

pub(super) struct Runner {
    name: ControllerName,
    pub(super) election: Election,
    pub(super) worker: Option<Worker>,
    /// The term of the batch on its way.
    sent_in: u64,
    /// Batches in a row that ended a term, and when work may go on. A worker's own backoff ends with its term.
    broken_batches: u32,
    resumes_at: Duration,
    pub(super) lease_error: LastError,
    pub(super) work_error: LastError,
    timeline: Timeline,
}

impl Runner {
    pub(super) fn new(name: ControllerName, process: &Process) -> Self {
        Self {
            name,
            election: Election::new(name, Member::new(name.as_str(), process).metadata.name),
            worker: None,
            sent_in: 0,
            broken_batches: 0,
            resumes_at: Duration::ZERO,
            lease_error: LastError::default(),
            work_error: LastError::default(),
            timeline: Timeline::default(),
        }
    }

    /// Begins or ends a term, by the lease in the cache.
    pub(super) fn follow_lease(&mut self, cache: &Cache, now: Duration) {
        self.election.observe(cache.get(self.election.key()), now);
        let fence = self.election.fence();
        if fence.as_ref() != self.worker.as_ref().map(|worker| &worker.fence) {
            self.worker = fence.map(|fence| Worker::new(self.name, fence, cache, now));
        }
        if self.election.is_held_by_another() {
            self.lease_error = LastError::default();
            self.work_error = LastError::default();
        }
    }

    pub(super) fn end_term(&mut self) {
        if let Some(worker) = self.worker.take() {
            self.election.retire_term(worker.fence.term);
        }
    }

    pub(super) fn next(&mut self, kind: RequestKind, cache: &Cache, clock: Clock, random: &mut fastrand::Rng) -> Next {
        if let Some(worker) = &self.worker {
            // To the times that the last leader stored, a change of leader is a step of the clock.
            if let Some(Clock { wall, monotonic }) = self.election.last_leaders_clock.take() {
                self.timeline = Timeline::default();
                self.timeline.observe(wall, monotonic);
            }
            self.timeline.observe(clock.wall, clock.monotonic);
            if let Some(time) = worker.renew_lease_at {
                self.election.renew_by(time);
            }
        }
        match kind {
            RequestKind::Lease => self.next_renewal(clock),
            RequestKind::Work => self.next_work(cache, clock, random),
        }
    }

    fn next_renewal(&mut self, clock: Clock) -> Next {
        let due_at = self.election.due_at();
        if due_at > clock.monotonic {
            return Next::Wait(Some(due_at));
        }
        Next::Send(Batch {
            fence: None,
            transactions: vec![vec![self.election.write(clock)]],
        })
    }

    fn next_work(&mut self, cache: &Cache, clock: Clock, random: &mut fastrand::Rng) -> Next {
        if self.resumes_at > clock.monotonic {
            return Next::Wait(Some(self.resumes_at));
        }
        let Some(worker) = self.worker.as_mut().filter(|worker| worker.awaited <= cache.version) else {
            return Next::Wait(None);
        };
        // What waited for the new version starts now, and no controller need watch for that.
        if worker.cluster_version != cache.cluster_version {
            *worker = Worker::new(self.name, worker.fence.clone(), cache, clock.monotonic);
        }
        self.sent_in = worker.fence.term;
        let next = match worker.run_round(cache, clock, self.timeline, &self.election, random) {
            Some(batch) => Next::Send(batch),
            None => {
                self.work_error.set(worker.error().cloned(), clock.monotonic);
                Next::Wait(worker.due_at())
            }
        };
        self.check_trial(cache);
        next
    }

    pub(super) fn lease_answered(&mut self, answer: Result<BatchReply, ClientError>, now: Duration) {
        let error = match answer {
            Ok(reply) => reply.failures.into_iter().flatten().next().map(Into::into),
            Err(error) => Some(error),
        };
        if error.is_some() {
            self.election.write_failed(now);
        }
        self.lease_error.set(error.filter(|error| !is_lost_race(error)), now);
    }

    pub(super) fn work_answered(
        &mut self,
        answer: Result<BatchReply, ClientError>,
        cache: &Cache,
        now: Duration,
        random: &mut fastrand::Rng,
    ) {
        let Some(worker) = self.worker.as_mut().filter(|worker| worker.fence.term == self.sent_in) else {
            return;
        };
        let term = worker.answered(answer, now, random);
        self.work_error.set(worker.error().cloned(), now);
        let failures = match term {
            Term::GoesOn => 0,
            Term::Ends => self.broken_batches,
        };
        self.resumes_at = now + retry_delay(failures, random);
        match term {
            Term::GoesOn => self.broken_batches = 0,
            Term::Ends => {
                self.broken_batches = failures.saturating_add(1);
                self.end_term();
            }
        }
        self.check_trial(cache);
    }

    fn check_trial(&mut self, cache: &Cache) {
        if self.election.is_on_trial()
            && self
                .worker
                .as_ref()
                .is_some_and(|worker| worker.has_passed_trial(cache))
        {
            self.election.set_on_trial(false);
        }
    }
}
