//! When what has failed is tried again.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::Reason;
use orch_client::ClientError;

use crate::queue::Subject;

const FIRST_RETRY: Duration = Duration::from_millis(20);

pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(2);

struct Retry {
    failures: u32,
    not_before: Duration,
    /// None if the write merely lost a race.
    error: Option<ClientError>,
}

/// The subjects whose last reconcile failed.
#[derive(Default)]
pub(super) struct Retries(BTreeMap<Subject, Retry>);

impl Retries {
    pub(super) fn not_before(&self, subject: &Subject) -> Option<Duration> {
        self.0.get(subject).map(|retry| retry.not_before)
    }

    pub(super) fn error(&self) -> Option<&ClientError> {
        self.0.values().find_map(|retry| retry.error.as_ref())
    }

    pub(super) fn forget(&mut self, subject: &Subject) {
        self.0.remove(subject);
    }

    pub(super) fn postpone(&mut self, subject: Subject, not_before: Duration, error: Option<ClientError>) {
        self.0.insert(
            subject,
            Retry {
                failures: 0,
                not_before,
                error,
            },
        );
    }

    /// Counts a write that failed. Returns when to try again.
    pub(super) fn failed(
        &mut self,
        subject: &Subject,
        error: ClientError,
        now: Duration,
        random: &mut fastrand::Rng,
    ) -> Duration {
        let failures = self.0.get(subject).map_or(0, |retry| retry.failures);
        let error = if is_lost_race(&error) { None } else { Some(error) };
        // The next reconcile sees what won a race, so the first few need no pause.
        let pauses = if error.is_some() {
            failures + 1
        } else {
            failures.saturating_sub(2)
        };
        let not_before = now + retry_delay(pauses, random);
        self.0.insert(
            subject.clone(),
            Retry {
                failures: (failures + 1).min(32),
                not_before,
                error,
            },
        );
        not_before
    }
}

/// Nothing after no failure, then doubling up to a limit, with jitter.
pub(super) fn retry_delay(failures: u32, random: &mut fastrand::Rng) -> Duration {
    let delay = FIRST_RETRY
        .saturating_mul(2_u32.saturating_pow(failures) - 1)
        .min(LONGEST_RETRY);
    delay.mul_f64(0.5 + random.f64() / 2.0)
}

pub(super) fn is_lost_race(error: &ClientError) -> bool {
    matches!(
        error.reason(),
        Some(Reason::Conflict | Reason::AlreadyExists | Reason::NotFound | Reason::Deposed)
    )
}
