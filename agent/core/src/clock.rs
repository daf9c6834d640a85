//! The machine's clocks, as the caller read them.

use std::time::Duration;

use orch_api::Time;

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub wall: Time,
    /// What the wall clock makes of the moment of the boot. It changes only when that clock is set.
    pub booted_at: Time,
    /// From any moment of this run of the agent. Nobody sets this clock.
    pub monotonic: Duration,
}

/// Whether two readings of [`Now::booted_at`] differ by more than the rounding of the uptime.
pub fn is_clock_step(one: Time, other: Time) -> bool {
    one.since(other).max(other.since(one)) >= Duration::from_secs(2)
}

pub(crate) fn time_of(timestamp: jiff::Timestamp) -> Time {
    Time::default() + Duration::from_millis(timestamp.as_millisecond().try_into().unwrap_or(0))
}

pub(crate) fn timestamp_of(time: Time) -> jiff::Timestamp {
    jiff::Timestamp::UNIX_EPOCH
        .saturating_add(time.since(Time::default()))
        .unwrap_or_default()
}
