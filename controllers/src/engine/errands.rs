//! The errands of one controller in one term. A subject has at most one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::errand::{Errand, ErrandOutcome};
use crate::queue::Subject;

const MOST_AT_ONCE: usize = 16;

/// Says what an outcome belongs to.
#[derive(Clone, Debug)]
pub struct ErrandId {
    pub(super) term: u64,
    pub(super) subject: Subject,
}

#[derive(Default)]
pub(super) struct Errands {
    waiting: VecDeque<(Subject, Errand)>,
    /// Those that wait or run.
    unfinished: BTreeSet<Subject>,
    outcomes: BTreeMap<Subject, ErrandOutcome>,
}

impl Errands {
    /// Does nothing while the subject has one.
    pub(super) fn add(&mut self, subject: &Subject, errand: Errand) {
        if self.unfinished.insert(subject.clone()) {
            self.waiting.push_back((subject.clone(), errand));
        }
    }

    pub(super) fn start_next(&mut self) -> Option<(Subject, Errand)> {
        let running = self.unfinished.len() - self.waiting.len();
        (running < MOST_AT_ONCE).then(|| self.waiting.pop_front())?
    }

    /// Returns whether it was awaited.
    pub(super) fn finish(&mut self, subject: &Subject, outcome: ErrandOutcome) -> bool {
        let is_running = self.waiting.iter().all(|(other, _)| other != subject) && self.unfinished.remove(subject);
        if is_running {
            self.outcomes.insert(subject.clone(), outcome);
        }
        is_running
    }

    pub(super) fn take_outcome(&mut self, subject: &Subject) -> Option<ErrandOutcome> {
        self.outcomes.remove(subject)
    }
}
