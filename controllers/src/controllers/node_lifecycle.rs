//! Draws the consequences of a node's silence or return: its phase, its allocations' phases, and its strays.

mod allocations;
mod node_status;
mod start_failures;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::{Allocation, Kind, Liveness, Node, Object, ObjectKey, Phase, Text, Uid};

use self::allocations::reconcile_allocation;
use self::node_status::{status_writes, wanted_status};
use self::start_failures::StartFailures;
use crate::controller::{Change, Context, Controller, Decision};
use crate::queue::{Queue, Subject};

/// How long the agent of a deleted Node has to show that its machine is not off. It covers two heartbeats of the
/// largest cluster.
const DELETION_GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct NodeLifecycle {
    /// For each name that has allocations of an earlier Node.
    deletions: BTreeMap<Text, Deletion>,
    start_failures: StartFailures,
}

struct Deletion {
    /// The Node that has the name now.
    successor: Option<Uid>,
    since: Duration,
}

impl NodeLifecycle {
    /// What is left of the grace. Only time in which a heartbeat would have been heard counts.
    fn grace_left(&mut self, name: &Text, node: Option<&Node>, context: &Context) -> Duration {
        let uid = node.map(|node| node.metadata.uid);
        let now = context.clock.monotonic;
        let known = self.deletions.remove(name).filter(|known| known.successor == uid);
        let is_orphan = |one: &Allocation| Some(one.spec.node_uid) != uid && one.status.phase != Phase::Lost;
        if !context.cache.unfinished_on(name).any(is_orphan) {
            return Duration::ZERO;
        }
        let since = known.map_or(now, |known| known.since);
        self.deletions.insert(name.clone(), Deletion { successor: uid, since });
        (since.max(context.healthy_window.since) + DELETION_GRACE).saturating_sub(context.healthy_window.until)
    }
}

impl Controller for NodeLifecycle {
    fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        let mut consider = |allocation: &Allocation| {
            let is_well = |node: &Node| node.liveness() == Liveness::Heard && node.status.strays.is_empty();
            if !change.cache.node_of(allocation).is_some_and(is_well) {
                queue.add((Kind::Node, ObjectKey::global(&allocation.spec.node_name)), change.now);
            }
        };
        match change.object {
            Object::Allocation(allocation) => {
                consider(allocation);
                self.start_failures.on_change(allocation, change, queue);
            }
            Object::Job(job) if !change.is_initial && change.is_new_spec() => {
                for allocation in change.cache.allocations_of(&job.metadata.key()) {
                    consider(allocation);
                }
            }
            Object::Node(_) => queue.add(change.subject(), change.now),
            _ => {}
        }
    }

    fn reconcile(&mut self, (_, key): &Subject, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        let node = context.cache.node(&key.name);
        if let Some(node) = node {
            let failing_starts = self.start_failures.problems(node, context, &mut decision);
            let wanted = wanted_status(node, failing_starts, context);
            // First the node, so that it is closed to new work before its allocations are touched.
            if wanted != *node {
                decision.transactions.push(status_writes(node, &wanted, context));
                return decision;
            }
        }
        let grace_left = self.grace_left(&key.name, node, context);
        for allocation in context.cache.unfinished_on(&key.name) {
            reconcile_allocation(allocation, node, grace_left, context, &mut decision);
        }
        decision
    }
}
