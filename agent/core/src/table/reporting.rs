//! What the table has to tell the cluster: statuses, events, strays, and work that a restore has forgotten.

use std::sync::Arc;
use std::time::Duration;

use orch_api::{Event, EventType, Node, Phase, Stray, Time, Uid, Work};

use super::events::QueuedEvent;
use super::{AllocationTable, DueReport};
use crate::report::Report;
use crate::text::shorten;

/// For a scheduler to note forgotten work in its job.
const KEPT_FOR: Duration = Duration::from_secs(600);
/// Keeps the Node well below the largest object.
const MOST_FORGOTTEN: usize = 1000;

impl AllocationTable {
    /// Takes an allocation's true status from its runner.
    pub fn publish(&mut self, uid: Uid, status: Report) {
        let Some(entry) = self
            .entries
            .get_mut(&uid)
            .filter(|entry| entry.actual.as_deref() != Some(&status))
        else {
            return;
        };
        let has_finished = status.phase.is_finished();
        entry.actual = Some(Arc::new(status));
        if has_finished {
            self.finish(uid);
        }
        self.index(uid);
        self.effects.has_news = true;
    }

    pub(crate) fn note_work_is_done(&mut self, uid: Uid) {
        self.entries
            .entry(uid)
            .and_modify(|entry| entry.has_done_its_work = true);
    }

    /// Takes up to `limit` statuses that the cluster has wrong. Pass those that were not written to [`Self::touch`].
    pub fn take_reports(&mut self, limit: usize) -> Vec<DueReport> {
        let mut due = Vec::new();
        let version = self.cluster_version().clone();
        while self.cluster_id.is_some()
            && due.len() < limit
            && let Some(uid) = self.touched.pop_first()
        {
            let entry = self.entries.get_mut(&uid).filter(|entry| !entry.is_unreadable);
            due.extend(entry.and_then(|entry| entry.take_report(&version)));
        }
        due
    }

    pub fn touch(&mut self, uids: impl IntoIterator<Item = Uid>) {
        self.touched.extend(uids);
    }

    /// Whether the cluster shows the true phase of every allocation that it lists.
    pub fn is_reported(&self) -> bool {
        self.entries.values().all(|entry| entry.is_reported())
    }

    /// Queues an event about an allocation, unless that has had too many.
    pub fn record_event(&mut self, uid: Uid, r#type: EventType, reason: &'static str, message: &str, now: Time) {
        if let Some(entry) = self.entries.get_mut(&uid)
            && entry.budget.spend(now)
        {
            let key = entry.assignment.key.clone();
            self.events.add(QueuedEvent {
                key,
                uid,
                r#type,
                reason,
                message: shorten(message),
                at: now,
            });
            self.effects.has_events = true;
        }
    }

    /// The oldest, up to `limit`.
    pub fn take_events(&mut self, limit: usize, node: &str) -> Vec<Event> {
        self.events.take(limit, node)
    }

    pub fn strays(&self) -> Vec<Stray> {
        let unlisted = self.unlisted.iter().filter_map(|uid| self.entries.get(uid));
        unlisted
            .filter(|entry| !entry.has_finished)
            .map(|entry| entry.stray())
            .collect()
    }

    fn is_after_restore(&self) -> bool {
        self.node().is_some_and(Node::is_unaccounted_for)
    }

    /// Batch work that has succeeded here, and whose allocation a restore has dropped. The cluster must hear of it
    /// before the node lets go of it, or it would be done again. It gains more only until the node's first report
    /// after a restore.
    pub fn forgotten_work(&mut self, now: Time) -> Vec<Work> {
        let is_after_restore = self.is_after_restore();
        let mut all = Vec::new();
        for uid in &self.unlisted {
            let Some(entry) = self.entries.get_mut(uid) else {
                continue;
            };
            let is_done = |actual: &Report| {
                actual.phase == Phase::Succeeded || (entry.has_done_its_work && !actual.phase.is_finished())
            };
            if is_after_restore && entry.actual.as_deref().is_some_and(is_done) {
                entry.kept_until.get_or_insert(now + KEPT_FOR);
            }
            if entry.kept_until.is_some() {
                all.push(Work::of(&entry.assignment.key.namespace, &entry.assignment.spec));
            }
        }
        all.truncate(MOST_FORGOTTEN);
        all
    }

    /// When to ask again whether an allocation that the cluster does not have may go. None if it may.
    pub(super) fn kept_until(&self, uid: Uid, now: Time) -> Option<Time> {
        let entry = self
            .entries
            .get(&uid)
            .filter(|entry| entry.actual.iter().all(|it| it.phase == Phase::Succeeded))?;
        let until = entry
            .kept_until
            .filter(|until| now < *until && *until <= now + KEPT_FOR);
        until.or(self.is_after_restore().then(|| now + Duration::from_secs(1)))
    }
}
