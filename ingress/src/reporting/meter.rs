//! Counts the requests of a route, and of a group that has canaries.

use std::time::Duration;

use orch_api::ObjectKey;
use orch_api::wire::ingress::Tally;
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::time::Instant;

const MINUTE: u64 = 60;

pub(crate) struct Meter {
    pub(crate) job: ObjectKey,
    pub(crate) route: String,
    /// Until the answer began, in seconds.
    pub(crate) waits: Histogram,
    since: Instant,
    counts: Mutex<Counts>,
}

struct Counts {
    /// 1xx to 5xx.
    by_class: [u64; 5],
    /// A ring, each tally with its second.
    recent: [(u64, Tally); MINUTE as usize],
}

impl Counts {
    fn of_second(&mut self, age: Duration) -> &mut Tally {
        let second = age.as_secs();
        let slot = &mut self.recent[(second % MINUTE) as usize];
        if slot.0 < second {
            *slot = (second, Tally::default());
        }
        &mut slot.1
    }
}

impl Default for Meter {
    fn default() -> Self {
        Self::new(ObjectKey::default(), String::new())
    }
}

impl Meter {
    pub(crate) fn new(job: ObjectKey, route: String) -> Self {
        Self {
            job,
            route,
            waits: Histogram::new(exponential_buckets(0.001, 4.0, 9)),
            since: Instant::now(),
            counts: Mutex::new(Counts {
                by_class: [0; _],
                recent: [(0, Tally::default()); _],
            }),
        }
    }

    pub(crate) fn count(&self, status: u16, is_error: bool, wait: Duration, now: Instant) {
        self.waits.observe(wait.as_secs_f64());
        let mut counts = self.counts.lock();
        counts.by_class[usize::from(status / 100).clamp(1, 5) - 1] += 1;
        let tally = counts.of_second(now - self.since);
        tally.requests += 1;
        tally.errors += u64::from(is_error);
    }

    /// Of a request that was counted as sound when its answer began.
    pub(crate) fn count_late_error(&self) {
        self.counts.lock().of_second(self.since.elapsed()).errors += 1;
    }

    pub(crate) fn by_class(&self) -> [u64; 5] {
        self.counts.lock().by_class
    }

    pub(crate) fn last_minute(&self) -> Tally {
        let now = self.since.elapsed().as_secs();
        let mut sum = Tally::default();
        for (_, tally) in self.counts.lock().recent.iter().filter(|it| now < it.0 + MINUTE) {
            sum += *tally;
        }
        sum
    }
}

/// The requests of a group that has canaries.
#[derive(Default)]
pub(crate) struct TrialMeter(Mutex<TrialCounts>);

#[derive(Clone, Copy, Default)]
pub(crate) struct TrialCounts {
    pub(crate) canaries: Tally,
    pub(crate) others: Tally,
    pub(crate) sent: u64,
    has_begun: bool,
}

impl TrialMeter {
    pub(crate) fn note_sent(&self, is_canary: bool) {
        let mut counts = self.0.lock();
        counts.sent += 1;
        counts.has_begun |= is_canary;
    }

    pub(crate) fn add(&self, is_canary: bool, news: Tally) {
        let mut counts = self.0.lock();
        if is_canary {
            counts.canaries += news;
        } else if counts.has_begun {
            // Over the same time, so that an outage of something that both need is held against neither.
            counts.others += news;
        }
    }

    pub(crate) fn counts(&self) -> TrialCounts {
        *self.0.lock()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_request_counts_as_recent_for_a_minute() {
        let meter = Meter::default();
        for (pause, status, requests, errors) in [(0, 500, 1, 1), (59, 200, 2, 1), (1, 200, 2, 0), (600, 999, 1, 1)] {
            tokio::time::advance(Duration::from_secs(pause)).await;
            meter.count(status, status >= 500, Duration::ZERO, Instant::now());
            assert_eq!(meter.last_minute(), Tally { requests, errors }, "after {pause}s");
        }
        assert_eq!(meter.by_class(), [0, 2, 0, 0, 2]);
    }
}
