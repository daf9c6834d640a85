//! Takes and keeps a controller's lease. Only this process's monotonic clock is trusted.

use std::collections::VecDeque;
use std::time::Duration;

use orch_api::wire::{Fence, Write};
use orch_api::{ControllerName, Lease, LeaseSpec, ObjectKey, ObjectMeta, ResourceVersion, Text};

use crate::clock::{Clock, HealthyWindow};

const RENEWAL_INTERVAL: Duration = Duration::from_millis(750);
/// A standby takes a lease that it has seen unchanged for this long. Being wrong is safe: writes are fenced.
const LEASE_DURATION: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// A longer gap between renewals means that the control plane stalled, or this process did.
const LONGEST_RENEWAL_GAP: Duration = Duration::from_secs(2);

/// The pause between a challenger's attempts doubles, so that of two, one comes to lead for long enough.
const FIRST_CHALLENGE_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_CHALLENGE_PAUSE: Duration = Duration::from_secs(30);
/// A challenger that has led for this long and still not passed its trial stops renewing for a while.
const LONGEST_TRIAL: Duration = Duration::from_secs(15);
/// Enough for a standby to take the lease, and to call off the rollout that brought the challenger.
const TRIAL_REST: Duration = Duration::from_secs(8);

/// When to take the lease, even from a holder that renews it.
#[derive(Default)]
struct Challenge {
    due_at: Duration,
    pause: Duration,
    led_since: Option<Duration>,
    rests_until: Duration,
}

impl Challenge {
    fn attempt(&mut self, is_held_by_another: bool, now: Duration) {
        if is_held_by_another {
            self.due_at = now + self.pause;
            self.pause = LONGEST_CHALLENGE_PAUSE.min(self.pause * 2);
            self.led_since = None;
        } else if now >= *self.led_since.get_or_insert(now) + LONGEST_TRIAL {
            self.led_since = None;
            self.rests_until = now + TRIAL_REST;
        }
    }
}

pub(super) struct Election {
    key: ObjectKey,
    member: Text,
    lease: Option<Lease>,
    changed_at: Duration,
    next_write_at: Duration,
    /// When recent writes were sent, by their `renewals`.
    sent: VecDeque<(u64, Duration)>,
    /// A term this low must not be used, even if the lease says it is ours.
    retired_term: u64,
    challenge: Option<Challenge>,
    pub(super) healthy_window: HealthyWindow,
    /// What another leader's clock showed, and when that was seen, until this process takes over.
    pub(super) last_leaders_clock: Option<Clock>,
}

impl Election {
    pub(super) fn new(controller: ControllerName, member: Text) -> Self {
        Self {
            key: ObjectKey::global(controller.as_str()),
            member,
            lease: None,
            changed_at: Duration::ZERO,
            next_write_at: Duration::ZERO,
            sent: VecDeque::new(),
            retired_term: 0,
            challenge: None,
            healthy_window: HealthyWindow::default(),
            last_leaders_clock: None,
        }
    }

    pub(super) fn key(&self) -> &ObjectKey {
        &self.key
    }

    /// While on trial, a controller does not wait for the lease to run out.
    pub(super) fn set_on_trial(&mut self, is_on_trial: bool) {
        self.challenge = is_on_trial.then(|| Challenge {
            pause: FIRST_CHALLENGE_PAUSE,
            ..Challenge::default()
        });
    }

    pub(super) fn is_on_trial(&self) -> bool {
        self.challenge.is_some()
    }

    /// Since the lease comes through the same feed as all else, a leader's cache has every write of earlier terms.
    pub(super) fn fence(&self) -> Option<Fence> {
        let LeaseSpec { holder, term, .. } = &self.lease.as_ref()?.spec;
        let is_ours = *holder == self.member && *term > self.retired_term;
        is_ours.then(|| Fence {
            lease: self.key.name.clone(),
            holder: holder.clone(),
            term: *term,
        })
    }

    /// Makes the next renewal start a new term, which fences off any write still on its way.
    pub(super) fn retire_term(&mut self, term: u64) {
        self.retired_term = self.retired_term.max(term);
        self.next_write_at = Duration::ZERO;
    }

    pub(super) fn observe(&mut self, lease: Option<&Lease>, now: Duration) {
        let version =
            |lease: Option<&Lease>| lease.map_or(ResourceVersion::default(), |lease| lease.metadata.resource_version);
        if version(lease) == version(self.lease.as_ref()) {
            return;
        }
        let before = self.fence();
        let is_next = |new: &&Lease| {
            self.lease
                .as_ref()
                .is_some_and(|old| old.spec.renewals < new.spec.renewals)
        };
        if let Some(Lease { spec, .. }) = lease.filter(is_next).filter(|lease| lease.spec.holder != self.member) {
            self.last_leaders_clock = spec.renewed_at.map(|wall| Clock { wall, monotonic: now });
        }
        self.lease = lease.cloned();
        self.changed_at = now;
        let fence = self.fence();
        if let Some(before) = before.as_ref().filter(|before| Some(*before) != fence.as_ref()) {
            self.retired_term = self.retired_term.max(before.term);
        }
        if fence.is_none() {
            return;
        }
        let Some(lease) = lease else { return };
        if fence != before || now > self.healthy_window.until + LONGEST_RENEWAL_GAP {
            self.healthy_window.since = now;
        }
        if let Some((_, sent_at)) = self.sent.iter().find(|(renewals, _)| *renewals == lease.spec.renewals) {
            self.healthy_window.until = *sent_at;
            self.next_write_at = *sent_at + RENEWAL_INTERVAL;
        }
    }

    pub(super) fn is_held_by_another(&self) -> bool {
        self.lease
            .as_ref()
            .is_some_and(|lease| !lease.spec.holder.is_empty() && lease.spec.holder != self.member)
    }

    pub(super) fn due_at(&self) -> Duration {
        let expires_at = if self.is_held_by_another() {
            self.changed_at + LEASE_DURATION
        } else {
            Duration::ZERO
        };
        let due_at = self
            .challenge
            .as_ref()
            .map_or(expires_at, |one| one.due_at.min(expires_at).max(one.rests_until));
        self.next_write_at.max(due_at)
    }

    /// The compare-and-swap that takes or renews the lease.
    pub(super) fn write(&mut self, clock: Clock) -> Write {
        let is_held_by_another = self.is_held_by_another();
        if let Some(challenge) = &mut self.challenge {
            challenge.attempt(is_held_by_another, clock.monotonic);
        }
        let old = self.lease.clone().unwrap_or_else(|| Lease {
            metadata: ObjectMeta::named(self.key.clone()),
            ..Lease::default()
        });
        let term = self
            .fence()
            .map_or(old.spec.term.max(self.retired_term).saturating_add(1), |fence| {
                fence.term
            });
        let renewals = self
            .sent
            .back()
            .map_or(0, |(renewals, _)| *renewals)
            .max(old.spec.renewals)
            .wrapping_add(1);
        self.sent.push_back((renewals, clock.monotonic));
        self.sent.drain(..self.sent.len().saturating_sub(16));
        self.next_write_at = clock.monotonic + RENEWAL_INTERVAL;
        let new = Lease {
            spec: LeaseSpec {
                holder: self.member.clone(),
                term,
                renewed_at: Some(clock.wall),
                renewals,
            },
            ..old
        };
        if self.lease.is_some() {
            Write::update(&new)
        } else {
            Write::create(&new)
        }
    }

    /// Brings the next renewal forward, unless one has been sent since then.
    pub(super) fn renew_by(&mut self, time: Duration) {
        if self.sent.back().is_some_and(|(_, sent_at)| *sent_at < time) {
            self.next_write_at = self.next_write_at.min(time);
        }
    }

    pub(super) fn write_failed(&mut self, now: Duration) {
        self.next_write_at = self.next_write_at.min(now + RETRY_INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use orch_api::Time;

    use super::*;

    /// Who holds the lease in each second, as the first letter of its name. The challenger comes in the second.
    fn holders(seconds: u64, passes_at: u64) -> String {
        let [old, mut new] = ["old", "new"].map(|name| Election::new(ControllerName::Scheduler, name.into()));
        new.set_on_trial(true);
        let mut elections = [old, new];
        let mut holders = String::new();
        let mut lease = Lease::default();
        for tick in 0..seconds * 4 {
            let now = Duration::from_millis(250 * tick);
            if tick == passes_at * 4 {
                elections[1].set_on_trial(false);
            }
            for index in 0..if tick < 4 { 1 } else { 2 } {
                if elections[index].due_at() <= now {
                    let write = elections[index].write(Clock {
                        wall: Time::default(),
                        monotonic: now,
                    });
                    let version = ResourceVersion(lease.metadata.resource_version.0 + 1);
                    lease = serde_json::from_str(write.body.unwrap().get()).unwrap();
                    lease.metadata.resource_version = version;
                    for election in &mut elections {
                        election.observe(Some(&lease), now);
                    }
                }
            }
            holders.extend(lease.spec.holder.chars().take(usize::from(tick % 4 == 3)));
        }
        holders
    }

    #[test]
    fn a_challenger_leads_at_once_and_makes_way_if_it_does_not_pass() {
        assert_eq!(holders(28, 2), "onnnnnnnnnnnnnnnnnnnnnnnnnnn");
        assert_eq!(holders(28, 99), "onnnnnnnnnnnnnnnnnnooooonnnn");
    }
}
