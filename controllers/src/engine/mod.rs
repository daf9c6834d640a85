//! The loop that all controllers share, as a state machine: updates and answers go in, requests come out.

mod election;
mod queue;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::{Action, Batch, BatchReply, Write};
use orch_api::{ControllerName, Kind, Member, Process, Release, Time, Timeline};
use orch_client::{Change, ClientError, Update};

use self::election::Election;
pub(crate) use self::election::Listening;
pub(crate) use self::queue::{Queue, Subject};
use self::worker::{Worker, is_lost_race, retry_delay};
pub(crate) use self::world::World;
use crate::decide::Notice;

/// Trouble that may pass by itself counts as failure once it has lasted this long.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// For what is stored. It may differ between hosts.
    pub wall: Time,
    /// For what is measured.
    pub monotonic: Duration,
}

/// Each controller has at most one request on its way in each lane, so bulk work never delays a renewal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Lease,
    Work,
}

pub enum Next {
    /// Send this, and give the answer to [`Engine::answered`] before asking again.
    Send(Batch),
    /// Ask again at this monotonic time, if any, or after the next update or answer.
    Wait(Option<Duration>),
}

/// The latest error, and since when there has been one.
#[derive(Default)]
struct Trouble(Option<(ClientError, Duration)>);

impl Trouble {
    fn set(&mut self, error: Option<ClientError>, now: Duration) {
        let since = self.0.as_ref().map_or(now, |(_, since)| *since);
        self.0 = error.map(|error| (error, since));
    }

    fn failure(&self, now: Duration) -> Option<&ClientError> {
        self.0
            .as_ref()
            .filter(|(error, since)| !error.is_transient() || now >= *since + PATIENCE)
            .map(|(error, _)| error)
    }
}

struct Seat {
    election: Election,
    worker: Option<Worker>,
    /// The term of the batch on its way.
    sent_in: u64,
    /// Batches in a row that ended a term, and when work may go on. A worker's own backoff ends with its term.
    broken_batches: u32,
    resumes_at: Duration,
    lease_trouble: Trouble,
    work_trouble: Trouble,
    timeline: Timeline,
}

/// Some controllers, and the one copy of the cluster that they share.
pub struct Engine {
    world: World,
    seats: BTreeMap<ControllerName, Seat>,
    feed_trouble: Trouble,
    random: fastrand::Rng,
}

impl Engine {
    pub fn new(controllers: &[ControllerName], process: &Process, seed: u64) -> Self {
        let seat = |name: &ControllerName| {
            let election = Election::new(*name, Member::new(name.as_str(), process).metadata.name);
            (
                *name,
                Seat {
                    election,
                    worker: None,
                    sent_in: 0,
                    broken_batches: 0,
                    resumes_at: Duration::ZERO,
                    lease_trouble: Trouble::default(),
                    work_trouble: Trouble::default(),
                    timeline: Timeline::default(),
                },
            )
        };
        let seats = controllers.iter().map(seat).collect();
        Self {
            world: World::default(),
            seats,
            feed_trouble: Trouble::default(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Has the scheduler take the lease at once, and keep at that until it has shown that it works. A standby shows
    /// nothing, and a broken scheduler that has replaced the last good one cannot undo that.
    pub(crate) fn put_scheduler_on_trial(&mut self) {
        if let Some(seat) = self.seats.get_mut(&ControllerName::Scheduler) {
            seat.election.set_on_trial(true);
        }
    }

    /// Takes what the feed gave.
    pub fn observed(&mut self, update: Result<Update, ClientError>, now: Duration) {
        self.feed_trouble.set(update.as_ref().err().cloned(), now);
        let Ok(Update { reset, changes, version, cluster_version }) = update else { return };
        if reset {
            self.world = World::default();
            self.seats.values_mut().for_each(Seat::end_term);
        }
        for change in changes {
            let (kind, key) = (change.object().kind(), change.object().metadata().key());
            let (object, exists, unknown) = match change {
                Change::Put(object) => (object, true, None),
                Change::Deleted(object) => (object, false, None),
                Change::Unreadable(object, unknown) => (object, true, Some(unknown)),
            };
            self.world.set_unreadable(&object, unknown);
            let new = exists.then_some(object);
            let old = self.world.replace(kind, &key, new);
            let Some(object) = self.world.object(kind, &key).or(old.as_ref()) else { continue };
            let notice = Notice { world: &self.world, object, old: old.as_ref(), is_news: true, now };
            self.seats.values_mut().filter_map(|seat| seat.worker.as_mut()).for_each(|worker| worker.notice(&notice));
        }
        (self.world.version, self.world.cluster_version) = (version, cluster_version);
        for (name, seat) in &mut self.seats {
            seat.election.observe(self.world.get(seat.election.key()), now);
            let fence = seat.election.fence();
            if fence.as_ref() != seat.worker.as_ref().map(|worker| &worker.fence) {
                seat.worker = fence.map(|fence| Worker::new(*name, fence, &self.world, now));
            }
            if seat.election.is_held_by_another() {
                (seat.lease_trouble, seat.work_trouble) = Default::default();
            }
        }
    }

    pub fn next(&mut self, name: ControllerName, lane: Lane, clock: Clock) -> Next {
        let Some(seat) = self.seats.get_mut(&name).filter(|_| !self.world.version.is_unset()) else {
            return Next::Wait(None);
        };
        if seat.worker.is_some() {
            // To the times that the last leader stored, a change of leader is a step of the clock.
            if let Some(Clock { wall, monotonic }) = seat.election.last_leaders_clock.take() {
                seat.timeline = Timeline::default();
                seat.timeline.observe(wall, monotonic);
            }
            seat.timeline.observe(clock.wall, clock.monotonic);
        }
        if let Some(time) = seat.worker.as_ref().and_then(|worker| worker.listen_until) {
            seat.election.renew_by(time);
        }
        match (lane, &mut seat.worker) {
            (Lane::Lease, _) if seat.election.due_at() > clock.monotonic => Next::Wait(Some(seat.election.due_at())),
            (Lane::Lease, _) => Next::Send(Batch { fence: None, transactions: vec![vec![seat.election.write(clock)]] }),
            (Lane::Work, _) if seat.resumes_at > clock.monotonic => Next::Wait(Some(seat.resumes_at)),
            (Lane::Work, Some(worker)) if worker.awaited <= self.world.version => {
                // What waited for the new version starts now, and no controller need watch for that.
                if worker.cluster_version != self.world.cluster_version {
                    *worker = Worker::new(name, worker.fence.clone(), &self.world, clock.monotonic);
                }
                seat.sent_in = worker.fence.term;
                let batch = worker.decide(&self.world, clock, seat.timeline, &seat.election, &mut self.random);
                if batch.is_none() {
                    seat.work_trouble.set(worker.error().cloned(), clock.monotonic);
                }
                let next = batch.map_or(Next::Wait(worker.due_at()), Next::Send);
                seat.judge_trial(&self.world);
                next
            }
            (Lane::Work, _) => Next::Wait(None),
        }
    }

    pub fn answered(
        &mut self,
        name: ControllerName,
        lane: Lane,
        answer: Result<BatchReply, ClientError>,
        now: Duration,
    ) {
        let Some(seat) = self.seats.get_mut(&name) else { return };
        match (lane, seat.worker.as_mut().filter(|worker| worker.fence.term == seat.sent_in)) {
            (Lane::Lease, _) => {
                let error =
                    answer.map_or_else(Some, |reply| reply.failures.into_iter().flatten().next().map(Into::into));
                if error.is_some() {
                    seat.election.write_failed(now);
                }
                seat.lease_trouble.set(error.filter(|error| !is_lost_race(error)), now);
            }
            (Lane::Work, Some(worker)) => {
                let term_goes_on = worker.answered(answer, now, &mut self.random);
                seat.work_trouble.set(worker.error().cloned(), now);
                seat.resumes_at =
                    now + retry_delay(if term_goes_on { 0 } else { seat.broken_batches }, &mut self.random);
                seat.broken_batches = if term_goes_on { 0 } else { seat.broken_batches.saturating_add(1) };
                if !term_goes_on {
                    seat.end_term();
                }
                seat.judge_trial(&self.world);
            }
            (Lane::Work, None) => {}
        }
    }

    /// Whether a controller has panicked, and is yet to get past that.
    pub fn has_panicked(&self) -> bool {
        self.seats.values().flat_map(|seat| &seat.worker).any(Worker::has_panicked)
    }

    pub fn is_leader(&self, name: ControllerName) -> bool {
        self.seats.get(&name).is_some_and(|seat| seat.worker.is_some())
    }

    pub(crate) fn cluster_version(&self) -> &Release {
        &self.world.cluster_version
    }

    /// The first few objects that the controllers leave alone.
    pub(crate) fn unknown(&self) -> Vec<String> {
        let first = self.world.unreadable.iter().take(Member::MOST_UNKNOWN);
        first.map(|((kind, key), unknown)| format!("{}/{key}: {unknown}", kind.info().plural)).collect()
    }

    /// What a controller has yet to do before it can be relied on.
    pub(crate) fn unreadiness(&self, name: ControllerName) -> Option<&'static str> {
        if self.world.version.is_unset() {
            return Some("it has yet to read the cluster");
        }
        self.seats.get(&name)?.election.is_on_trial().then_some("it has yet to pass its trial")
    }

    /// Why a controller cannot do its job.
    pub fn failure(&self, name: ControllerName, now: Duration) -> Option<&ClientError> {
        let seat = self.seats.get(&name)?;
        [&self.feed_trouble, &seat.work_trouble, &seat.lease_trouble]
            .into_iter()
            .find_map(|trouble| trouble.failure(now))
    }

    /// The write that lets a standby take over at once. Nothing else may be sent for this controller afterwards.
    pub fn resignation(&self, name: ControllerName) -> Option<Batch> {
        let election = &self.seats.get(&name)?.election;
        let patch = Write::new(
            Action::Patch,
            Kind::Lease,
            election.key().clone(),
            &serde_json::json!({"spec": {"holder": ""}}),
        );
        Some(Batch { fence: Some(election.fence()?), transactions: vec![vec![patch]] })
    }
}

impl Seat {
    fn judge_trial(&mut self, world: &World) {
        if self.election.is_on_trial() && self.worker.as_ref().is_some_and(|worker| worker.has_passed_trial(world)) {
            self.election.set_on_trial(false);
        }
    }

    fn end_term(&mut self) {
        if let Some(worker) = self.worker.take() {
            self.election.spend(worker.fence.term);
        }
    }
}
