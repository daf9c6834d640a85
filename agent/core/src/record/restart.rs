//! The restart policy.

use std::time::Duration;

use orch_api::{JobType, OnExhausted, RestartPolicy, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Keeps a task with `delay: 0s` from spinning.
const SHORTEST_DELAY: Duration = Duration::from_millis(100);
/// The first wait for the cluster to hear of a service's exhaustion. It doubles up to the longest.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_PATIENCE: Duration = Duration::from_secs(30);

/// The restarts that count against `attempts`. An interval begins with the first failure after the last one is over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    pub began: Time,
    pub restarts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    Restart(Time),
    Fail,
    /// Fail if the cluster proves to be there, and so can reschedule. If it has not by this time, restart.
    FailOrRestart(Time),
}

/// What follows a task's failure at `now`, and the window to keep. Any exit of a task that should run on is one.
pub(crate) fn after_failure(policy: &RestartPolicy, job_type: JobType, window: Window, now: Time) -> (Verdict, Window) {
    let is_open = window.restarts > 0 && (window.began..window.began + policy.interval.0).contains(&now);
    let Window { began, restarts } = if is_open {
        window
    } else {
        Window {
            began: now,
            restarts: 0,
        }
    };
    let counted = Window {
        began,
        restarts: restarts.saturating_add(1),
    };
    let delay = policy.delay.0.max(SHORTEST_DELAY);
    match (restarts.checked_sub(policy.attempts), policy.on_exhausted, job_type) {
        (None, ..) => (Verdict::Restart(now + delay), counted),
        (Some(_), OnExhausted::Wait, _) => {
            let due = (began + policy.interval.0).max(now + delay);
            (
                Verdict::Restart(due),
                Window {
                    began: due,
                    restarts: 1,
                },
            )
        }
        (Some(_), OnExhausted::Reschedule, JobType::Batch | JobType::Sysbatch) => (Verdict::Fail, counted),
        (Some(excess), OnExhausted::Reschedule, JobType::Service | JobType::System) => {
            let patience = FIRST_PATIENCE
                .saturating_mul(2_u32.saturating_pow(excess))
                .min(LONGEST_PATIENCE);
            (Verdict::FailOrRestart(now + patience.max(delay)), counted)
        }
    }
}

#[cfg(test)]
mod tests {
    use orch_api::JobType::{Batch, Service};
    use orch_api::OnExhausted::{Reschedule, Wait};
    use orch_api::Span;

    use super::Verdict::{Fail, FailOrRestart, Restart};
    use super::*;

    fn at(seconds: u64) -> Time {
        Time::default() + Duration::from_secs(seconds)
    }

    #[test]
    fn two_restarts_are_allowed_in_an_interval_that_began_at_100_and_lasts_60() {
        #[rustfmt::skip]
        let cases = [
            ("a batch task fails",         Batch,   Reschedule, 0, 110, Restart(at(111)),       (110, 1)),
            ("a service exits",            Service, Reschedule, 0, 110, Restart(at(111)),       (110, 1)),
            ("the last attempt",           Service, Reschedule, 1, 110, Restart(at(111)),       (100, 2)),
            ("a batch task has none left", Batch,   Reschedule, 2, 110, Fail,                   (100, 3)),
            ("a service has none left",    Service, Reschedule, 2, 159, FailOrRestart(at(161)), (100, 3)),
            ("and nobody heard",           Service, Reschedule, 3, 110, FailOrRestart(at(114)), (100, 4)),
            ("for a long time",            Service, Reschedule, 99, 110, FailOrRestart(at(140)), (100, 100)),
            ("the interval is just over",  Service, Reschedule, 2, 160, Restart(at(161)),       (160, 1)),
            ("the clock was set back",     Service, Reschedule, 2, 50,  Restart(at(51)),        (50, 1)),
            ("waiting out the interval",   Batch,   Wait,       2, 110, Restart(at(160)),       (160, 1)),
        ];
        for (case, job_type, on_exhausted, restarts, now, verdict, after) in cases {
            let policy = RestartPolicy {
                attempts: 2,
                interval: Span::seconds(60),
                delay: Span::seconds(1),
                on_exhausted,
            };
            let outcome = after_failure(
                &policy,
                job_type,
                Window {
                    began: at(100),
                    restarts,
                },
                at(now),
            );
            assert_eq!(
                outcome,
                (
                    verdict,
                    Window {
                        began: at(after.0),
                        restarts: after.1
                    }
                ),
                "{case}"
            );
        }
    }

    #[test]
    fn no_policy_restarts_at_once() {
        for (attempts, on_exhausted) in [(0, Wait), (1, Wait), (10_000, Wait), (0, Reschedule), (1, Reschedule)] {
            let policy = RestartPolicy {
                attempts,
                interval: Span::seconds(1),
                delay: Span::default(),
                on_exhausted,
            };
            let mut window = Window::default();
            let mut now = at(100);
            for _ in 0..100 {
                let verdict;
                (verdict, window) = after_failure(&policy, Service, window, now);
                let (Restart(due) | FailOrRestart(due)) = verdict else {
                    panic!("{policy:?} gave {verdict:?}")
                };
                assert!(due.since(now) >= SHORTEST_DELAY, "{policy:?}");
                now = due;
            }
        }
    }
}
