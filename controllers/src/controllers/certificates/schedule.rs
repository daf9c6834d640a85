//! When to renew a certificate, and when to try again. These go by the wall clock, as certificates do.

use std::time::Duration;

use orch_api::{IssuedCertificate, Time};

use crate::controller::Decision;
use crate::errand::acme::{Advice, Failure, Leaf};

const MINUTE: Duration = Duration::from_secs(60);
pub(super) const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);
const SHORT_LIFE: Duration = DAY.saturating_mul(10);
/// The longest of Let's Encrypt's limits lasts a week.
const LONGEST_RETRY_AFTER: Duration = DAY.saturating_mul(7);
/// So that a step of the clock is noticed.
const LONGEST_SLEEP: Duration = MINUTE.saturating_mul(10);

pub(super) fn wake_at(time: Time, now: Time, decision: &mut Decision) {
    decision.requeue_within(time.since(now).min(LONGEST_SLEEP));
}

/// A host may have no certificate meanwhile, so a clock that was behind for a moment must not cost it long.
pub(super) fn wake_to_retry(time: Time, now: Time, decision: &mut Decision) {
    decision.requeue_within(time.since(now).min(MINUTE));
}

/// After this many failures in a row. Growing fourfold keeps below Let's Encrypt's five failed checks in an hour.
pub(super) fn back_off(failures: u32) -> Duration {
    match failures.checked_sub(1) {
        Some(earlier) => MINUTE.saturating_mul(4_u32.saturating_pow(earlier)).min(DAY),
        None => Duration::ZERO,
    }
}

/// `own`, unless the authority has asked for longer.
pub(super) fn at_least(own: Duration, retry_after: Option<Duration>) -> Duration {
    own.max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER))
}

/// Between two looks at an order of this age.
pub(super) fn poll_interval(age: Duration) -> Duration {
    (age / 4).clamp(Duration::from_millis(250), MINUTE)
}

/// Renewed with a third of its life left, or half of a short one, until the authority says otherwise.
pub(super) fn plan(leaf: &Leaf, now: Time) -> IssuedCertificate {
    let life = leaf.not_after.since(leaf.not_before);
    IssuedCertificate {
        directory: leaf.directory.clone(),
        id: leaf.id.clone(),
        not_before: leaf.not_before,
        not_after: leaf.not_after,
        renew_at: leaf.not_after - life / if life < SHORT_LIFE { 2 } else { 3 },
        ask_at: (!leaf.id.is_empty() && !leaf.directory.is_empty()).then_some(now),
    }
}

pub(super) fn follow(issued: &mut IssuedCertificate, advice: Result<Option<Advice>, Failure>, now: Time) {
    let ask_after = match advice {
        Ok(None) => None,
        Ok(Some(Advice { window, ask_after })) => {
            // By its id, so that the same advice gives the same time.
            let seed = issued
                .id
                .bytes()
                .fold(0, |sum: u64, byte| sum.rotate_left(7) ^ u64::from(byte));
            let chosen = window.start
                + window
                    .end
                    .since(window.start)
                    .mul_f64(fastrand::Rng::with_seed(seed).f64());
            // Whatever the advice, there must be time to try again.
            issued.renew_at = chosen.min(issued.not_after - issued.not_after.since(issued.not_before) / 5);
            Some(ask_after.unwrap_or(DAY / 2).clamp(MINUTE, DAY))
        }
        Err(failure) => Some(at_least(HOUR, failure.retry_after).min(DAY)),
    };
    issued.ask_at = ask_after.map(|wait| now + wait);
}
