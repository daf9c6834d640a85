//! What the table has of one allocation.

use std::sync::Arc;

use orch_api::{Phase, Release, Stray, Time, Uid, V0_2};

use super::events::Budget;
use super::views::DueReport;
use crate::assignment::Assignment;
use crate::report::Report;

#[derive(Default)]
pub(super) struct Entry {
    pub assignment: Assignment,
    /// Its status in the cluster, if it is there.
    pub listed: Option<Arc<Report>>,
    /// Its status on this node.
    pub actual: Option<Arc<Report>>,
    /// The last that was given out to be sent, unless the cluster has shown a later one.
    pub sent: Option<Arc<Report>>,
    /// The highest number that it has sent or seen.
    pub report_number: u32,
    /// That of `listed`.
    pub listed_number: u32,
    /// What the cluster last said of it is no order, and is not corrected.
    pub is_unreadable: bool,
    pub has_finished: bool,
    /// Its batch work has succeeded, though a sidecar or a poststop task may still run.
    pub has_done_its_work: bool,
    /// Those that wait for it to finish.
    pub successors: Vec<Uid>,
    pub budget: Budget,
    /// Set for work that the cluster has forgotten.
    pub kept_until: Option<Time>,
}

impl Entry {
    /// Whether the cluster shows its true phase, or has no use for that.
    pub(super) fn is_reported(&self) -> bool {
        match (&self.listed, &self.actual) {
            (Some(listed), _) if listed.phase.is_finished() || self.is_unreadable => true,
            (Some(listed), Some(actual)) => listed.phase == actual.phase,
            (Some(listed), None) => listed.phase == Phase::Pending,
            (None, _) => true,
        }
    }

    /// None if the cluster shows its status, and no other may be on its way there. A repetition keeps its number, and
    /// so writes nothing twice.
    pub(super) fn take_report(&mut self, version: &Release) -> Option<DueReport> {
        let listed = self.listed.as_ref().filter(|listed| !listed.phase.is_finished())?;
        let actual = self.actual.clone()?;
        let is_numbered = *version >= V0_2;
        if actual.is_shown_by(listed, version) && !(is_numbered && self.listed_number < self.report_number) {
            return None;
        }
        if is_numbered && self.sent.replace(actual.clone()).is_none_or(|sent| sent != actual) {
            self.report_number = self.report_number.saturating_add(1);
        }
        Some(DueReport {
            number: self.report_number,
            uid: self.assignment.uid,
            key: self.assignment.key.clone(),
            report: actual,
        })
    }

    pub(super) fn stray(&self) -> Stray {
        let Assignment {
            key,
            uid,
            cluster_id,
            spec,
            ..
        } = &self.assignment;
        Stray {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            uid: *uid,
            cluster_id: *cluster_id,
            resources: spec.resources,
            ports: spec.ports.clone(),
        }
    }
}
