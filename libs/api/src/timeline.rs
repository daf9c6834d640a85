//! The age of a stored time, however the clock has been set since.

use std::time::Duration;

use crate::{Bug, Time};

/// A smaller change is the work of NTP, or of a late reading.
const SMALLEST_STEP: Duration = Duration::from_secs(2);
const ERAS_KEPT: usize = 6;

/// A stretch in which the wall clock ran evenly.
#[derive(Clone, Copy, Debug, Default)]
struct Era {
    /// What that clock showed at the monotonic zero.
    origin: Time,
    /// It showed nothing earlier. None for the oldest that is known.
    began: Option<Time>,
}

/// The readings of a wall clock beside a monotonic one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeline {
    /// The latest first.
    eras: [Option<Era>; ERAS_KEPT],
    monotonic: Duration,
}

impl Timeline {
    /// Of a clock that has never been set.
    pub fn at(now: Time) -> Self {
        let mut timeline = Self::default();
        timeline.observe(now, Duration::ZERO);
        timeline
    }

    pub fn observe(&mut self, wall: Time, monotonic: Duration) {
        let origin = wall - monotonic;
        match &mut self.eras[0] {
            Some(era) if origin.since(era.origin).max(era.origin.since(origin)) < SMALLEST_STEP => era.origin = origin,
            Some(era) if Bug::DeadlinesFollowClock.is_planted() => era.origin = origin,
            earlier => {
                let began = earlier.map(|_| wall - SMALLEST_STEP);
                self.eras.rotate_right(1);
                self.eras[0] = Some(Era { origin, began });
                if let Some(oldest) = &mut self.eras[ERAS_KEPT - 1] {
                    oldest.began = None;
                }
            }
        }
        self.monotonic = monotonic;
    }

    pub fn now(&self) -> Time {
        self.eras[0].unwrap_or_default().origin + self.monotonic
    }

    /// The time that has passed since `stamp`, going by the latest era that can have shown it. None if it lies ahead.
    pub fn age(&self, stamp: Time) -> Option<Duration> {
        let by_its_clock = self.eras.iter().flatten().find_map(|era| {
            let now = era.origin + self.monotonic;
            (era.began <= Some(stamp) && stamp <= now + SMALLEST_STEP).then(|| now.since(stamp))
        });
        // It is from another host, whose clock was right all along.
        by_its_clock.or_else(|| (stamp <= self.now()).then(|| self.now().since(stamp)))
    }

    /// What is left of a wait that began at `stamp`. All of it, if that lies ahead.
    pub fn left(&self, stamp: Time, wait: Duration) -> Duration {
        wait.saturating_sub(self.age(stamp).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_is_the_time_that_has_passed() {
        let at = |second| Time::default() + Duration::from_secs(second);
        let seconds = Duration::from_secs;
        // Each reading is of the wall clock and the monotonic one. The clock first shows 10,000.
        #[rustfmt::skip]
        let cases = [
            ("no step",                      &[(10_060, 60)][..],                         9_990,  Some(70)),
            ("ahead of a steady clock",      &[(10_060, 60)],                             10_100, None),
            ("set forward",                  &[(13_610, 10), (13_660, 60)],               9_990,  Some(70)),
            ("made after that",              &[(13_610, 10), (13_660, 60)],               13_620, Some(40)),
            ("by a host that was right",     &[(13_610, 10), (13_660, 60)],               13_500, Some(160)),
            ("set back",                     &[(6_410, 10), (6_460, 60)],                 9_990,  Some(70)),
            ("made after that",              &[(6_410, 10), (6_460, 60)],                 6_420,  Some(40)),
            ("made while it was wrong",      &[(13_610, 10), (10_020, 20), (10_060, 60)], 13_615, Some(45)),
            ("made before it was wrong",     &[(13_610, 10), (10_020, 20), (10_060, 60)], 9_990,  Some(70)),
        ];
        for (case, readings, stamp, age) in cases {
            let mut timeline = Timeline::at(at(10_000));
            for (wall, monotonic) in readings {
                timeline.observe(at(*wall), seconds(*monotonic));
            }
            assert_eq!(timeline.age(at(stamp)), age.map(seconds), "{case}");
        }
    }
}
