//! Tells a crash loop from a crash. No I/O.

use std::time::Duration;

use orch_api::{Crashes, Span, Time};

use super::Record;
use super::task::TaskRecord;

/// A task that ran for longer did not fail "in a row" with anything.
const LONGEST_UPTIME: Duration = Duration::from_secs(120);
const MARGIN: Duration = Duration::from_secs(3);

impl TaskRecord {
    /// `uptime` is zero for a start that failed.
    pub(super) fn count_crash(&mut self, cause: &str, uptime: Duration) {
        let count = self.crashes.take().map_or(1, |earlier| earlier.count.saturating_add(1));
        let (task, cause) = (self.status.name.clone(), cause.into());
        let crashes = Crashes { task, count, cause, uptime: Span(uptime) };
        self.crashes = (uptime <= LONGEST_UPTIME).then(|| crashes.into());
    }

    /// When it will have clearly outlasted its last run. So a loop shows however slow it is, and a mend soon.
    fn recovers_at(&self, now: Time) -> Option<Time> {
        let (crashes, started_at) = self.crashes.as_ref().zip(self.status.started_at).filter(|_| self.is_up())?;
        Some(started_at.min(now) + crashes.uptime.0.min(LONGEST_UPTIME) * 2 + MARGIN)
    }
}

impl Record {
    /// Those of the task that has the most.
    pub(super) fn crashes(&self) -> Option<&Crashes> {
        self.tasks.iter().filter_map(|task| task.crashes.as_deref()).max_by_key(|crashes| crashes.count)
    }

    pub(super) fn crash_loop(&self) -> Option<&Crashes> {
        self.crashes().filter(|crashes| crashes.is_loop())
    }

    /// Forgets the crashes of the tasks that have recovered. Returns whether there were any, and when the next will have.
    pub(super) fn forgive_crashes(&mut self, now: Time) -> (bool, Option<Time>) {
        let mut has_changed = false;
        for task in &mut self.tasks {
            if task.succeeded || task.recovers_at(now).is_some_and(|at| at <= now) {
                has_changed |= task.crashes.take().is_some();
            }
        }
        (has_changed, self.tasks.iter().filter_map(|task| task.recovers_at(now)).min())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            let mut record = Record { tasks: vec![TaskRecord::new("main", None)], ..Record::default() };
            uptimes.iter().for_each(|uptime| record.tasks[0].count_crash("exited", Duration::from_secs(*uptime)));
            record.started(0, 1, at(1000));
            record.forgive_crashes(at(1000 + up_for));
            assert_eq!(record.crash_loop().is_some(), is_loop, "{case}");
        }
    }
}
