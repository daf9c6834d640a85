//! A node's phase, its `Ready` condition, and which of its strays must stop.

use orch_api::wire::Write;
use orch_api::{
    Allocation, Cluster, ConditionType, ControllerName, Liveness, Node, NodePhase, NodeProblem, ObjectKey, Stray,
};

use crate::controller::Context;

pub(super) fn wanted_status(node: &Node, failing_starts: Vec<NodeProblem>, context: &Context) -> Node {
    let (phase, message) = match node.liveness() {
        Liveness::NeverHeard => (NodePhase::Pending, "waiting for its first heartbeat"),
        Liveness::Heard => (NodePhase::Ready, ""),
        Liveness::Held => (
            NodePhase::Disconnected,
            "silent, but the fault may not be the node's; its work is not replaced yet",
        ),
        Liveness::Expired => (NodePhase::Down, "silent; its work is given up"),
    };
    let mut wanted = node.clone();
    wanted.status.phase = phase;
    wanted.status.failing_starts = failing_starts;
    let is_ready = phase == NodePhase::Ready && wanted.current_problem().is_none();
    let (reason, message) = match wanted.current_problem() {
        Some(first) => (
            first.reason.clone(),
            Vec::from_iter(wanted.problems().map(|it| &*it.message)).join("; "),
        ),
        None => (format!("{phase:?}"), message.into()),
    };
    let status = &mut wanted.status;
    status
        .conditions
        .set(ConditionType::Ready, is_ready, &reason, message, context.clock.wall);
    // A node that was not enrolled has no agent that could report.
    status.awaiting_report |=
        matches!(phase, NodePhase::Disconnected | NodePhase::Down) && !node.spec.enrolment.is_empty();
    status.strays_to_stop = node
        .status
        .strays
        .iter()
        .filter(|stray| must_stop(stray, node, context))
        .map(|stray| stray.uid)
        .collect();
    wanted
}

/// A cluster that was rebuilt empty knows nothing of what runs, so it may stop only what it placed itself.
fn must_stop(stray: &Stray, node: &Node, context: &Context) -> bool {
    let cluster = context.cache.get::<Cluster>(&ObjectKey::global(Cluster::NAME));
    let known = context
        .cache
        .get::<Allocation>(&ObjectKey::new(&stray.namespace, &stray.name));
    let can_adopt = |known: &Allocation| {
        known.metadata.uid == stray.uid && known.spec.node_name == node.name() && !known.status.phase.is_finished()
    };
    cluster.is_some_and(|cluster| cluster.metadata.uid == stray.cluster_id) && !known.is_some_and(can_adopt)
}

/// The write of that status, with an event for each thing that is news.
pub(super) fn status_writes(node: &Node, wanted: &Node, context: &mut Context) -> Vec<Write> {
    let mut writes = vec![Write::update_status(wanted)];
    if wanted.status.phase == NodePhase::Down && node.status.phase != NodePhase::Down {
        let message = "the node is silent, and its work is given up".into();
        writes.push(context.warning(ControllerName::NodeLifecycle, node, "NodeDown", message));
    }
    let shown = node
        .status
        .conditions
        .get(ConditionType::Ready)
        .map(|ready| &ready.reason);
    if let Some(problem) = wanted
        .current_problem()
        .filter(|problem| Some(&problem.reason) != shown)
    {
        writes.push(context.warning(ControllerName::NodeLifecycle, node, "NodeSick", problem.message.clone()));
    }
    writes
}
