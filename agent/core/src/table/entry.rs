//! What the table has of one allocation.

use std::sync::Arc;

use orch_api::{Phase, Stray, Time, Uid};

use super::events::Budget;
use crate::assignment::Assignment;
use crate::report::Report;

#[derive(Default)]
pub(super) struct Entry {
    pub assignment: Assignment,
    /// Its status in the cluster, if it is there.
    pub listed: Option<Arc<Report>>,
    /// Its status on this node.
    pub actual: Option<Arc<Report>>,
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
