//! One controller for one term: picks due subjects, sends what it decides, and retries what fails.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use orch_api::wire::{Batch, BatchReply, Fence};
use orch_api::{ControllerName, Job, Reason, Release, ResourceVersion, Status, Timeline};
use orch_client::ClientError;

use super::batch::BatchBuilder;
use super::election::Election;
use super::errands::Errands;
use super::retry::{LONGEST_RETRY, Retries, is_lost_race};
use crate::cache::Cache;
use crate::clock::Clock;
use crate::controller::{Change, Context, Controller, Decision};
use crate::controllers::new_controller;
use crate::errand::ErrandOutcome;
use crate::queue::{Queue, Subject};

/// After a panic the controller starts anew from the whole state, which takes too long to do more often.
const PANIC_PAUSE: Duration = Duration::from_secs(5);

/// The controller has panicked, so what it remembers cannot be trusted.
struct Panic {
    error: ClientError,
    /// When it is made anew.
    restart_at: Duration,
}

#[derive(Clone, Copy)]
pub(super) enum Term {
    GoesOn,
    /// The leader was deposed, or a write might still land unseen.
    Ends,
}

pub(super) struct Worker {
    pub(super) fence: Fence,
    /// When it began.
    pub(super) cluster_version: Release,
    name: ControllerName,
    controller: Box<dyn Controller>,
    panic: Option<Panic>,
    queue: Queue,
    /// The subject of each transaction that awaits its answer.
    in_flight: Vec<Subject>,
    /// The span of the reconcile that made each of those, until the sender takes them.
    spans: Vec<tracing::Span>,
    /// Nothing is reconciled until the cache shows the last batch, or the same thing would be done twice.
    pub(super) awaited: ResourceVersion,
    retries: Retries,
    pub(super) errands: Errands,
    pub(super) renew_lease_at: Option<Duration>,
    /// A round has ended for lack of subjects, and not of room.
    has_caught_up: bool,
    has_written: bool,
}

impl Worker {
    /// Starts from the whole state, so that taking over needs no path of its own.
    pub(super) fn new(name: ControllerName, fence: Fence, cache: &Cache, now: Duration) -> Self {
        let mut worker = Self {
            fence,
            cluster_version: cache.cluster_version.clone(),
            name,
            controller: new_controller(name),
            panic: None,
            queue: Queue::default(),
            in_flight: Vec::new(),
            spans: Vec::new(),
            awaited: ResourceVersion::default(),
            retries: Retries::default(),
            errands: Errands::default(),
            renew_lease_at: None,
            has_caught_up: false,
            has_written: false,
        };
        worker.replay(cache, now);
        worker
    }

    fn replay(&mut self, cache: &Cache, now: Duration) {
        for object in cache.everything() {
            self.on_change(&Change {
                cache,
                object,
                old: None,
                is_initial: true,
                now,
            });
        }
    }

    /// A panic ends here, and breaks only this controller, until `restart_at`.
    fn contain<T>(
        &mut self,
        about: impl Display,
        restart_at: Duration,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        if self.panic.is_some() {
            return None;
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self))).ok();
        if outcome.is_none() {
            let status = Status::new(
                Reason::InternalError,
                format!("it panicked over {about}; its log has the cause"),
            );
            self.panic = Some(Panic {
                error: status.into(),
                restart_at,
            });
        }
        outcome
    }

    pub(super) fn has_panicked(&self) -> bool {
        self.panic.is_some()
    }

    pub(super) fn on_change(&mut self, change: &Change) {
        let name = &change.object.metadata().name;
        self.contain(name, change.now + PANIC_PAUSE, |this| {
            this.controller.on_change(change, &mut this.queue)
        });
    }

    pub(super) fn errand_ended(&mut self, subject: Subject, outcome: ErrandOutcome, now: Duration) {
        if self.errands.finish(&subject, outcome) {
            self.queue.add(subject, now);
        }
    }

    pub(super) fn due_at(&self) -> Option<Duration> {
        self.panic
            .as_ref()
            .map(|panic| panic.restart_at)
            .or(self.queue.next_due())
    }

    pub(super) fn error(&self) -> Option<&ClientError> {
        self.panic
            .as_ref()
            .map(|panic| &panic.error)
            .or_else(|| self.retries.error())
    }

    /// Whether it has reconciled all that there is, and the API takes its writes. With no job, there is none to make.
    pub(super) fn has_passed_trial(&self, cache: &Cache) -> bool {
        let has_written = self.has_written || cache.all::<Job>().next().is_none();
        self.has_caught_up && has_written && self.in_flight.is_empty() && self.error().is_none()
    }

    /// Reconciles the subjects that are due, until the batch is full.
    pub(super) fn run_round(
        &mut self,
        cache: &Cache,
        clock: Clock,
        timeline: Timeline,
        election: &Election,
        random: &mut fastrand::Rng,
    ) -> Option<Batch> {
        let now = clock.monotonic;
        if self.panic.take_if(|panic| panic.restart_at <= now).is_some() {
            self.controller = new_controller(self.name);
            self.replay(cache, now);
        }
        self.in_flight.clear();
        self.spans.clear();
        self.contain("a new round", now + PANIC_PAUSE, |this| {
            this.controller.begin_round(cache, &mut this.queue, now)
        })?;

        let mut batch = BatchBuilder::default();
        // Queued only after the round, or one that is due at once would be reconciled twice in it.
        let mut requeued = Vec::new();
        while !batch.is_full()
            && let Some(subject) = self.queue.pop(now, |subject| self.controller.priority(subject, cache))
        {
            if let Some(not_before) = self.retries.not_before(&subject)
                && not_before > now
            {
                requeued.push((subject, not_before));
                continue;
            }
            let mut context = Context {
                cache,
                clock,
                timeline,
                healthy_window: election.healthy_window,
                random,
                writes_left: batch.writes_left(),
                must_write: election.is_on_trial() && !self.has_written && batch.transactions.is_empty(),
                outcome: self.errands.take_outcome(&subject),
            };
            let span = self.span(&subject);
            let Some(decision) = span.in_scope(|| self.reconcile(&subject, &mut context)) else {
                // Only this subject waits, so that the others are not held up.
                let not_before = now + PANIC_PAUSE;
                let error = self.error().cloned();
                self.retries.postpone(subject.clone(), not_before, error);
                requeued.push((subject, not_before));
                break;
            };
            if let Some(delay) = self.add_to_batch(&subject, &span, decision, cache, &mut batch) {
                requeued.push((subject, now + delay));
            }
        }
        self.has_caught_up |= self.panic.is_none() && !batch.is_full();
        for (subject, due_at) in requeued {
            self.queue.add(subject, due_at);
        }
        if batch.transactions.is_empty() {
            return None;
        }
        Some(Batch {
            fence: Some(self.fence.clone()),
            transactions: batch.transactions,
        })
    }

    /// At the debug level, as there are thousands a second: unless that is logged, nothing is formatted or allocated.
    fn span(&self, (kind, key): &Subject) -> tracing::Span {
        tracing::debug_span!("reconcile", controller = %self.name, subject = %format_args!("{}/{key}", kind.info().plural))
    }

    /// None if the controller panicked.
    fn reconcile(&mut self, subject: &Subject, context: &mut Context) -> Option<Decision> {
        if context.cache.is_set_aside(subject) {
            let report = self.controller.report_unreadable(subject, context);
            let transactions = Vec::from_iter(report.map(|write| vec![write]));
            return Some(Decision {
                transactions,
                requeue_after: Some(LONGEST_RETRY),
                ..Decision::default()
            });
        }
        let (_, key) = subject;
        self.contain(key, context.clock.monotonic, |this| {
            this.controller.reconcile(subject, context)
        })
    }

    /// Returns after how long the subject is due again.
    fn add_to_batch(
        &mut self,
        subject: &Subject,
        span: &tracing::Span,
        decision: Decision,
        cache: &Cache,
        batch: &mut BatchBuilder,
    ) -> Option<Duration> {
        if decision.transactions.is_empty() {
            self.retries.forget(subject);
        }
        self.renew_lease_at = decision.renew_lease_at;
        if let Some(errand) = decision.errand {
            self.errands.add(subject, errand);
        }
        let mut requeue_after = decision.requeue_after;
        for writes in decision.transactions {
            if writes
                .iter()
                .any(|write| cache.is_unreadable(write.resource, &write.key))
            {
                requeue_after = requeue_after.filter(|delay| !delay.is_zero()).or(Some(LONGEST_RETRY));
                continue;
            }
            if batch.is_full() {
                return Some(Duration::ZERO);
            }
            self.in_flight.push(subject.clone());
            if !span.is_disabled() {
                self.spans.push(span.clone());
            }
            batch.push(writes);
        }
        requeue_after
    }

    /// Empty unless spans are logged.
    pub(super) fn take_spans(&mut self) -> Vec<tracing::Span> {
        std::mem::take(&mut self.spans)
    }

    pub(super) fn answered(
        &mut self,
        answer: Result<BatchReply, ClientError>,
        now: Duration,
        random: &mut fastrand::Rng,
    ) -> Term {
        let errors: Vec<Option<ClientError>> = match answer {
            Ok(reply) => {
                self.awaited = reply.resource_version;
                reply
                    .failures
                    .into_iter()
                    .map(|failure| failure.map(Into::into))
                    .collect()
            }
            Err(error) => vec![Some(error); self.in_flight.len()],
        };
        self.has_written |= errors.iter().any(Option::is_none);
        let ends_term = errors
            .iter()
            .flatten()
            .any(|error| error.is_outcome_unknown() || error.reason() == Some(Reason::Deposed));
        let mut by_subject = BTreeMap::<Subject, Option<ClientError>>::new();
        for (subject, error) in self.in_flight.drain(..).zip(errors) {
            let worst = by_subject.entry(subject).or_default();
            if worst.as_ref().is_none_or(is_lost_race) && error.is_some() {
                *worst = error;
            }
        }
        for (subject, error) in by_subject {
            match error {
                None => self.retries.forget(&subject),
                Some(error) => {
                    let not_before = self.retries.failed(&subject, error, now, random);
                    self.queue.add(subject, not_before);
                }
            }
        }
        if ends_term { Term::Ends } else { Term::GoesOn }
    }
}
