//! Finds the nodes on which starts keep failing that succeed elsewhere.
//!
//! Each namespace is judged alone, or a job that was written to fail there could close a node to everyone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::{Allocation, Kind, Node, NodeProblem, ObjectKey, ProblemReason, Text, V0_2};

use crate::controller::{Change, Context, Decision};
use crate::queue::Queue;

const FAILURES_IN_A_ROW: usize = 3;
/// Only a start can show that the node is well again. It gets the chance after as long as it has been failing.
const SHORTEST_CLOSURE: Duration = Duration::from_secs(60);
const LONGEST_CLOSURE: Duration = Duration::from_secs(600);
const MOST_NAMESPACES: usize = 16;

#[derive(Default)]
pub(super) struct StartFailures {
    /// By node, the allocations that failed to start there, with when that was seen. None if it was before this term.
    failures: BTreeMap<Text, BTreeMap<ObjectKey, Option<Duration>>>,
    /// The same allocations, by job.
    by_job: BTreeSet<Failure>,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Failure {
    job: ObjectKey,
    node: Text,
    allocation: Text,
}

impl StartFailures {
    pub(super) fn on_change(&mut self, allocation: &Allocation, change: &Change, queue: &mut Queue) {
        let key = allocation.metadata.key();
        let job = allocation.job_key();
        let node = &allocation.spec.node_name.0;
        let mut consider = |node: &Text| queue.add((Kind::Node, ObjectKey::global(node)), change.now);
        let entry = Failure {
            job: job.clone(),
            node: node.clone(),
            allocation: key.name.clone(),
        };
        if change
            .cache
            .get::<Allocation>(&key)
            .is_some_and(Allocation::failed_to_start)
        {
            self.failures
                .entry(node.clone())
                .or_default()
                .entry(key)
                .or_insert((!change.is_initial).then_some(change.now));
            self.by_job.insert(entry);
            consider(node);
        } else if self.by_job.remove(&entry) {
            if self
                .failures
                .get_mut(node)
                .is_some_and(|all| all.remove(&key).is_some() && all.is_empty())
            {
                self.failures.remove(node);
            }
        } else if allocation.has_started() {
            let of_job = self.by_job.range(
                Failure {
                    job: job.clone(),
                    ..Failure::default()
                }..,
            );
            let suspects = of_job
                .take_while(|failure| failure.job == job)
                .map(|failure| &failure.node);
            for suspect in suspects {
                consider(suspect);
            }
            if self.failures.contains_key(node) {
                consider(node);
            }
        }
    }

    pub(super) fn problems(&self, node: &Node, context: &Context, decision: &mut Decision) -> Vec<NodeProblem> {
        let cache = context.cache;
        let name = &node.metadata.name;
        if cache.cluster_version < V0_2 {
            return Vec::new();
        }
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for (key, seen_at) in self.failures.get(name).into_iter().flatten() {
            let failed = cache
                .get::<Allocation>(key)
                .filter(|failed| failed.spec.node_uid == node.metadata.uid);
            by_namespace
                .entry(&key.namespace)
                .or_default()
                .extend(failed.map(|failed| (failed, *seen_at)));
        }
        let mut problems = Vec::new();
        for (namespace, mut failures) in by_namespace {
            let started = cache
                .unfinished_on(name)
                .filter(|one| one.metadata.namespace == *namespace && one.has_started());
            let last_success = started.map(|one| one.metadata.creation_timestamp).max().flatten();
            failures
                .retain(|(one, _)| one.metadata.creation_timestamp >= last_success && starts_elsewhere(one, context));
            failures.sort_by_key(|(one, _)| one.metadata.creation_timestamp);
            let (Some((first, _)), Some((last, _))) = (failures.first(), failures.last()) else {
                continue;
            };
            let was_closed = node
                .status
                .failing_starts
                .iter()
                .any(|problem| problem.namespace == *namespace);
            let seen_at = failures.iter().filter_map(|(_, seen_at)| *seen_at).max();
            let Some(seen_at) = seen_at.or(was_closed.then_some(context.healthy_window.since)) else {
                continue;
            };
            let began = first.metadata.creation_timestamp.unwrap_or_default();
            let latest = last.metadata.creation_timestamp.unwrap_or_default();
            let left = (seen_at + latest.since(began).clamp(SHORTEST_CLOSURE, LONGEST_CLOSURE))
                .saturating_sub(context.clock.monotonic);
            if failures.len() >= FAILURES_IN_A_ROW && !left.is_zero() && problems.len() < MOST_NAMESPACES {
                decision.requeue_within(left);
                let message = format!(
                    "starts keep failing here that succeed elsewhere, such as that of {}",
                    last.metadata.key()
                );
                let problem = NodeProblem::new(ProblemReason::StartsFailing, message);
                problems.push(NodeProblem {
                    namespace: namespace.to_string(),
                    ..problem
                });
            }
        }
        problems
    }
}

fn starts_elsewhere(failed: &Allocation, context: &Context) -> bool {
    context.cache.allocations_of(&failed.job_key()).any(|other| {
        (&other.spec.job_version, &other.spec.group) == (&failed.spec.job_version, &failed.spec.group)
            && other.spec.node_name != failed.spec.node_name
            && other.has_started()
    })
}

#[cfg(test)]
mod tests {
    use orch_api::{ConditionType, ControllerName, Liveness, Phase, TaskStatus, Time};

    use super::*;
    use crate::testing::{Harness, allocation, node};

    fn ended(name: &str, node: &str, phase: Phase, created: u64) -> Allocation {
        let mut one = allocation(phase);
        one.metadata.name = name.into();
        one.spec.node_name = node.into();
        one.metadata.creation_timestamp = Some(Time::default() + Duration::from_secs(created));
        let started_at = (phase != Phase::Failed).then(Time::default);
        let finished_at = Some(Time::default());
        one.status.tasks = vec![TaskStatus {
            started_at,
            finished_at,
            ..TaskStatus::default()
        }];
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
            let mut harness = Harness::new(ControllerName::NodeLifecycle);
            harness.cache.cluster_version = V0_2.clone();
            for name in ["n", "other"] {
                harness.put(node(name, Liveness::Heard));
            }
            harness.run_at(1);
            for index in 0..failures {
                harness.put(ended(&format!("failed{index}"), "n", Phase::Failed, index));
            }
            harness.run_at(1);
            for node in other.into_iter().flat_map(|other| [other, "other"]) {
                harness.put(ended(&format!("on-{node}"), node, Phase::Running, 10));
            }
            harness.run_at(1);
            harness.run_at(second);
            let status = &harness.cache.node("n").unwrap().status;
            let namespaces = Vec::from_iter(status.failing_starts.iter().map(|problem| problem.namespace.as_str()));
            assert_eq!(namespaces, Vec::from_iter(is_closed.then_some("default")), "{case}");
            assert_eq!(status.conditions.is_true(ConditionType::Ready), !is_closed, "{case}");
        }
    }
}
