//! Batch work that has succeeded here, and whose allocation a restore has dropped. The cluster must hear of it before
//! the node lets go of it, or it would be done again.

use std::time::Duration;

use orch_api::{Node, Phase, Time, Uid, Work};

use super::Book;

/// For a scheduler to note it in its job.
const KEPT_FOR: Duration = Duration::from_secs(600);
/// Keeps the Node well below the largest object.
const MOST: usize = 1000;

impl Book {
    fn is_after_restore(&self) -> bool {
        self.node.as_ref().is_some_and(Node::is_unaccounted_for)
    }

    /// What the Node is to list. It gains more only until its first report after a restore.
    pub(crate) fn forgotten_work(&mut self, now: Time) -> Vec<Work> {
        let (is_after_restore, mut all) = (self.is_after_restore(), Vec::new());
        for uid in &self.unlisted {
            let Some(entry) = self.entries.get_mut(uid) else { continue };
            if is_after_restore && entry.truth.as_ref().is_some_and(|truth| truth.phase == Phase::Succeeded) {
                entry.kept_until.get_or_insert(now + KEPT_FOR);
            }
            all.extend(entry.kept_until.map(|_| Work::of(&entry.assignment.key.namespace, &entry.assignment.spec)));
        }
        all.truncate(MOST);
        all
    }

    /// When to ask again whether an allocation that the cluster does not have may go. None if it may.
    pub(crate) fn keeps(&self, uid: Uid, now: Time) -> Option<Time> {
        let entry = self.entries.get(&uid).filter(|entry| entry.truth.iter().all(|it| it.phase == Phase::Succeeded))?;
        let until = entry.kept_until.filter(|until| (now..=now + KEPT_FOR).contains(until) && *until > now);
        until.or(self.is_after_restore().then(|| now + Duration::from_secs(1)))
    }
}
