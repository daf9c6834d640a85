//! Tells a crash loop from a crash.

use std::time::Duration;

use orch_api::{Crashes, Span, Time};

use super::task::TaskRecord;

/// A task that ran for longer did not fail "in a row" with anything.
const LONGEST_UPTIME: Duration = Duration::from_secs(120);
const MARGIN: Duration = Duration::from_secs(3);

impl TaskRecord {
    /// `uptime` is zero for a start that failed.
    pub(crate) fn count_crash(&mut self, cause: &str, uptime: Duration) {
        let count = self.crashes.take().map_or(1, |earlier| earlier.count.saturating_add(1));
        let crashes = Crashes {
            task: self.status.name.clone(),
            count,
            cause: cause.into(),
            uptime: Span(uptime),
        };
        self.crashes = (uptime <= LONGEST_UPTIME).then(|| crashes.into());
    }

    /// When it will have clearly outlasted its last run. So a loop shows however slow it is, and a mend soon.
    pub(super) fn recovers_at(&self, now: Time) -> Option<Time> {
        if !self.is_up() {
            return None;
        }
        let crashes = self.crashes.as_ref()?;
        let started_at = self.status.started_at?;
        Some(started_at.min(now) + crashes.uptime.0.min(LONGEST_UPTIME) * 2 + MARGIN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Record;

    #[test]
    fn a_loop_takes_two_crashes_and_lasts_until_a_run_is_clearly_longer() {
        let at = |seconds| Time::default() + Duration::from_secs(seconds);
        for (case, uptimes, up_for, is_loop) in [
            ("one crash", &[4][..], 0, false),
            ("briefly up again", &[4, 4], 10, true),
            ("it has stayed up", &[4, 4], 11, false),
            ("a slow loop", &[100, 100], 150, true),
            ("each had run for long", &[121, 121], 0, false),
            ("it fails at once", &[0, 0, 0], 2, true),
        ] {
            let mut record = Record {
                tasks: vec![TaskRecord::new("main", None)],
                ..Record::default()
            };
            for uptime in uptimes {
                record.tasks[0].count_crash("exited", Duration::from_secs(*uptime));
            }
            record.started(0, 1, at(1000));
            record.forget_old_crashes(at(1000 + up_for));
            assert_eq!(record.crash_loop().is_some(), is_loop, "{case}");
        }
    }
}
