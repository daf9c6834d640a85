//! What a controller has yet to look at. A subject is in it at most once, so it cannot outgrow the cluster.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::{Kind, ObjectKey};

/// What one reconcile is about. The object need not exist.
pub(crate) type Subject = (Kind, ObjectKey);

#[derive(Default)]
pub(crate) struct Queue {
    due_at: BTreeMap<Subject, Duration>,
    in_order: BTreeSet<(Duration, Subject)>,
    /// Those whose time has come, by priority. They have left `in_order`.
    due: BTreeSet<Due>,
}

/// An earlier field outweighs the later ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    priority: Reverse<u8>,
    due_at: Duration,
    subject: Subject,
}

impl Queue {
    /// Of two times for one subject, the earlier counts.
    pub(crate) fn add(&mut self, subject: Subject, due_at: Duration) {
        if let Some(known) = self.due_at.get(&subject) {
            if *known <= due_at {
                return;
            }
            let was_waiting = self.in_order.remove(&(*known, subject.clone()));
            if !was_waiting {
                return;
            }
        }
        self.due_at.insert(subject.clone(), due_at);
        self.in_order.insert((due_at, subject));
    }

    pub(crate) fn next_due(&self) -> Option<Duration> {
        self.due
            .first()
            .map(|due| due.due_at)
            .or(self.in_order.first().map(|(due_at, _)| *due_at))
    }

    /// Takes the due subject with the highest priority, and of those the one that has waited longest.
    pub(crate) fn pop(&mut self, now: Duration, priority: impl Fn(&Subject) -> u8) -> Option<Subject> {
        while self.in_order.first().is_some_and(|(due_at, _)| *due_at <= now)
            && let Some((due_at, subject)) = self.in_order.pop_first()
        {
            self.due.insert(Due {
                priority: Reverse(priority(&subject)),
                due_at,
                subject,
            });
        }
        let Due { subject, .. } = self.due.pop_first()?;
        self.due_at.remove(&subject);
        Some(subject)
    }
}
