//! What the agent must write to keep its part of the Node's status true.

use orch_api::{AgentInfo, Kind, NodeProblem, NodeStatus, NodeStorage, ProblemReason, Resources, Time};
use serde_json::{Map, Value, json};

use super::health::NodeHealth;
use crate::table::AllocationTable;

/// Keeps the Node well below the largest object. The rest are listed as these go.
const MOST_STRAYS: usize = 1000;

/// What is true of the node, apart from its allocations.
pub struct NodeFacts {
    pub agent: AgentInfo,
    pub drivers: Vec<&'static str>,
    pub capacity: Resources,
    pub reserved: Resources,
    pub health: NodeHealth,
    pub storage: NodeStorage,
}

/// A merge patch with the fields that `shown` has wrong. None if there are none.
pub fn status_patch(shown: &NodeStatus, facts: NodeFacts, table: &mut AllocationTable, now: Time) -> Option<Value> {
    let NodeFacts {
        agent,
        drivers,
        capacity,
        reserved,
        health,
        storage,
    } = facts;
    let mut strays = table.strays();
    strays.truncate(MOST_STRAYS);
    let forgotten_work = table.forgotten_work(now);
    let mut problems = health.problems.to_vec();
    if health.is_shutting_down {
        problems.push(NodeProblem::new(ProblemReason::ShuttingDown, "it is shutting down"));
    }
    let clock_ahead = health.clock_ahead_seconds;
    let fields = [
        (shown.problems != problems).then(|| ("problems", json!(problems))),
        (shown.clock_ahead_seconds != clock_ahead).then(|| ("clockAheadSeconds", json!(clock_ahead))),
        (shown.capacity != capacity).then(|| ("capacity", json!(capacity))),
        (shown.reserved != reserved).then(|| ("reserved", json!(reserved))),
        (shown.drivers != drivers).then(|| ("drivers", json!(drivers))),
        (shown.agent.as_ref() != Some(&agent)).then(|| ("agent", replacement(json!(shown.agent), json!(agent)))),
        (shown.strays != strays).then(|| ("strays", json!(strays))),
        (shown.forgotten_work != forgotten_work).then(|| ("forgottenWork", json!(forgotten_work))),
        (shown.storage != storage).then(|| ("storage", replacement(json!(shown.storage), json!(storage)))),
        shown.agent_stopped.then_some(("agentStopped", json!(false))),
        (shown.awaiting_report && table.is_reported()).then_some(("awaitingReport", json!(false))),
    ];
    let fields: Map<_, _> = fields
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.into(), value))
        .collect();
    let mut patch = json!({"status": fields});
    Kind::Node.withhold(&mut patch, table.cluster_version());
    (patch["status"] != json!({})).then_some(patch)
}

/// A merge patch that turns `old` into `new`. An empty list is left out of `new`, and would otherwise stay as it was.
fn replacement(old: Value, new: Value) -> Value {
    let (Value::Object(mut old), Value::Object(fields)) = (old, &new) else {
        return new;
    };
    let mut patch: Map<_, _> = old.keys().map(|name| (name.clone(), Value::Null)).collect();
    for (name, value) in fields {
        patch.insert(
            name.clone(),
            replacement(old.remove(name).unwrap_or_default(), value.clone()),
        );
    }
    patch.into()
}
