//! The restart policy.

use std::time::Duration;

use orch_api::{JobType, OnExhausted, RestartPolicy, Time};
use serde::{Deserialize, Serialize};

/// Keeps a task with `delay: 0s` from spinning.
const SHORTEST_DELAY: Duration = Duration::from_millis(100);
/// The first wait for the cluster to hear of a service's exhaustion. It doubles up to the longest.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_PATIENCE: Duration = Duration::from_secs(30);

/// The restarts that count against `attempts`. An interval begins with the first failure after the last one is over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Window {
    pub began: Time,
    pub restarts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Done,
    Restart(Time),
    Fail,
    /// Fail if the cluster proves to be there, and so can reschedule. If it has not by this time, restart.
    FailOrRestart(Time),
}

/// What follows a task's end at `now`, and the window to keep.
pub(super) fn after_exit(
    policy: &RestartPolicy,
    job_type: JobType,
    succeeded: bool,
    window: Window,
    now: Time,
) -> (Verdict, Window) {
    if succeeded && job_type == JobType::Batch {
        return (Verdict::Done, window);
    }
    let is_open = window.restarts > 0 && (window.began..window.began + policy.interval.0).contains(&now);
    let Window { began, restarts } = if is_open { window } else { Window { began: now, restarts: 0 } };
    let counted = Window { began, restarts: restarts.saturating_add(1) };
    let delay = policy.delay.0.max(SHORTEST_DELAY);
    match (restarts.checked_sub(policy.attempts), policy.on_exhausted, job_type) {
        (None, ..) => (Verdict::Restart(now + delay), counted),
        (Some(_), OnExhausted::Wait, _) => {
            let due = (began + policy.interval.0).max(now + delay);
            (Verdict::Restart(due), Window { began: due, restarts: 1 })
        }
        (Some(_), OnExhausted::Reschedule, JobType::Batch) => (Verdict::Fail, counted),
        (Some(excess), OnExhausted::Reschedule, JobType::Service) => {
            let patience = FIRST_PATIENCE.saturating_mul(2_u32.saturating_pow(excess)).min(LONGEST_PATIENCE);
            (Verdict::FailOrRestart(now + patience.max(delay)), counted)
        }
    }
}
