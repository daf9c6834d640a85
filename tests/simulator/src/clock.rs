//! Virtual time. Everything is timed from the beginning of its history, and a wall clock is an offset from that.

use std::time::Duration;

use orch_api::Time;

/// The first of January, 2030.
const BEGINNING: Duration = Duration::from_secs(1_893_456_000);
pub(crate) const TICK: Duration = Duration::from_millis(50);
pub(crate) const NEVER: Duration = Duration::MAX;

pub(crate) const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const fn milliseconds(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

#[derive(Clone, Copy, Default)]
pub(crate) struct WallClock {
    pub(crate) seconds_ahead: i64,
}

impl WallClock {
    pub(crate) fn at(self, now: Duration) -> Time {
        Time::default() + seconds(BEGINNING.as_secs().saturating_add_signed(self.seconds_ahead)) + now
    }

    pub(crate) fn timestamp(self, now: Duration) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH + self.at(now).since(Time::default())
    }
}
