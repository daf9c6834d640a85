//! What the proxies have said of a job's canaries, and whether that is enough to judge them by.

use std::time::Duration;

use orch_api::Text;
use orch_api::wire::ingress::{Overview, Tally};

use super::comparison::{Comparison, compare, describe};

/// If one request in fifty fails, this many show it nearly always.
const ENOUGH_REQUESTS: u64 = 200;
const IDLE_FOR: Duration = Duration::from_secs(5);
const LONGEST_WATCH: Duration = Duration::from_secs(30);
/// Of a longer time between two answers, nobody was watching for the rest.
const LONGEST_GAP: Duration = Duration::from_secs(2);

/// The canaries of a group with routes, of which at least one is up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    pub(crate) group: Text,
    pub(crate) version: u64,
    pub(crate) run: u32,
    pub(crate) are_all_healthy: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Open,
    /// The last question about the traffic got no answer.
    Unheard,
    Passed,
    Failed(String),
}

/// The trials of one job. It is never stored, so a new scheduler watches them anew.
#[derive(Default)]
pub struct Trials {
    watches: Vec<Watch>,
}

struct Watch {
    trial: Trial,
    verdict: Verdict,
    requests: u64,
    /// None unless the last question was answered, with all the canaries healthy.
    answered_at: Option<Duration>,
    watched_for: Duration,
    idle_for: Duration,
}

impl Trials {
    /// Takes those of the latest plan, and forgets any other.
    pub fn follow(&mut self, trials: Vec<Trial>) {
        let mut earlier = std::mem::take(&mut self.watches);
        for trial in trials {
            let known = earlier.extract_if(.., |watch| watch.is_of(&trial)).next();
            self.watches.push(match known {
                Some(watch) => Watch { trial, ..watch },
                None => Watch::new(trial),
            });
        }
    }

    /// `answer` is about this job alone, and `now` is monotonic.
    pub fn hear(&mut self, answer: Option<&Overview>, now: Duration) {
        for watch in &mut self.watches {
            watch.hear(answer, now);
        }
    }

    pub(crate) fn verdict(&self, trial: &Trial) -> Verdict {
        let watch = self.watches.iter().find(|watch| watch.is_of(trial));
        watch.map_or(Verdict::Open, |watch| watch.verdict.clone())
    }
}

impl Watch {
    fn new(trial: Trial) -> Self {
        Self {
            trial,
            verdict: Verdict::Open,
            requests: 0,
            answered_at: None,
            watched_for: Duration::ZERO,
            idle_for: Duration::ZERO,
        }
    }

    fn is_of(&self, other: &Trial) -> bool {
        (&self.trial.group, self.trial.version, self.trial.run) == (&other.group, other.version, other.run)
    }

    fn hear(&mut self, answer: Option<&Overview>, now: Duration) {
        // A proxy that restarts forgets its counts, which acquits nobody.
        if matches!(self.verdict, Verdict::Failed(_)) {
            return;
        }
        let previous = self.answered_at.take();
        let Some(overview) = answer else {
            self.verdict = Verdict::Unheard;
            return;
        };
        let (canaries, others, requests) = self.counts(overview);
        let gap = previous.map_or(Duration::ZERO, |previous| now.saturating_sub(previous).min(LONGEST_GAP));
        let is_idle = previous.is_some() && requests == self.requests && !overview.is_partial;
        self.idle_for = if is_idle { self.idle_for + gap } else { Duration::ZERO };
        self.watched_for += gap;
        self.requests = requests;
        self.answered_at = self.trial.are_all_healthy.then_some(now);
        self.verdict = match compare(canaries, others) {
            Comparison::ClearlyWorse => Verdict::Failed(describe(canaries, others)),
            Comparison::NoWorse if canaries.requests >= ENOUGH_REQUESTS => Verdict::Passed,
            _ if self.idle_for >= IDLE_FOR || self.watched_for >= LONGEST_WATCH => Verdict::Passed,
            _ => Verdict::Open,
        };
    }

    /// Of the canaries, of the other instances, and all that was sent to either.
    fn counts(&self, overview: &Overview) -> (Tally, Tally, u64) {
        let Trial {
            group, version, run, ..
        } = &self.trial;
        let mut results = overview.trials.iter();
        let result = results.find(|one| (&*one.group, one.version, one.run) == (&**group, *version, *run));
        result
            .map(|one| (one.canaries, one.others, one.sent))
            .unwrap_or_default()
    }
}
