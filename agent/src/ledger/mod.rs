//! What the cluster has said about each allocation, beside what is true here. No I/O.

mod assignment;
mod events;
mod forgotten;
mod report;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use orch_api::{
    Allocation, EventType, Node, Object, ObjectKey, Phase, Release, ResourceVersion, Stray, Time, Uid, Unknown,
};
use orch_client::{Change, Update};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) use self::assignment::Assignment;
use self::events::{Budget, Happening, Outbox};
pub(crate) use self::report::Report;
use crate::allocation::Mailbox;
use crate::error::shorten;

#[derive(Default)]
pub(crate) struct Ledger(Mutex<Book>);

impl Ledger {
    pub(crate) fn book(&self) -> MutexGuard<'_, Book> {
        self.0.lock()
    }
}

#[derive(Default)]
pub(crate) struct Book {
    entries: HashMap<Uid, Entry>,
    /// The cluster whose full list the entries reflect. None until the present session has one.
    cluster_id: Option<Uid>,
    /// The version of that list.
    listed_at: ResourceVersion,
    node: Option<Node>,
    /// Nothing may be reported that came after this.
    pub cluster_version: Release,
    /// Those whose status may differ from the cluster's.
    touched: HashSet<Uid>,
    unlisted: BTreeSet<Uid>,
    /// Those that are told to stop, and have not yet.
    ending: HashSet<Uid>,
    changes: watch::Sender<()>,
    pub outbox: Outbox,
}

struct Entry {
    assignment: Assignment,
    /// Its status in the cluster, if it is there.
    listed: Option<Arc<Report>>,
    truth: Option<Arc<Report>>,
    /// The cluster's last word on it is no order, and is not corrected.
    is_unreadable: bool,
    mailbox: Arc<Mailbox>,
    finished: CancellationToken,
    budget: Budget,
    /// Set for work that the cluster has forgotten.
    kept_until: Option<Time>,
}

/// All that an allocation's runner needs from the cluster.
pub(crate) struct Word {
    pub assignment: Assignment,
    /// Its status in the cluster that placed it.
    pub shown: Option<Arc<Report>>,
    /// The cluster has been heard, and does not have it.
    pub absent: bool,
    /// It is absent, and from a cluster other than the one that placed it.
    pub disowned: bool,
}

/// An allocation that is new to this node, and needs a runner.
pub(crate) struct Arrival {
    pub assignment: Assignment,
    pub in_doubt: bool,
    pub mailbox: Arc<Mailbox>,
}

impl Book {
    /// Signals whenever there may be something to report.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Adds an allocation, and returns its runner's mailbox.
    pub(crate) fn admit(&mut self, assignment: Assignment) -> Arc<Mailbox> {
        let (uid, mailbox) = (assignment.uid, Arc::<Mailbox>::default());
        let (listed, truth, is_unreadable, finished, budget, kept_until) = Default::default();
        self.entries.insert(
            uid,
            Entry { assignment, listed, truth, is_unreadable, mailbox: mailbox.clone(), finished, budget, kept_until },
        );
        self.index(uid);
        mailbox
    }

    /// Likewise, for one that the cluster may have to hear of as a stray.
    pub(crate) fn admit_found(&mut self, assignment: Assignment) -> Arc<Mailbox> {
        self.changes.send_replace(());
        self.admit(assignment)
    }

    /// Drops an allocation, unless the cluster lists it again.
    pub(crate) fn retire(&mut self, uid: Uid) -> bool {
        let absent = self.unlisted.remove(&uid);
        if absent && let Some(entry) = self.entries.remove(&uid) {
            entry.finished.cancel();
            self.ending.remove(&uid);
            self.touched.remove(&uid);
            self.changes.send_replace(());
        }
        absent
    }

    /// Forgets that the cluster was heard, as the next credential may belong to another.
    pub(crate) fn await_list(&mut self) {
        (self.cluster_id, self.node) = (None, None);
    }

    /// Puts the work of clusters that a restore has replaced under the orders of `heir`.
    pub(crate) fn inherit(&mut self, replaced: &[Uid], heir: Uid) {
        for Entry { assignment, .. } in self.entries.values_mut() {
            if replaced.contains(&assignment.cluster_id) {
                assignment.cluster_id = heir;
            }
        }
    }

    pub(crate) fn hear(&mut self, update: Update, cluster_id: Uid) -> Vec<Arrival> {
        let mut changed = Vec::new();
        if update.reset {
            (self.cluster_id, self.listed_at, self.node) = (Some(cluster_id), update.version, None);
            self.entries.values_mut().for_each(|entry| entry.listed = None);
            changed.extend(self.entries.keys());
        }
        if std::mem::replace(&mut self.cluster_version, update.cluster_version) != self.cluster_version {
            self.touched.extend(self.entries.keys());
        }
        let mut arrivals = Vec::new();
        for change in update.changes {
            match change {
                // What the agent reads of its Node is text and numbers.
                Change::Put(Object::Node(node)) | Change::Unreadable(Object::Node(node), _) => {
                    if self.node.as_ref().is_some_and(|old| old.status.problems != node.status.problems) {
                        self.wake_all();
                    }
                    self.node = Some(*node)
                }
                Change::Deleted(Object::Node(_)) => self.node = None,
                Change::Put(Object::Allocation(object)) => {
                    changed.push(object.metadata.uid);
                    arrivals.extend(self.list(*object, cluster_id));
                }
                Change::Unreadable(Object::Allocation(object), unknown) => {
                    changed.push(object.metadata.uid);
                    self.list_unreadable(&object, &unknown);
                }
                Change::Deleted(Object::Allocation(object)) => {
                    changed.push(object.metadata.uid);
                    self.entries.entry(object.metadata.uid).and_modify(|entry| entry.listed = None);
                }
                _ => {}
            }
        }
        for uid in self.node.iter().flat_map(|node| &node.status.strays_to_stop) {
            if let Some(Entry { assignment, listed: None, .. }) = self.entries.get_mut(uid)
                && assignment.may_be_from(cluster_id)
                && assignment.stop.is_none()
            {
                assignment.stop = Some("the cluster no longer has it".into());
                changed.push(*uid);
            }
        }
        for uid in changed {
            self.index(uid);
            self.wake(uid);
        }
        self.changes.send_replace(());
        arrivals
    }

    fn list(&mut self, object: Allocation, cluster_id: Uid) -> Option<Arrival> {
        let (uid, phase) = (object.metadata.uid, object.status.phase);
        let arrival = (!self.entries.contains_key(&uid) && !phase.is_finished()).then(|| {
            let assignment = Assignment::new(&object, cluster_id, self.listed_at);
            Arrival { mailbox: self.admit(assignment.clone()), assignment, in_doubt: phase.is_in_doubt() }
        });
        let entry = self.entries.get_mut(&uid)?;
        entry.is_unreadable = false;
        entry.assignment.hear(&object, cluster_id, self.listed_at);
        let listed = Report::from(object.status);
        entry.listed = entry.truth.clone().filter(|truth| **truth == listed).or_else(|| Some(Arc::new(listed)));
        arrival
    }

    /// What runs goes on, and is no stray. What does not is not started.
    fn list_unreadable(&mut self, Allocation { metadata, .. }: &Allocation, unknown: &Unknown) {
        if let Some(entry) = self.entries.get_mut(&metadata.uid) {
            entry.listed.get_or_insert_default();
            if std::mem::replace(&mut entry.is_unreadable, true) {
                return;
            }
        }
        let message = shorten(&format!("the node's agent, {}, leaves it as it is: {unknown}", orch_api::VERSION));
        let (key, uid, r#type) = (metadata.key(), metadata.uid, EventType::Warning);
        self.outbox.add(Happening { key, uid, r#type, reason: "Unreadable", message, at: Time::now() });
    }

    fn index(&mut self, uid: Uid) {
        let Some(entry) = self.entries.get(&uid) else { return };
        let ending = entry.assignment.stop.is_some() && !entry.finished.is_cancelled();
        let _ = if ending { self.ending.insert(uid) } else { self.ending.remove(&uid) };
        let _ = if entry.listed.is_none() { self.unlisted.insert(uid) } else { self.unlisted.remove(&uid) };
        self.touched.insert(uid);
    }

    pub(crate) fn wake(&self, uid: Uid) {
        self.entries.get(&uid).inspect(|entry| entry.mailbox.wake());
    }

    pub(crate) fn wake_all(&self) {
        self.entries.values().for_each(|entry| entry.mailbox.wake());
    }

    pub(crate) fn mailbox(&self, uid: Uid) -> Option<Arc<Mailbox>> {
        self.entries.get(&uid).map(|entry| entry.mailbox.clone())
    }

    /// Queues an event about an allocation.
    pub(crate) fn tell(&mut self, uid: Uid, r#type: EventType, reason: &'static str, message: &str) {
        let at = Time::now();
        if let Some(entry) = self.entries.get_mut(&uid)
            && entry.budget.spend(at)
        {
            let (key, message) = (entry.assignment.key.clone(), shorten(message));
            self.outbox.add(Happening { key, uid, r#type, reason, message, at });
        }
    }

    pub(crate) fn word(&self, uid: Uid) -> Option<Word> {
        let Entry { assignment, listed, is_unreadable, .. } = self.entries.get(&uid)?;
        Some(Word {
            assignment: assignment.clone(),
            shown: listed.clone().filter(|_| self.cluster_id == Some(assignment.cluster_id) && !is_unreadable),
            absent: self.cluster_id.is_some() && listed.is_none(),
            disowned: self.cluster_id.is_some_and(|id| id != assignment.cluster_id) && listed.is_none(),
        })
    }

    /// An allocation that must end before this one starts, and what tells that it has.
    pub(crate) fn predecessor(&self, of: &Assignment) -> Option<(ObjectKey, CancellationToken)> {
        let ending = self.ending.iter().filter_map(|uid| self.entries.get(uid));
        let earlier = ending.filter(|entry| of.succeeds(&entry.assignment));
        // A restored cluster may want an earlier copy, while a later one that it has forgotten still runs here.
        let unlisted =
            self.unlisted.iter().filter(|_| self.cluster_id == Some(of.cluster_id) && !self.unlisted.contains(&of.uid));
        let forgotten =
            unlisted.filter_map(|uid| self.entries.get(uid)).filter(|Entry { assignment, finished, .. }| {
                assignment.may_be_from(of.cluster_id) && of.shares_slot_with(assignment) && !finished.is_cancelled()
            });
        let entry = earlier.chain(forgotten).min_by_key(|entry| entry.assignment.spec.sequence)?;
        Some((entry.assignment.key.clone(), entry.finished.clone()))
    }

    /// Cancelled once the allocation has finished. None if it is not on this node.
    pub(crate) fn finished(&self, uid: Uid) -> Option<CancellationToken> {
        self.entries.get(&uid).map(|entry| entry.finished.clone())
    }

    pub(crate) fn publish(&mut self, uid: Uid, truth: Report) {
        let Some(entry) = self.entries.get_mut(&uid).filter(|entry| entry.truth.as_deref() != Some(&truth)) else {
            return;
        };
        if truth.phase.is_finished() {
            entry.finished.cancel();
        }
        entry.truth = Some(Arc::new(truth));
        self.index(uid);
        self.changes.send_replace(());
    }

    /// Takes up to `limit` statuses that the cluster has wrong. Pass those that were not written to [`Self::touch`].
    pub(crate) fn take_reports(&mut self, limit: usize) -> Vec<(Uid, ObjectKey, Arc<Report>)> {
        if self.cluster_id.is_none() {
            return Vec::new();
        }
        let due = self.touched.extract_if(|_| true).filter_map(|uid| {
            let entry = self.entries.get(&uid).filter(|entry| !entry.is_unreadable)?;
            let (listed, truth) = (entry.listed.as_ref()?, entry.truth.as_ref()?);
            let is_due = !truth.is_shown_by(listed, &self.cluster_version) && !listed.phase.is_finished();
            is_due.then(|| (uid, entry.assignment.key.clone(), truth.clone()))
        });
        due.take(limit).collect()
    }

    pub(crate) fn touch(&mut self, uids: impl IntoIterator<Item = Uid>) {
        self.touched.extend(uids);
    }

    /// Whether the cluster shows the true phase of every allocation that it lists.
    pub(crate) fn is_reported(&self) -> bool {
        self.entries.values().all(|entry| match (&entry.listed, &entry.truth) {
            (Some(listed), _) if listed.phase.is_finished() || entry.is_unreadable => true,
            (Some(listed), Some(truth)) => listed.phase == truth.phase,
            (Some(listed), None) => listed.phase == Phase::Pending,
            (None, _) => true,
        })
    }

    pub(crate) fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    pub(crate) fn strays(&self) -> Vec<Stray> {
        let unlisted = self.unlisted.iter().filter_map(|uid| self.entries.get(uid));
        let stray = |Entry { assignment, .. }: &Entry| Stray {
            namespace: assignment.key.namespace.clone(),
            name: assignment.key.name.clone(),
            uid: assignment.uid,
            cluster_id: assignment.cluster_id,
            resources: assignment.spec.resources,
            ports: assignment.spec.ports.clone(),
        };
        unlisted.filter(|entry| !entry.finished.is_cancelled()).map(stray).collect()
    }
}
