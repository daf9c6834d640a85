//! The table itself: how the cluster's updates change it, and what it tells a runner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orch_api::{Allocation, EventType, Node, ObjectKey, Release, ResourceVersion, Time, Uid, Unknown};

use super::entry::Entry;
use super::events::{EventQueue, QueuedEvent};
use super::{Arrival, Change, ClusterView, Effects, Row, Update};
use crate::assignment::Assignment;
use crate::report::Report;
use crate::text::shorten;

/// After each change, pass on what [`Self::take_effects`] returns.
#[derive(Default)]
pub struct AllocationTable {
    // Ordered, like the sets below, so that the same history has the same effects.
    pub(super) entries: BTreeMap<Uid, Box<Entry>>,
    /// The cluster whose full list the entries reflect. None until the present session has one.
    pub(super) cluster_id: Option<Uid>,
    /// The version of that list.
    listed_at: ResourceVersion,
    node: Option<Node>,
    cluster_version: Release,
    /// Those whose status may differ from the cluster's.
    pub(super) touched: BTreeSet<Uid>,
    pub(super) unlisted: BTreeSet<Uid>,
    /// Those that are told to stop, and have not yet.
    ending: BTreeSet<Uid>,
    pub(super) events: EventQueue,
    pub(super) effects: Effects,
}

impl AllocationTable {
    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    /// Adds an allocation, which the cluster may have to hear of as a stray.
    pub(crate) fn insert(&mut self, assignment: Assignment) {
        let uid = assignment.uid;
        self.entries.insert(
            uid,
            Box::new(Entry {
                assignment,
                ..Entry::default()
            }),
        );
        self.index(uid);
        self.effects.has_news = true;
    }

    /// Drops an allocation, unless the cluster lists it again. Returns whether it did.
    pub fn retire(&mut self, uid: Uid) -> bool {
        if !self.unlisted.remove(&uid) {
            return false;
        }
        self.finish(uid);
        self.entries.remove(&uid);
        self.ending.remove(&uid);
        self.touched.remove(&uid);
        self.effects.has_news = true;
        true
    }

    pub(super) fn finish(&mut self, uid: Uid) {
        if let Some(entry) = self.entries.get_mut(&uid) {
            entry.has_finished = true;
            self.effects.finished.push(uid);
            self.effects.woken.append(&mut entry.successors);
        }
    }

    /// Forgets that the cluster has answered, as the next credential may belong to another.
    pub fn await_list(&mut self) {
        self.cluster_id = None;
        self.node = None;
    }

    /// Puts the work of clusters that a restore has replaced under the orders of `heir`.
    pub fn inherit(&mut self, replaced: &[Uid], heir: Uid) {
        for entry in self.entries.values_mut() {
            if replaced.contains(&entry.assignment.cluster_id) {
                entry.assignment.cluster_id = heir;
            }
        }
    }

    /// A cluster that has given the node's name to another agent lists nothing for this one, and wants all its
    /// strays stopped.
    pub fn stop_all(&mut self, cluster_id: Uid, now: Time) {
        let mut node = Node::default();
        node.status.strays_to_stop = self.entries.keys().copied().collect();
        self.apply(
            Update {
                reset: true,
                changes: vec![node.into()],
                ..Update::default()
            },
            cluster_id,
            now,
        );
    }

    pub fn apply(&mut self, update: Update, cluster_id: Uid, now: Time) -> Vec<Arrival> {
        let mut changed = Vec::new();
        if update.reset {
            self.cluster_id = Some(cluster_id);
            self.listed_at = update.version;
            self.node = None;
            for (uid, entry) in &mut self.entries {
                entry.listed = None;
                changed.push(*uid);
            }
        }
        if self.cluster_version != update.cluster_version {
            self.cluster_version = update.cluster_version;
            self.touched.extend(self.entries.keys());
        }
        let mut arrivals = Vec::new();
        for change in update.changes {
            match change {
                Change::Node(node) => {
                    if self
                        .node
                        .as_ref()
                        .is_some_and(|old| old.status.problems != node.status.problems)
                    {
                        self.wake_all();
                    }
                    self.node = Some(*node)
                }
                Change::NodeDeleted => self.node = None,
                Change::Allocation(object) => {
                    changed.push(object.metadata.uid);
                    arrivals.extend(self.list(*object, cluster_id));
                }
                Change::UnreadableAllocation(object, unknown) => {
                    changed.push(object.metadata.uid);
                    self.list_unreadable(&object, &unknown, now);
                }
                Change::AllocationDeleted(uid) => {
                    changed.push(uid);
                    self.entries.entry(uid).and_modify(|entry| entry.listed = None);
                }
            }
        }
        for uid in self.node.iter().flat_map(|node| &node.status.strays_to_stop) {
            if let Some(entry) = self.entries.get_mut(uid)
                && entry.listed.is_none()
                && entry.assignment.may_be_from(cluster_id)
                && entry.assignment.stop.is_none()
            {
                entry.assignment.stop = Some("the cluster no longer has it".into());
                changed.push(*uid);
            }
        }
        for uid in changed {
            self.index(uid);
            self.effects.woken.push(uid);
        }
        self.effects.has_news = true;
        arrivals
    }

    fn list(&mut self, object: Allocation, cluster_id: Uid) -> Option<Arrival> {
        let uid = object.metadata.uid;
        let mut arrival = None;
        if !self.entries.contains_key(&uid) && !object.status.phase.is_finished() {
            let assignment = Assignment::new(&object, cluster_id, self.listed_at);
            self.insert(assignment.clone());
            arrival = Some(Arrival {
                assignment,
                in_doubt: object.status.phase.is_in_doubt(),
            });
        }
        let entry = self.entries.get_mut(&uid)?;
        entry.is_unreadable = false;
        entry.assignment.update(&object, cluster_id, self.listed_at);
        entry.listed_number = object.status.report_number;
        if entry.listed_number > entry.report_number {
            entry.report_number = entry.listed_number;
            entry.sent = None;
        }
        let listed = Report::from(object.status);
        entry.listed = entry
            .actual
            .clone()
            .filter(|actual| **actual == listed)
            .or_else(|| Some(Arc::new(listed)));
        arrival
    }

    /// What runs goes on, and is no stray. What does not is not started.
    fn list_unreadable(&mut self, Allocation { metadata, .. }: &Allocation, unknown: &Unknown, now: Time) {
        if let Some(entry) = self.entries.get_mut(&metadata.uid) {
            entry.listed.get_or_insert_default();
            if std::mem::replace(&mut entry.is_unreadable, true) {
                return;
            }
        }
        self.events.add(QueuedEvent {
            key: metadata.key(),
            uid: metadata.uid,
            r#type: EventType::Warning,
            reason: "Unreadable",
            message: shorten(&format!(
                "the node's agent, {}, leaves it as it is: {unknown}",
                orch_api::VERSION
            )),
            at: now,
        });
        self.effects.has_events = true;
    }

    pub(super) fn index(&mut self, uid: Uid) {
        let Some(entry) = self.entries.get(&uid) else { return };
        if entry.assignment.stop.is_some() && !entry.has_finished {
            self.ending.insert(uid);
        } else {
            self.ending.remove(&uid);
        }
        if entry.listed.is_none() {
            self.unlisted.insert(uid);
        } else {
            self.unlisted.remove(&uid);
        }
        self.touched.insert(uid);
    }

    pub fn wake_all(&mut self) {
        self.effects.woken.extend(self.entries.keys());
    }

    /// Without a predecessor, which only [`Self::await_predecessor`] looks for.
    pub(crate) fn view(&self, uid: Uid, now: Time) -> Option<ClusterView> {
        let Entry {
            assignment,
            listed,
            sent,
            is_unreadable,
            ..
        } = &**self.entries.get(&uid)?;
        let is_own_cluster = self.cluster_id == Some(assignment.cluster_id);
        let is_absent = self.cluster_id.is_some() && listed.is_none();
        let shown = listed.clone().filter(|_| is_own_cluster && !is_unreadable);
        Some(ClusterView {
            assignment: assignment.clone(),
            is_offered: shown.is_some() && shown.iter().chain(sent).any(|report| !report.services.is_empty()),
            shown,
            is_absent,
            is_disowned: is_absent && !is_own_cluster,
            kept_until: if is_absent { self.kept_until(uid, now) } else { None },
            predecessor: None,
            node_problems: self
                .node
                .as_ref()
                .map(|node| node.status.problems.clone())
                .unwrap_or_default(),
            cluster_version: self.cluster_version.clone(),
        })
    }

    /// An allocation that must end before this one starts. This one is woken when it has.
    pub(crate) fn await_predecessor(&mut self, of: &Assignment) -> Option<ObjectKey> {
        let ending = self.ending.iter().filter_map(|uid| self.entries.get(uid));
        let mut candidates = Vec::from_iter(ending.filter(|entry| of.succeeds(&entry.assignment)));
        // A restored cluster may want an earlier copy, while a later one that it has forgotten still runs here.
        if self.cluster_id == Some(of.cluster_id) && !self.unlisted.contains(&of.uid) {
            candidates.extend(
                self.unlisted
                    .iter()
                    .filter_map(|uid| self.entries.get(uid))
                    .filter(|entry| {
                        let other = &entry.assignment;
                        other.may_be_from(of.cluster_id) && of.shares_slot_with(other) && !entry.has_finished
                    }),
            );
        }
        let uid = candidates
            .into_iter()
            .min_by_key(|entry| entry.assignment.spec.sequence)?
            .assignment
            .uid;
        let entry = self.entries.get_mut(&uid)?;
        if !entry.successors.contains(&of.uid) {
            entry.successors.push(of.uid);
        }
        Some(entry.assignment.key.clone())
    }

    pub fn contains(&self, uid: Uid) -> bool {
        self.entries.contains_key(&uid)
    }

    pub fn has_finished(&self, uid: Uid) -> bool {
        self.entries.get(&uid).is_some_and(|entry| entry.has_finished)
    }

    /// Whether it is on this node, and has not finished.
    pub fn is_active(&self, uid: Uid) -> bool {
        self.entries.get(&uid).is_some_and(|entry| !entry.has_finished)
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.entries.values().map(|entry| Row {
            assignment: &entry.assignment,
            status: entry.actual.as_deref(),
        })
    }

    /// Its true status, once its runner has given one.
    pub fn status_of(&self, uid: Uid) -> Option<&crate::Report> {
        self.entries.get(&uid)?.actual.as_deref()
    }

    pub fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    /// Nothing may be reported that came after this.
    pub fn cluster_version(&self) -> &Release {
        &self.cluster_version
    }
}
