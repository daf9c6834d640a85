//! How long an errand that has failed waits.

use std::time::Duration;

use super::errand::Failure;

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(20);
const SHORTEST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub(super) struct Setback {
    pub failure: Failure,
    pub failures: u32,
    pub retries_at: Duration,
}

impl Setback {
    /// `ends` is when the thing runs out that the errand is to extend or replace.
    pub(super) fn after(
        earlier: Option<&Self>,
        failure: Failure,
        ends: Option<Duration>,
        now: Duration,
        chance: f64,
    ) -> Self {
        let failures = earlier.map_or(0, |earlier| earlier.failures);
        let mut delay = FIRST_DELAY
            .saturating_mul(2_u32.saturating_pow(failures))
            .min(LONGEST_DELAY);
        // There are always a few more tries before the end.
        if let Some(left) = ends.and_then(|ends| ends.checked_sub(now)) {
            delay = delay.min((left / 4).max(SHORTEST_DELAY));
        }
        // All were told the same time, so they are spread over as long again.
        let asked = failure.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
        Self {
            retries_at: now + asked.mul_f64(1.0 + chance) + delay.mul_f64(0.5 + chance / 2.0),
            failures: failures.saturating_add(1),
            failure,
        }
    }
}
