//! What each controller decides. Time and randomness are inputs, and nothing here does I/O.

mod drain;
mod garbage_collector;
mod heartbeat_expiry;
mod homecoming;
mod keyring;
mod node_lifecycle;
mod periodic;
mod rescheduler;
mod scheduler;
#[cfg(test)]
mod testing;
mod volumes;

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Allocation, ControllerName, Event, Group, Job, Object, Resource, Time, Timeline, Uid};

use crate::engine::{Clock, Listening, Queue, Subject, World};

pub(crate) fn controller(name: ControllerName) -> Box<dyn Controller> {
    match name {
        ControllerName::Scheduler => Box::<homecoming::Homecoming<scheduler::Scheduler>>::default(),
        ControllerName::HeartbeatExpiry => Box::<heartbeat_expiry::HeartbeatExpiry>::default(),
        ControllerName::NodeLifecycle => Box::<node_lifecycle::NodeLifecycle>::default(),
        ControllerName::Rescheduler => Box::new(rescheduler::Rescheduler),
        ControllerName::Drain => Box::<drain::Drainer>::default(),
        ControllerName::Periodic => Box::new(periodic::PeriodicController),
        ControllerName::CsiAttach => Box::<volumes::Volumes>::default(),
        ControllerName::CsiDetach => Box::new(volumes::Volumes::detaching()),
        ControllerName::Keyring => Box::new(keyring::KeyringController),
        ControllerName::GarbageCollector => Box::<garbage_collector::GarbageCollector>::default(),
    }
}

/// Lives for one term. It may keep indexes and clocks, but its progress is all in stored objects.
pub(crate) trait Controller: Send {
    /// Queues the subjects that a change may concern.
    fn notice(&mut self, notice: &Notice, queue: &mut Queue);

    /// Called before each round of decisions, when the world shows all earlier writes.
    fn begin(&mut self, _world: &World, _queue: &mut Queue, _now: Duration) {}

    /// Of the subjects that are due, those with a higher priority are decided first.
    fn priority(&self, _subject: &Subject, _world: &World) -> u8 {
        0
    }

    /// Any of the transactions may fail or be left out; the subject is then decided again.
    fn decide(&mut self, subject: &Subject, pass: &mut Pass) -> Decision;

    /// Called in place of `decide` while the subject, or a part of its job, is unreadable. It may say so.
    fn set_aside(&mut self, _subject: &Subject, _pass: &Pass) -> Option<Write> {
        None
    }
}

pub(crate) struct Notice<'a> {
    /// May be in the middle of an update, whose other changes are noticed next.
    pub(crate) world: &'a World,
    /// As it is, or as it last was.
    pub(crate) object: &'a Object,
    pub(crate) old: Option<&'a Object>,
    /// False for what was already there when the term began.
    pub(crate) is_news: bool,
    pub(crate) now: Duration,
}

impl Notice<'_> {
    fn subject(&self) -> Subject {
        (self.object.kind(), self.object.metadata().key())
    }

    /// Whether the object came, went or got a new spec, and not merely a new status or label.
    fn is_new_spec(&self) -> bool {
        let identity = |object: &Object| (object.metadata().uid, object.metadata().generation);
        self.old.is_none_or(|old| std::ptr::eq(old, self.object) || identity(old) != identity(self.object))
    }
}

pub(crate) struct Pass<'a> {
    pub(crate) world: &'a World,
    pub(crate) clock: Clock,
    /// Every wait that counts from a stored time goes by this, and not by the wall clock.
    pub(crate) timeline: Timeline,
    pub(crate) listening: Listening,
    pub(crate) random: &'a mut fastrand::Rng,
    /// About how many more writes this batch takes.
    pub(crate) room: usize,
    /// A scheduler on trial must show that the API takes its writes, even if one changes nothing.
    pub(crate) must_write: bool,
}

impl<'a> Pass<'a> {
    fn new_uid(&mut self) -> Uid {
        Uid::from_random_bits(self.random.u128(..))
    }

    /// What is left of a wait from a time that this controller has stored. One that lies ahead is from before this term.
    fn left(&self, stamp: Time, wait: Duration) -> Duration {
        wait.saturating_sub(
            self.timeline.age(stamp).unwrap_or(self.clock.monotonic.saturating_sub(self.listening.since)),
        )
    }

    fn warning(&mut self, source: ControllerName, about: &impl Resource, reason: &str, message: String) -> Write {
        Write::create(&Event::warning(about, reason, message, source.as_str(), self.clock.wall, self.new_uid()))
    }

    /// Policies come from the job as it is now, so that changing one helps an allocation that is already in trouble.
    fn group_of(&self, allocation: &Allocation) -> Option<(&'a Job, &'a Group)> {
        let job: &Job = self.world.get(&allocation.job_key())?;
        Some((job, job.spec.group(&allocation.spec.group)?))
    }
}

#[derive(Default)]
pub(crate) struct Decision {
    pub(crate) transactions: Vec<Vec<Write>>,
    pub(crate) again_in: Option<Duration>,
    /// A verdict waits for `Listening` to reach this time, so the lease should be renewed just then.
    pub(crate) listen_until: Option<Duration>,
}

impl Decision {
    fn write(&mut self, write: Write) {
        self.transactions.push(vec![write]);
    }

    fn again_within(&mut self, delay: Duration) {
        self.again_in = Some(self.again_in.map_or(delay, |earlier| earlier.min(delay)));
    }
}
