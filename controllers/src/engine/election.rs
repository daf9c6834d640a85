//! Takes and keeps a controller's lease. Only this process's monotonic clock is trusted.

use std::collections::VecDeque;
use std::time::Duration;

use orch_api::wire::{Fence, Write};
use orch_api::{ControllerName, Lease, LeaseSpec, ObjectKey, ObjectMeta, ResourceVersion, Text};

use super::Clock;

const RENEWAL_INTERVAL: Duration = Duration::from_millis(750);
/// A standby takes a lease that it has seen unchanged for this long. Being wrong is safe: writes are fenced.
const LEASE_DURATION: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// A longer gap between renewals means that the control plane stalled, or this process did.
const LONGEST_PULSE_GAP: Duration = Duration::from_secs(2);

/// The unbroken stretch in which the control plane provably worked, and this process's copy kept up with it.
/// The proof is a steady pulse of lease renewals that went through the store and came back.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Listening {
    pub(crate) since: Duration,
    pub(crate) until: Duration,
}

pub(crate) struct Election {
    key: ObjectKey,
    member: Text,
    lease: Option<Lease>,
    changed_at: Duration,
    next_write_at: Duration,
    /// When recent writes were sent, by their `renewals`.
    sent: VecDeque<(u64, Duration)>,
    /// A term this low must not be used, even if the lease says it is ours.
    spent_term: u64,
    pub(crate) listening: Listening,
}

impl Election {
    pub(crate) fn new(controller: ControllerName, member: Text) -> Self {
        Self {
            key: ObjectKey::global(controller.as_str()),
            member,
            lease: None,
            changed_at: Duration::ZERO,
            next_write_at: Duration::ZERO,
            sent: VecDeque::new(),
            spent_term: 0,
            listening: Listening::default(),
        }
    }

    pub(crate) fn key(&self) -> &ObjectKey {
        &self.key
    }

    /// Since the lease comes through the same feed as all else, a leader's copy holds every write of earlier terms.
    pub(crate) fn fence(&self) -> Option<Fence> {
        let LeaseSpec { holder, term, .. } = &self.lease.as_ref()?.spec;
        let is_ours = *holder == self.member && *term > self.spent_term;
        is_ours.then(|| Fence { lease: self.key.name.clone(), holder: holder.clone(), term: *term })
    }

    /// Makes the next renewal start a new term, which fences off any write still on its way.
    pub(crate) fn spend(&mut self, term: u64) {
        self.spent_term = self.spent_term.max(term);
        self.next_write_at = Duration::ZERO;
    }

    pub(crate) fn observe(&mut self, lease: Option<&Lease>, now: Duration) {
        let version =
            |lease: Option<&Lease>| lease.map_or(ResourceVersion::default(), |lease| lease.metadata.resource_version);
        if version(lease) == version(self.lease.as_ref()) {
            return;
        }
        let before = self.fence();
        (self.lease, self.changed_at) = (lease.cloned(), now);
        let fence = self.fence();
        if let Some(before) = before.as_ref().filter(|before| Some(*before) != fence.as_ref()) {
            self.spent_term = self.spent_term.max(before.term);
        }
        let Some(lease) = lease.filter(|_| fence.is_some()) else { return };
        if fence != before || now > self.listening.until + LONGEST_PULSE_GAP {
            self.listening.since = now;
        }
        if let Some((_, sent_at)) = self.sent.iter().find(|(renewals, _)| *renewals == lease.spec.renewals) {
            self.listening.until = *sent_at;
            self.next_write_at = *sent_at + RENEWAL_INTERVAL;
        }
    }

    pub(crate) fn is_held_by_another(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| !lease.spec.holder.is_empty() && lease.spec.holder != self.member)
    }

    pub(crate) fn due_at(&self) -> Duration {
        let expires_at = if self.is_held_by_another() { self.changed_at + LEASE_DURATION } else { Duration::ZERO };
        self.next_write_at.max(expires_at)
    }

    /// The compare-and-swap that takes or renews the lease.
    pub(crate) fn write(&mut self, clock: Clock) -> Write {
        let old = self
            .lease
            .clone()
            .unwrap_or_else(|| Lease { metadata: ObjectMeta::named(self.key.clone()), ..Lease::default() });
        let term = self.fence().map_or(old.spec.term.max(self.spent_term).saturating_add(1), |fence| fence.term);
        let renewals = self.sent.back().map_or(0, |(renewals, _)| *renewals).max(old.spec.renewals).wrapping_add(1);
        self.sent.push_back((renewals, clock.monotonic));
        self.sent.drain(..self.sent.len().saturating_sub(16));
        self.next_write_at = clock.monotonic + RENEWAL_INTERVAL;
        let new = Lease {
            spec: LeaseSpec { holder: self.member.clone(), term, renewed_at: Some(clock.wall), renewals },
            ..old
        };
        if self.lease.is_some() { Write::update(&new) } else { Write::create(&new) }
    }

    /// Brings the next renewal forward, unless one has been sent since then.
    pub(crate) fn renew_by(&mut self, time: Duration) {
        if self.sent.back().is_some_and(|(_, sent_at)| *sent_at < time) {
            self.next_write_at = self.next_write_at.min(time);
        }
    }

    pub(crate) fn write_failed(&mut self, now: Duration) {
        self.next_write_at = self.next_write_at.min(now + RETRY_INTERVAL);
    }
}
