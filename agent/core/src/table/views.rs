//! What the table shows to those who read it.

use std::sync::Arc;

use orch_api::{NodeProblem, ObjectKey, Release, Time, Uid};

use crate::assignment::Assignment;
use crate::report::Report;

/// All that an allocation's runner needs from the cluster.
#[derive(Clone, Debug)]
pub struct ClusterView {
    pub assignment: Assignment,
    /// Its status in the cluster that placed it.
    pub shown: Option<Arc<Report>>,
    /// That has a service, or a report with one is on its way there.
    pub is_offered: bool,
    /// The cluster has answered, and does not have it.
    pub is_absent: bool,
    /// It is absent, and from a cluster other than the one that placed it.
    pub is_disowned: bool,
    /// It is absent, and must stay on the node at least until then.
    pub kept_until: Option<Time>,
    /// An allocation that must end before this one starts.
    pub predecessor: Option<ObjectKey>,
    /// Those that the cluster shows.
    pub node_problems: Vec<NodeProblem>,
    pub cluster_version: Release,
}

/// One allocation of the node.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub assignment: &'a Assignment,
    /// Its true status, once its runner has given one.
    pub status: Option<&'a Report>,
}

/// A status that the cluster has wrong.
pub struct DueReport {
    pub number: u32,
    pub uid: Uid,
    pub key: ObjectKey,
    pub report: Arc<Report>,
}
