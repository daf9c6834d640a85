//! Empties the nodes that have `spec.drain`. It says what must leave; the scheduler moves services at a safe pace.

mod order;
mod progress;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{
    Allocation, ConditionType, Desired, Eviction, Kind, Liveness, Node, Object, ObjectKey, Phase, StopReason, Text,
    Time, Volume,
};

use self::order::{Departure, departure};
use self::progress::{progress_message, remaining_data};
use crate::controller::{Change, Context, Controller, Decision};
use crate::queue::{Queue, Subject};

#[derive(Default)]
pub(super) struct Drainer {
    /// When each deadline was first seen that came in this term. None until its node is reconciled.
    ordered_at: BTreeMap<Text, Option<Time>>,
}

impl Drainer {
    /// A deadline says how long a drain may take from when it was ordered, whatever the clock shows later.
    fn time_left(&mut self, node: &Node, context: &Context) -> Option<Duration> {
        let deadline = deadline_of(node)?;
        let now = context.clock.wall;
        let began = node
            .status
            .conditions
            .get(ConditionType::Drained)
            .map(|it| it.last_transition_time);
        let ordered_at = self
            .ordered_at
            .get_mut(&node.metadata.name)
            .map(|at| *at.get_or_insert(now));
        let ordered_at = ordered_at.or(began).unwrap_or(now);
        Some(context.time_left(ordered_at, deadline.since(ordered_at)))
    }
}

fn deadline_of(node: &Node) -> Option<Time> {
    node.spec.drain.as_ref()?.deadline
}

impl Controller for Drainer {
    fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        let is_draining = |node: &Node| node.spec.drain.is_some();
        match change.object {
            Object::Node(node) => {
                let deadline = change.cache.node(&node.metadata.name).and_then(deadline_of);
                if deadline.is_none() {
                    self.ordered_at.remove(&node.metadata.name);
                } else if matches!(change.old, Some(Object::Node(old)) if deadline_of(old) != deadline) {
                    self.ordered_at.insert(node.metadata.name.clone(), None);
                }
                let was_draining = matches!(change.old, Some(Object::Node(old)) if is_draining(old));
                if was_draining || is_draining(node) || node.status.conditions.get(ConditionType::Drained).is_some() {
                    queue.add(change.subject(), change.now);
                }
            }
            Object::Allocation(one)
                if one.spec.eviction == Some(Eviction::Drain) || change.cache.node_of(one).is_some_and(is_draining) =>
            {
                queue.add((Kind::Node, ObjectKey::global(&one.spec.node_name)), change.now)
            }
            Object::Volume(volume) => {
                let old = change.old_as::<Volume>();
                let nodes = old.into_iter().chain([&**volume]).flat_map(Volume::nodes);
                for name in nodes.filter(|name| change.cache.node(name).is_some_and(is_draining)) {
                    queue.add((Kind::Node, ObjectKey::global(name)), change.now);
                }
            }
            _ => {}
        }
    }

    fn reconcile(&mut self, (_, key): &Subject, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        let Some(node) = context.cache.node(&key.name) else {
            return decision;
        };
        let here = context
            .cache
            .unfinished_on(&key.name)
            .filter(|one| one.spec.node_uid == node.metadata.uid);
        let mut here: Vec<_> = here
            .map(|allocation| (departure(allocation, context), allocation))
            .collect();
        here.sort_by_key(|(departure, _)| *departure);
        // A lost allocation will not report that it has ended.
        let left: Vec<_> = here
            .iter()
            .copied()
            .filter(|(_, one)| one.status.phase != Phase::Lost)
            .collect();
        let time_left = self.time_left(node, context);
        let is_late = time_left.is_some_and(|left| left.is_zero());
        if !is_late && !here.is_empty() {
            decision.requeue_after = time_left;
        }
        let is_last = |(departure, one): &(Departure, &Allocation)| {
            *departure >= Departure::GoesLast || (is_late && !one.spec.csi_plugins.is_empty())
        };
        let only_last_are_left = left.iter().all(is_last);
        let is_here = |volume: &Volume| volume.status.attachment(node.metadata.uid).is_some();
        // The scheduler would bring back the plugin of a node that has mounts.
        let has_mounts = node.liveness() == Liveness::Heard && !node.status.storage.volumes.is_empty();
        let has_volumes = has_mounts || context.cache.all().any(is_here);
        let only_plugins_are_left =
            left.iter().all(|(departure, _)| *departure == Departure::ServesVolumes) && !has_volumes;
        for (departure, allocation) in here.iter().filter(|(_, allocation)| allocation.is_wanted()) {
            let mut changed = (*allocation).clone();
            let spec = &mut changed.spec;
            match departure {
                _ if node.spec.drain.is_none() => {
                    spec.eviction.take_if(|cause| *cause == Eviction::Drain);
                }
                Departure::GoesLast if !only_last_are_left => {}
                Departure::ServesVolumes if !only_plugins_are_left => {}
                Departure::Finishes if !is_late => {}
                // Only the controller of a CSI plugin can detach them, and it may have nowhere else to go.
                Departure::Moves if !is_late || (has_volumes && !spec.csi_plugins.is_empty()) => {
                    spec.eviction.get_or_insert(Eviction::Drain);
                }
                _ => {
                    spec.desired = Desired::Stop;
                    spec.stop_reason = StopReason::Drained;
                }
            }
            if changed != **allocation {
                // Writing the node as it is changes nothing, but fails if the drain was called off meanwhile.
                let guard = (!changed.is_wanted()).then(|| Write::update_status(node));
                decision
                    .transactions
                    .push([Write::update(&changed)].into_iter().chain(guard).collect());
            }
        }
        let reported = with_condition(node, &left, context);
        if !decision.transactions.is_empty() {
            // A write to the node would trip the guards, so it comes next time.
            decision.requeue_within(Duration::ZERO);
        } else if reported != *node {
            decision.write(Write::update_status(&reported));
        }
        decision
    }
}

/// The node with its `Drained` condition up to date.
fn with_condition(node: &Node, left: &[(Departure, &Allocation)], context: &Context) -> Node {
    let now = context.clock.wall;
    let mut reported = node.clone();
    let conditions = &mut reported.status.conditions;
    match node.spec.drain {
        None => conditions.remove(ConditionType::Drained),
        Some(_) if left.is_empty() => conditions.set(
            ConditionType::Drained,
            true,
            "Drained",
            remaining_data(node, context),
            now,
        ),
        Some(_) => conditions.set(
            ConditionType::Drained,
            false,
            "Draining",
            progress_message(left, context),
            now,
        ),
    }
    reported
}
