//! What the results of one check add up to, and when it is due again.

use std::time::Duration;

use orch_api::{Check, Time};

use super::event::Event;

/// Until a check first passes, its pauses double from this up to its interval, so that a quick start is seen quickly.
const FIRST_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct CheckMonitor {
    started_at: Time,
    /// The last result that the runner knows.
    known: Option<bool>,
    has_probed: bool,
    /// Of the early probes, whose failures say nothing yet.
    pause: Duration,
    failures: u32,
}

pub struct Probed {
    /// For the runner.
    pub events: Vec<Event>,
    /// From the beginning of this probe to that of the next.
    pub pause: Duration,
}

#[derive(Debug, PartialEq)]
struct Outcome {
    is_news: bool,
    restarts: bool,
    pause: Duration,
}

impl CheckMonitor {
    pub(super) fn new(passed_last: bool, started_at: Time) -> Self {
        Self {
            started_at,
            known: passed_last.then_some(true),
            has_probed: false,
            pause: FIRST_PAUSE,
            failures: 0,
        }
    }

    /// The wall clock may be set while the grace lasts, so count `now` on from when the operation began.
    pub fn probed(&mut self, check: &Check, result: Result<(), String>, now: Time) -> Probed {
        let outcome = self.count(check, result.is_ok(), now);
        let is_first = !std::mem::replace(&mut self.has_probed, true);
        let mut events = Vec::new();
        if (is_first && result.is_ok()) || outcome.is_news {
            events.push(Event::Checked {
                check: check.name.clone(),
                outcome: result.clone(),
            });
        }
        if let (true, Err(cause)) = (outcome.restarts, result) {
            events.push(Event::CheckExhausted {
                check: check.name.clone(),
                cause,
            });
        }
        Probed {
            events,
            pause: outcome.pause,
        }
    }

    fn count(&mut self, check: &Check, passed: bool, now: Time) -> Outcome {
        if !passed && self.known.is_none() && self.pause < check.interval.0 {
            let pause = self.pause;
            self.pause *= 2;
            return Outcome {
                is_news: false,
                restarts: false,
                pause,
            };
        }
        let policy = check
            .restart
            .as_ref()
            .filter(|policy| !passed && now >= self.started_at + policy.grace.0);
        self.failures = if policy.is_some() {
            self.failures.saturating_add(1)
        } else {
            0
        };
        Outcome {
            is_news: self.known.replace(passed) != Some(passed),
            restarts: policy.is_some_and(|policy| self.failures >= policy.failures),
            pause: check.interval.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each result, one a second from the task's start: `+` or `-` if it is news, `!` for a restart, else `.`.
    fn outcomes(check: &Check, passed_last: bool, results: &str) -> String {
        let mut monitor = CheckMonitor::new(passed_last, Time::default());
        let outcomes = results.chars().zip(0..).map(|(result, second)| {
            match monitor.count(check, result == '+', Time::default() + Duration::from_secs(second)) {
                Outcome { restarts: true, .. } => '!',
                Outcome { is_news: true, .. } => result,
                _ => '.',
            }
        });
        outcomes.collect()
    }

    #[test]
    fn three_failures_in_a_row_after_the_grace_restart_the_task() {
        let check = serde_json::json!({"interval": "200ms", "restart": {"failures": 3, "grace": "4s"}});
        let check = serde_json::from_value(check).unwrap();
        #[rustfmt::skip]
        let cases = [
            ("a quick start",            false, "--++",       "..+."),
            ("it never comes up",        false, "-------",    "..-...!"),
            ("a pass begins the count",  false, "++++--+---", "+...-.+-.!"),
            ("the agent was restarted",  true,  "+-",         ".-"),
        ];
        for (case, passed_last, results, expected) in cases {
            assert_eq!(outcomes(&check, passed_last, results), expected, "{case}");
        }
        assert_eq!(
            outcomes(&Check::default(), true, &"-".repeat(99)).trim_end_matches('.'),
            "-"
        );
    }
}
