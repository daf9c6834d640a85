//! What a controller is: a function from the cached cluster to writes. Time and randomness are inputs, and it does no
//! I/O.

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Allocation, ControllerName, Event, Group, Job, Object, Resource, Time, Timeline, Uid};

use crate::cache::Cache;
use crate::clock::{Clock, HealthyWindow};
use crate::errand::{Errand, ErrandOutcome};
use crate::queue::{Queue, Subject};

/// Lives for one term. It may keep indexes and clocks, but its progress is all in stored objects.
pub(crate) trait Controller: Send {
    /// Queues the subjects that a change may concern.
    fn on_change(&mut self, change: &Change, queue: &mut Queue);

    /// Called before each round of reconciles, when the cache shows all earlier writes.
    fn begin_round(&mut self, _cache: &Cache, _queue: &mut Queue, _now: Duration) {}

    /// Of the subjects that are due, those with a higher priority are reconciled first.
    fn priority(&self, _subject: &Subject, _cache: &Cache) -> u8 {
        0
    }

    /// Any of the transactions may fail or be left out; the subject is then reconciled again.
    fn reconcile(&mut self, subject: &Subject, context: &mut Context) -> Decision;

    /// Called in place of `reconcile` while the subject, or a part of its job, is unreadable. It may say so.
    fn report_unreadable(&mut self, _subject: &Subject, _context: &Context) -> Option<Write> {
        None
    }
}

/// An object that came, changed or went.
pub(crate) struct Change<'a> {
    /// May be in the middle of an update, whose other changes come next.
    pub(crate) cache: &'a Cache,
    /// As it is, or as it last was.
    pub(crate) object: &'a Object,
    pub(crate) old: Option<&'a Object>,
    /// It was already there when the term began.
    pub(crate) is_initial: bool,
    pub(crate) now: Duration,
}

impl<'a> Change<'a> {
    /// The object as it was before, if it was there and is of this kind.
    pub(crate) fn old_as<R>(&self) -> Option<&'a R>
    where
        &'a R: TryFrom<&'a Object>,
    {
        self.old?.try_into().ok()
    }

    pub(crate) fn subject(&self) -> Subject {
        (self.object.kind(), self.object.metadata().key())
    }

    /// Whether the object came, went or got a new spec, and not merely a new status or label.
    pub(crate) fn is_new_spec(&self) -> bool {
        let identity = |object: &Object| (object.metadata().uid, object.metadata().generation);
        self.old
            .is_none_or(|old| std::ptr::eq(old, self.object) || identity(old) != identity(self.object))
    }
}

/// What a reconcile may read.
pub(crate) struct Context<'a> {
    pub(crate) cache: &'a Cache,
    pub(crate) clock: Clock,
    /// Every wait that counts from a stored time goes by this, and not by the wall clock.
    pub(crate) timeline: Timeline,
    pub(crate) healthy_window: HealthyWindow,
    pub(crate) random: &'a mut fastrand::Rng,
    /// About how many more writes this batch takes.
    pub(crate) writes_left: usize,
    /// A scheduler on trial must show that the API takes its writes, even if one changes nothing.
    pub(crate) must_write: bool,
    /// Of the subject's last errand, if that has ended since its last reconcile.
    pub(crate) outcome: Option<ErrandOutcome>,
}

impl<'a> Context<'a> {
    pub(crate) fn new_uid(&mut self) -> Uid {
        Uid::from_random_bits(self.random.u128(..))
    }

    /// What is left of a wait from a time that this controller has stored. One that lies ahead is from before this
    /// term.
    pub(crate) fn time_left(&self, stamp: Time, wait: Duration) -> Duration {
        wait.saturating_sub(
            self.timeline
                .age(stamp)
                .unwrap_or(self.clock.monotonic.saturating_sub(self.healthy_window.since)),
        )
    }

    pub(crate) fn warning(
        &mut self,
        source: ControllerName,
        about: &impl Resource,
        reason: &str,
        message: String,
    ) -> Write {
        Write::create(&Event::warning(
            about,
            reason,
            message,
            source.as_str(),
            self.clock.wall,
            self.new_uid(),
        ))
    }

    /// Policies come from the job as it is now, so that changing one helps an allocation that is already in trouble.
    pub(crate) fn group_of(&self, allocation: &Allocation) -> Option<(&'a Job, &'a Group)> {
        let job: &Job = self.cache.get(&allocation.job_key())?;
        Some((job, job.spec.group(&allocation.spec.group)?))
    }
}

/// What a reconcile comes to.
#[derive(Default)]
pub(crate) struct Decision {
    pub(crate) transactions: Vec<Vec<Write>>,
    /// Reconcile the subject again after this long, even if nothing changes.
    pub(crate) requeue_after: Option<Duration>,
    /// The controller waits for the `HealthyWindow` to reach this time, so the lease should be renewed just then.
    pub(crate) renew_lease_at: Option<Duration>,
    /// Begun unless the subject has one under way. When it ends, the subject is reconciled again.
    pub(crate) errand: Option<Errand>,
}

impl Decision {
    pub(crate) fn write(&mut self, write: Write) {
        self.transactions.push(vec![write]);
    }

    pub(crate) fn requeue_within(&mut self, delay: Duration) {
        self.requeue_after = Some(self.requeue_after.map_or(delay, |earlier| earlier.min(delay)));
    }
}
