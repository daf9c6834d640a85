//! How the node is doing, apart from its allocations.

use std::sync::Arc;
use std::time::Duration;

use orch_api::{Bytes, NodeProblem, ProblemReason, Time};

use super::disk::{Amount, Disks};

/// Well above the rounding of a server's date, and the time that an answer takes.
const MOST_SKEW_SECONDS: i64 = 5;
/// A task that has just been killed for it may already have ended the shortage.
const MEMORY_PATIENCE: Duration = Duration::from_secs(5);

/// When it changes, every runner must reconcile.
#[derive(Clone, Default, PartialEq)]
pub struct NodeHealth {
    pub problems: Arc<[NodeProblem]>,
    pub clock_ahead_seconds: i64,
    /// As the last heartbeat was told.
    pub controllers_are_away: bool,
    pub is_shutting_down: bool,
}

pub struct Readings {
    pub disks: Disks,
    pub cannot_store_state: bool,
    /// In bytes, if it could be read.
    pub memory: Option<Amount>,
    /// One for each driver that does not answer.
    pub driver_problems: Vec<NodeProblem>,
}

/// Says when the node is sick.
#[derive(Default)]
pub struct HealthMonitor {
    problems: Arc<[NodeProblem]>,
    short_of_memory_since: Option<Duration>,
}

impl NodeHealth {
    /// Takes a server's date, from an answer that came just now. A change within the noise is not worth a write.
    pub fn compare_clock(&mut self, date: Time, now: Time) {
        let ahead = now.since(date).as_secs().cast_signed() - date.since(now).as_secs().cast_signed();
        if ahead.abs() < MOST_SKEW_SECONDS / 2 {
            self.clock_ahead_seconds = 0;
        } else if (ahead - self.clock_ahead_seconds).abs() > MOST_SKEW_SECONDS {
            self.clock_ahead_seconds = ahead;
        }
    }
}

impl HealthMonitor {
    /// Returns the node's problems. `now` is monotonic.
    pub fn assess(&mut self, readings: Readings, now: Duration) -> Arc<[NodeProblem]> {
        let earlier = self.problems.clone();
        let had = |reason, driver| {
            earlier
                .iter()
                .any(|problem| problem.is(reason) && problem.driver == driver)
        };
        let mut problems = Vec::new();

        let Disks { own, drivers } = &readings.disks;
        if let Some(message) = own.pressure("its disk", had(ProblemReason::DiskPressure, "")) {
            problems.push(NodeProblem::new(ProblemReason::DiskPressure, message));
        } else if readings.cannot_store_state {
            problems.push(NodeProblem::new(
                ProblemReason::DiskPressure,
                "it cannot store its state",
            ));
        }
        for other in drivers.iter().filter(|other| other.disk.device != own.device) {
            let driver = other.driver.as_str();
            let name = format!("{}'s disk", other.title);
            if let Some(message) = other.disk.pressure(&name, had(ProblemReason::DiskPressure, driver)) {
                problems.push(NodeProblem::new(ProblemReason::DiskPressure, message).of_driver(driver));
            }
        }
        match readings
            .memory
            .and_then(|memory| memory_pressure(memory, had(ProblemReason::MemoryPressure, "")))
        {
            Some(message) => {
                if now >= *self.short_of_memory_since.get_or_insert(now) + MEMORY_PATIENCE {
                    problems.push(NodeProblem::new(ProblemReason::MemoryPressure, message));
                }
            }
            None => self.short_of_memory_since = None,
        }
        problems.extend(readings.driver_problems);

        for problem in problems.iter().filter(|problem| !earlier.contains(problem)) {
            tracing::warn!("this node is sick: {}", problem.message);
        }
        if problems.is_empty() && !earlier.is_empty() {
            tracing::info!("this node is well again");
        }
        self.problems = problems.into();
        self.problems.clone()
    }
}

/// The message names the limit, and not the amount, which would be news each time.
fn memory_pressure(memory: Amount, had_it: bool) -> Option<String> {
    let limit = Bytes((memory.total / 20).min(256 << 20));
    let is_short = memory.free < if had_it { limit.0 + limit.0 / 4 } else { limit.0 };
    is_short.then(|| format!("it has less than {} of memory available", limit.approximate()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_pressure_ends_later_than_it_begins() {
        for (total, available, had_it, has_it) in [
            (1000, 49, false, true),
            (1000, 50, false, false),
            (1000, 62, true, true),
            (1000, 63, true, false),
            (64_000, 255, false, true),
            (64_000, 256, false, false),
        ] {
            let memory = Amount {
                total: total << 20,
                free: available << 20,
            };
            assert_eq!(
                memory_pressure(memory, had_it).is_some(),
                has_it,
                "{available} of {total}"
            );
        }
    }

    #[test]
    fn a_clock_is_reported_once_it_is_clearly_off_and_not_for_each_tremor() {
        let mut health = NodeHealth::default();
        let at = |second| Time::default() + Duration::from_secs(second);
        for (now, reported) in [
            (1001, 0),
            (1005, 0),
            (1006, 6),
            (1007, 6),
            (1003, 6),
            (1000, 0),
            (900, -100),
        ] {
            health.compare_clock(at(1000), at(now));
            assert_eq!(health.clock_ahead_seconds, reported, "{now}");
        }
    }
}
