//! Whether a copy of a job may run that no allocation records.

use orch_api::{Job, NodeName};

use super::demand::Demand;
use crate::nodes::capacity::Capacity;

/// Why a new instance of the job might be a second one. `demand` is None if it can only ever have run on one node.
pub(crate) fn possible_duplicate(job: &Job, demand: Option<&Demand>, capacity: &Capacity) -> Option<String> {
    if let Some((node, stray)) = capacity.untracked.stray_of(job) {
        return Some(format!(
            "{node} still has {}, which the cluster does not list there",
            stray.name
        ));
    }
    let demand = demand?;
    let could_run = |name: &&NodeName| {
        capacity
            .nodes
            .named(name)
            .is_some_and(|id| demand.ineligible(&capacity.nodes.state(id).node).is_none())
    };
    let node = capacity.untracked.unheard_nodes().find(could_run)?;
    let advice = format!("if it is off, run `orchctl node fence {node}`");
    Some(format!(
        "{node} has not reported since the restore, and may have got it meanwhile ({advice})"
    ))
}
