//! What becomes of an allocation whose node is silent, fenced or deleted.

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Allocation, Bug, Liveness, Node, Phase, StopReason};

use crate::controller::{Context, Decision};

/// Whether its successor waits until it is known to have ended. Without its group, that cannot be ruled out.
fn is_waited_for(allocation: &Allocation, context: &Context) -> bool {
    context
        .group_of(allocation)
        .is_none_or(|(_, group)| group.never_runs_twice())
}

/// Whether it cannot be running, though its own node has not said so. `node` is the one that has its node's name.
fn may_write_off(allocation: &Allocation, node: Option<&Node>, context: &Context) -> bool {
    let has_outlived = allocation.has_outlived_its_node();
    let is_off = match node {
        Some(node) if node.is_fenced() => true,
        Some(node) if node.metadata.uid == allocation.spec.node_uid => false,
        Some(node)
            if node
                .status
                .strays
                .iter()
                .any(|stray| stray.uid == allocation.metadata.uid) =>
        {
            false
        }
        // Its agent has enrolled again, and has not brought it back.
        Some(node) if node.liveness() == Liveness::Heard && !node.status.awaiting_report => true,
        // To delete a node is to say that it is off, but `replace: false` takes only a fence for that.
        _ => {
            allocation.status.given_up_at.is_some()
                && context
                    .group_of(allocation)
                    .is_none_or(|(_, group)| group.disconnect.replace)
        }
    };
    is_off
        && allocation.status.phase.is_in_doubt()
        && !allocation.is_written_off()
        && (has_outlived || is_waited_for(allocation, context))
}

pub(super) fn reconcile_allocation(
    allocation: &Allocation,
    node: Option<&Node>,
    grace_left: Duration,
    context: &Context,
    decision: &mut Decision,
) {
    if may_write_off(allocation, node, context) {
        let mut ended = allocation.clone();
        ended.stop(StopReason::Fenced);
        decision.transactions.push(unless_heard(node, Write::update(&ended)));
        return;
    }
    let given_up_at = allocation.status.given_up_at.unwrap_or(context.clock.wall);
    let (phase, message) = match node {
        Some(node) if node.metadata.uid == allocation.spec.node_uid => match node.liveness() {
            Liveness::Heard | Liveness::NeverHeard => return,
            Liveness::Held => (Phase::Unknown, "its node is silent"),
            Liveness::Expired => {
                let lost_after = context
                    .group_of(allocation)
                    .map(|(_, group)| group.disconnect.lost_after.0)
                    .unwrap_or_default();
                let left = context.time_left(given_up_at, lost_after);
                if !left.is_zero() {
                    decision.requeue_within(left);
                }
                (
                    if left.is_zero() { Phase::Lost } else { Phase::Unknown },
                    "its node is silent",
                )
            }
        },
        // The Node was deleted, and its agent has enrolled again with the allocation still running.
        // Only a node that has been heard can expire, so one that has not is given nothing.
        Some(node)
            if node.liveness() == Liveness::Heard
                && node
                    .status
                    .strays
                    .iter()
                    .any(|stray| stray.uid == allocation.metadata.uid) =>
        {
            let mut adopted = allocation.clone();
            adopted.spec.node_uid = node.metadata.uid;
            return decision
                .transactions
                .push(unless_heard(Some(node), Write::update(&adopted)));
        }
        _ if !grace_left.is_zero()
            && !Bug::DeletedNodeCountsAsOff.is_planted()
            && allocation.status.given_up_at.is_none()
            && (is_waited_for(allocation, context) || !allocation.spec.volumes.is_empty()) =>
        {
            decision.requeue_within(grace_left.max(Duration::from_millis(250)));
            (Phase::Unknown, "its node was deleted")
        }
        _ => (Phase::Lost, "its node was deleted"),
    };
    // A held node's silence may be the control plane's own fault, so it does not count towards `lostAfter`.
    let is_held = context
        .cache
        .node_of(allocation)
        .is_none_or(|node| node.liveness() == Liveness::Held);
    let given_up_at = (!is_held || phase == Phase::Lost).then_some(given_up_at);
    let status = &allocation.status;
    // One that outlived its node, and was adopted, is given up along with the new one.
    let is_settled =
        status.phase == Phase::Lost && (status.given_up_at.is_some() || context.cache.node_of(allocation).is_none());
    if !is_settled && (status.phase != phase || status.given_up_at != given_up_at) {
        let mut marked = allocation.clone();
        marked.status.phase = phase;
        marked.status.message = message.into();
        marked.status.given_up_at = given_up_at;
        decision
            .transactions
            .push(unless_heard(node, Write::update_status(&marked)));
    }
}

/// Writing the node as it is changes nothing, but fails the transaction if it has been heard meanwhile.
fn unless_heard(node: Option<&Node>, write: Write) -> Vec<Write> {
    [write].into_iter().chain(node.map(Write::update_status)).collect()
}
