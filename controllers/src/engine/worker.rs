//! One controller for one term: picks due subjects, sends what it decides, and retries what fails.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use orch_api::wire::{Batch, BatchReply, Fence};
use orch_api::{ControllerName, Job, Reason, Release, ResourceVersion, Status, Timeline};
use orch_client::ClientError;

use super::election::Election;
use super::queue::{Queue, Subject};
use super::{Clock, World};
use crate::decide::{self, Controller, Decision, Notice, Pass};

/// Enough to fill the store's commits, and little enough that nothing else waits long behind one batch.
const WRITES_PER_BATCH: usize = 2000;
const BYTES_PER_BATCH: usize = 4 << 20;
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_secs(2);
/// After a panic the controller starts anew from the whole state, which takes too long to do more often.
const PANIC_PAUSE: Duration = Duration::from_secs(5);

struct Retry {
    failures: u32,
    not_before: Duration,
    /// None if the write merely lost a race.
    error: Option<ClientError>,
}

pub(crate) struct Worker {
    pub(crate) fence: Fence,
    /// When it began.
    pub(crate) cluster_version: Release,
    name: ControllerName,
    controller: Box<dyn Controller>,
    /// The controller has panicked, so what it remembers cannot be trusted. It is made anew at this time.
    broken: Option<(ClientError, Duration)>,
    queue: Queue,
    /// The subject of each transaction that awaits its answer.
    in_flight: Vec<Subject>,
    /// Nothing is decided until the copy shows the last batch, or the same thing would be done twice.
    pub(crate) awaited: ResourceVersion,
    retries: BTreeMap<Subject, Retry>,
    pub(crate) listen_until: Option<Duration>,
    /// A round has ended for lack of subjects, and not of room.
    has_caught_up: bool,
    has_written: bool,
}

impl Worker {
    /// Starts from the whole state, so that taking over needs no path of its own.
    pub(crate) fn new(name: ControllerName, fence: Fence, world: &World, now: Duration) -> Self {
        let mut worker = Self {
            fence,
            cluster_version: world.cluster_version.clone(),
            name,
            controller: decide::controller(name),
            broken: None,
            queue: Queue::default(),
            in_flight: Vec::new(),
            awaited: ResourceVersion::default(),
            retries: BTreeMap::new(),
            listen_until: None,
            has_caught_up: false,
            has_written: false,
        };
        worker.read(world, now);
        worker
    }

    fn read(&mut self, world: &World, now: Duration) {
        for object in world.everything() {
            self.notice(&Notice { world, object, old: None, is_news: false, now });
        }
    }

    /// A panic ends here, and breaks only this controller, until `mended_at`.
    fn contain<T>(&mut self, about: impl Display, mended_at: Duration, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.broken.is_some() {
            return None;
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self))).ok();
        if outcome.is_none() {
            let status = Status::new(Reason::InternalError, format!("it panicked over {about}; its log has the cause"));
            self.broken = Some((status.into(), mended_at));
        }
        outcome
    }

    pub(crate) fn has_panicked(&self) -> bool {
        self.broken.is_some()
    }

    pub(crate) fn notice(&mut self, notice: &Notice) {
        let name = &notice.object.metadata().name;
        self.contain(name, notice.now + PANIC_PAUSE, |this| this.controller.notice(notice, &mut this.queue));
    }

    pub(crate) fn due_at(&self) -> Option<Duration> {
        self.broken.as_ref().map(|(_, mended_at)| *mended_at).or(self.queue.next_due())
    }

    pub(crate) fn error(&self) -> Option<&ClientError> {
        let of_subject = || self.retries.values().find_map(|retry| retry.error.as_ref());
        self.broken.as_ref().map(|(error, _)| error).or_else(of_subject)
    }

    /// Whether it has decided on all that there is, and the API takes its writes. With no job, there is none to make.
    pub(crate) fn has_passed_trial(&self, world: &World) -> bool {
        let has_written = self.has_written || world.all::<Job>().next().is_none();
        self.has_caught_up && has_written && self.in_flight.is_empty() && self.error().is_none()
    }

    pub(crate) fn decide(
        &mut self,
        world: &World,
        clock: Clock,
        timeline: Timeline,
        election: &Election,
        random: &mut fastrand::Rng,
    ) -> Option<Batch> {
        let (now, listening) = (clock.monotonic, election.listening);
        if self.broken.take_if(|(_, mended_at)| *mended_at <= now).is_some() {
            self.controller = decide::controller(self.name);
            self.read(world, now);
        }
        let (mut transactions, mut later) = (Vec::new(), Vec::new());
        let (mut room, mut bytes) = (WRITES_PER_BATCH, 0);
        self.in_flight.clear();
        self.contain("a new round", now + PANIC_PAUSE, |this| this.controller.begin(world, &mut this.queue, now))?;
        while room > 0
            && bytes < BYTES_PER_BATCH
            && let Some(subject) = self.queue.pop(now, |subject| self.controller.priority(subject, world))
        {
            if let Some(retry) = self.retries.get(&subject).filter(|retry| retry.not_before > now) {
                later.push((subject, retry.not_before));
                continue;
            }
            let must_write = election.is_on_trial() && !self.has_written && transactions.is_empty();
            let mut pass = Pass { world, clock, timeline, listening, random, room, must_write };
            let decision = if world.is_set_aside(&subject) {
                let transactions = Vec::from_iter(self.controller.set_aside(&subject, &pass).map(|write| vec![write]));
                Decision { transactions, again_in: Some(LONGEST_RETRY), ..Decision::default() }
            } else {
                let decision = self.contain(&subject.1, now, |this| this.controller.decide(&subject, &mut pass));
                // The subject is set aside, so that the others are not held up.
                let Some(decision) = decision else {
                    let (not_before, error) = (now + PANIC_PAUSE, self.error().cloned());
                    self.retries.insert(subject.clone(), Retry { failures: 0, not_before, error });
                    later.push((subject, not_before));
                    break;
                };
                decision
            };
            if decision.transactions.is_empty() {
                self.retries.remove(&subject);
            }
            self.listen_until = decision.listen_until;
            let mut again_in = decision.again_in;
            for writes in decision.transactions {
                if writes.iter().any(|write| world.is_unreadable(write.resource, &write.key)) {
                    again_in = again_in.filter(|delay| !delay.is_zero()).or(Some(LONGEST_RETRY));
                    continue;
                }
                if room == 0 || bytes >= BYTES_PER_BATCH {
                    again_in = Some(Duration::ZERO);
                    break;
                }
                room = room.saturating_sub(writes.len());
                bytes += writes.iter().flat_map(|write| &write.body).map(|body| body.get().len()).sum::<usize>();
                self.in_flight.push(subject.clone());
                transactions.push(writes);
            }
            later.extend(again_in.map(|delay| (subject, now + delay)));
        }
        self.has_caught_up |= self.broken.is_none() && room > 0 && bytes < BYTES_PER_BATCH;
        later.into_iter().for_each(|(subject, due_at)| self.queue.add(subject, due_at));
        (!transactions.is_empty()).then(|| Batch { fence: Some(self.fence.clone()), transactions })
    }

    /// Returns false if the term must end: the leader was deposed, or a write might still land unseen.
    pub(crate) fn answered(
        &mut self,
        answer: Result<BatchReply, ClientError>,
        now: Duration,
        random: &mut fastrand::Rng,
    ) -> bool {
        let errors: Vec<Option<ClientError>> = match answer {
            Ok(reply) => {
                self.awaited = reply.resource_version;
                reply.failures.into_iter().map(|failure| failure.map(Into::into)).collect()
            }
            Err(error) => vec![Some(error); self.in_flight.len()],
        };
        self.has_written |= errors.iter().any(Option::is_none);
        let ends_term =
            errors.iter().flatten().any(|error| error.is_outcome_unknown() || error.reason() == Some(Reason::Deposed));
        let mut by_subject = BTreeMap::<Subject, Option<ClientError>>::new();
        for (subject, error) in self.in_flight.drain(..).zip(errors) {
            let worst = by_subject.entry(subject).or_default();
            if worst.as_ref().is_none_or(is_lost_race) && error.is_some() {
                *worst = error;
            }
        }
        for (subject, error) in by_subject {
            let failures = self.retries.remove(&subject).map_or(0, |retry| retry.failures);
            let Some(error) = error else { continue };
            let error = Some(error).filter(|error| !is_lost_race(error));
            // The next pass sees what won a race, so the first few need no pause.
            let pauses = if error.is_some() { failures + 1 } else { failures.saturating_sub(2) };
            let not_before = now + retry_delay(pauses, random);
            self.retries.insert(subject.clone(), Retry { failures: (failures + 1).min(32), not_before, error });
            self.queue.add(subject, not_before);
        }
        !ends_term
    }
}

/// Nothing after no failure, then doubling up to a limit, with jitter.
pub(crate) fn retry_delay(failures: u32, random: &mut fastrand::Rng) -> Duration {
    let delay = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures) - 1).min(LONGEST_RETRY);
    delay.mul_f64(0.5 + random.f64() / 2.0)
}

pub(crate) fn is_lost_race(error: &ClientError) -> bool {
    matches!(error.reason(), Some(Reason::Conflict | Reason::AlreadyExists | Reason::NotFound | Reason::Deposed))
}
