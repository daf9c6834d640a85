//! The life of one token, lease or certificate.

use std::time::Duration;

use orch_api::Bug;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Term {
    began: Duration,
    /// As first granted. Each renewal asks for the same.
    pub ttl: Duration,
    pub ends: Duration,
    /// None once it cannot be extended.
    pub renews_at: Option<Duration>,
    /// Vault does not know it. A renewal can still prove that wrong, as after a mistake in Vault's address.
    pub is_gone: bool,
    /// Its end is near, and Vault has just refused to renew it. That allows one try at a successor, so that when a
    /// database comes back, it is the renewal that notices.
    #[serde(skip)]
    pub is_given_up: bool,
    /// From 0 to 1. It keeps apart the tasks that started together.
    chance: f64,
}

impl Term {
    pub(super) fn new(now: Duration, ttl: Duration, is_renewable: bool, chance: f64) -> Self {
        // Whatever Vault says, nothing is asked for in a tight loop.
        let ttl = ttl.max(Duration::from_secs(1));
        Self {
            began: now,
            ttl,
            ends: now + ttl,
            renews_at: is_renewable.then(|| renewal(now, ttl, chance)),
            is_gone: false,
            is_given_up: false,
            chance,
        }
    }

    /// Less than was asked for means that it has met its maximum age.
    pub(super) fn renewed(&mut self, asked_at: Duration, granted: Duration, chance: f64) {
        self.ends = asked_at + granted;
        self.renews_at = (granted >= self.ttl).then(|| renewal(asked_at, self.ttl, chance));
        self.is_gone = false;
        self.is_given_up = false;
    }

    pub(super) fn is_over(&self, now: Duration) -> bool {
        self.is_gone || now >= self.ends
    }

    /// When to ask for a successor. While Vault is merely away, a renewal comes first and may make that needless.
    pub(super) fn replaced_at(&self) -> Option<Duration> {
        match self.renews_at {
            _ if self.is_gone || self.is_given_up => Some(Duration::ZERO),
            None => Some(self.began + self.ends.saturating_sub(self.began) / 2),
            Some(_) => None,
        }
    }

    /// From then on a task must take the successor, whether or not it is its turn.
    pub(super) fn lapses_at(&self) -> Duration {
        if self.is_gone {
            return Duration::ZERO;
        }
        self.ends.saturating_sub(self.ttl.mul_f64(0.05 + 0.15 * self.chance))
    }
}

/// Early, so that it outlasts an outage of two thirds of its life, and its maximum age is known as long ahead.
fn renewal(now: Duration, ttl: Duration, chance: f64) -> Duration {
    let share = if Bug::LeasesAreRenewedLate.is_planted() {
        0.95
    } else {
        0.2 + 0.13 * chance
    };
    now + ttl.mul_f64(share)
}
