//! What a controller has yet to look at. A subject is in it at most once, so it cannot outgrow the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::{Kind, ObjectKey};

pub(crate) type Subject = (Kind, ObjectKey);

#[derive(Default)]
pub(crate) struct Queue {
    due_at: BTreeMap<Subject, Duration>,
    in_order: BTreeSet<(Duration, Subject)>,
}

impl Queue {
    /// Of two times for one subject, the earlier holds.
    pub(crate) fn add(&mut self, subject: Subject, due_at: Duration) {
        match self.due_at.get(&subject) {
            Some(earlier) if *earlier <= due_at => return,
            Some(later) => drop(self.in_order.remove(&(*later, subject.clone()))),
            None => {}
        }
        self.due_at.insert(subject.clone(), due_at);
        self.in_order.insert((due_at, subject));
    }

    pub(crate) fn next_due(&self) -> Option<Duration> {
        self.in_order.first().map(|(due_at, _)| *due_at)
    }

    /// Takes the subject that has waited longest.
    pub(crate) fn pop(&mut self, now: Duration) -> Option<Subject> {
        self.next_due().filter(|due_at| *due_at <= now)?;
        let (_, subject) = self.in_order.pop_first()?;
        self.due_at.remove(&subject);
        Some(subject)
    }
}
