//! Finds the nodes on which starts keep failing that succeed elsewhere.
//!
//! Each namespace is judged alone, or a job that was written to fail there could close a node to everyone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::{Allocation, Kind, Node, NodeProblem, ObjectKey, Text, V0_2};

use crate::decide::{Decision, Notice, Pass};
use crate::engine::Queue;

const FAILURES_IN_A_ROW: usize = 3;
/// Only a start can show that the node is well again. It gets the chance after as long as it has been failing.
const CLOSED_FOR: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(600));
const MOST_NAMESPACES: usize = 16;

#[derive(Default)]
pub(super) struct Starts {
    /// By node, the allocations that failed to start there, with when that was seen. None if it was before this term.
    failures: BTreeMap<Text, BTreeMap<ObjectKey, Option<Duration>>>,
    /// The job, the node and the name of each of those.
    by_job: BTreeSet<(ObjectKey, Text, Text)>,
}

impl Starts {
    pub(super) fn notice(&mut self, allocation: &Allocation, notice: &Notice, queue: &mut Queue) {
        let (key, job, node) = (allocation.metadata.key(), allocation.job_key(), &allocation.spec.node_name.0);
        let mut consider = |node: &Text| queue.add((Kind::Node, ObjectKey::global(node)), notice.now);
        let entry = (job.clone(), node.clone(), key.name.clone());
        if notice.world.get::<Allocation>(&key).is_some_and(Allocation::failed_to_start) {
            self.failures.entry(node.clone()).or_default().entry(key).or_insert(notice.is_news.then_some(notice.now));
            self.by_job.insert(entry);
            consider(node);
        } else if self.by_job.remove(&entry) {
            if self.failures.get_mut(node).is_some_and(|all| all.remove(&key).is_some() && all.is_empty()) {
                self.failures.remove(node);
            }
        } else if allocation.has_started() {
            let of_job = self.by_job.range((job.clone(), Text::default(), Text::default())..);
            let suspects = of_job.take_while(|(other, ..)| *other == job).map(|(_, node, _)| node);
            suspects.chain(self.failures.contains_key(node).then_some(node)).for_each(consider);
        }
    }

    pub(super) fn judge(&self, node: &Node, pass: &Pass, decision: &mut Decision) -> Vec<NodeProblem> {
        let (world, name) = (pass.world, &node.metadata.name);
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for (key, seen_at) in self.failures.get(name).into_iter().flatten().filter(|_| world.cluster_version >= V0_2) {
            let failed = world.get::<Allocation>(key).filter(|failed| failed.spec.node_uid == node.metadata.uid);
            by_namespace.entry(&key.namespace).or_default().extend(failed.map(|failed| (failed, *seen_at)));
        }
        let mut problems = Vec::new();
        for (namespace, mut failures) in by_namespace {
            let started =
                world.unfinished_on(name).filter(|one| one.metadata.namespace == *namespace && one.has_started());
            let last_success = started.map(|one| one.metadata.creation_timestamp).max().flatten();
            failures.retain(|(one, _)| one.metadata.creation_timestamp >= last_success && starts_elsewhere(one, pass));
            failures.sort_by_key(|(one, _)| one.metadata.creation_timestamp);
            let (Some((first, _)), Some((last, _))) = (failures.first(), failures.last()) else { continue };
            let was_closed = node.status.failing_starts.iter().any(|problem| problem.namespace == *namespace);
            let seen_at = failures.iter().filter_map(|(_, seen_at)| *seen_at).max();
            let Some(seen_at) = seen_at.or(was_closed.then_some(pass.listening.since)) else { continue };
            let [began, latest] = [first, last].map(|one| one.metadata.creation_timestamp.unwrap_or_default());
            let left =
                (seen_at + latest.since(began).clamp(CLOSED_FOR.0, CLOSED_FOR.1)).saturating_sub(pass.clock.monotonic);
            if failures.len() >= FAILURES_IN_A_ROW && !left.is_zero() && problems.len() < MOST_NAMESPACES {
                decision.again_within(left);
                let message =
                    format!("starts keep failing here that succeed elsewhere, such as that of {}", last.metadata.key());
                let problem = NodeProblem::new(NodeProblem::STARTS_FAILING, message);
                problems.push(NodeProblem { namespace: namespace.to_string(), ..problem });
            }
        }
        problems
    }
}

fn starts_elsewhere(failed: &Allocation, pass: &Pass) -> bool {
    pass.world.allocations_of(&failed.job_key()).any(|other| {
        (&other.spec.job_version, &other.spec.group) == (&failed.spec.job_version, &failed.spec.group)
            && other.spec.node_name != failed.spec.node_name
            && other.has_started()
    })
}

#[cfg(test)]
mod tests {
    use orch_api::{ConditionType, ControllerName, Liveness, Phase, TaskStatus, Time};

    use super::*;
    use crate::decide::testing::{Bench, allocation, node};

    fn ended(name: &str, node: &str, phase: Phase, created: u64) -> Allocation {
        let mut one = allocation(phase);
        (one.metadata.name, one.spec.node_name) = (name.into(), node.into());
        one.metadata.creation_timestamp = Some(Time::default() + Duration::from_secs(created));
        let (started_at, finished_at) =
            (Some(Time::default()).filter(|_| phase != Phase::Failed), Some(Time::default()));
        one.status.tasks = vec![TaskStatus { started_at, finished_at, ..TaskStatus::default() }];
        one
    }

    #[test]
    fn a_node_is_closed_for_a_while_by_three_failed_starts_of_what_starts_elsewhere() {
        for (case, failures, other, second, is_closed) in [
            ("three", 3, Some("other"), 60, true),
            ("a minute later", 3, Some("other"), 61, false),
            ("two", 2, Some("other"), 1, false),
            ("it starts nowhere", 9, None, 1, false),
            ("one has started there since", 3, Some("n"), 1, false),
        ] {
            let mut bench = Bench::new(ControllerName::NodeLifecycle);
            bench.world.cluster_version = V0_2.clone();
            ["n", "other"].into_iter().for_each(|name| bench.put(node(name, Liveness::Heard)));
            bench.run_at(1);
            (0..failures).for_each(|index| bench.put(ended(&format!("failed{index}"), "n", Phase::Failed, index)));
            bench.run_at(1);
            for node in other.into_iter().flat_map(|other| [other, "other"]) {
                bench.put(ended(&format!("on-{node}"), node, Phase::Running, 10));
            }
            bench.run_at(1);
            bench.run_at(second);
            let status = &bench.world.node("n").unwrap().status;
            let namespaces = Vec::from_iter(status.failing_starts.iter().map(|problem| problem.namespace.as_str()));
            assert_eq!(namespaces, Vec::from_iter(is_closed.then_some("default")), "{case}");
            assert_eq!(status.conditions.is_true(ConditionType::Ready), !is_closed, "{case}");
        }
    }
}
