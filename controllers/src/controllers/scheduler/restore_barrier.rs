//! After a restore, placement waits for the nodes to return, so that work does not pile onto the first.
//!
//! The wait is short: `heartbeat-expiry` gives up unconfirmed nodes one TTL after the last that did return.

use std::collections::BTreeSet;
use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::{Allocation, ConditionType, Job, Kind, Liveness, Node, NodeName, Object, Resource, StopReason};

use crate::cache::Cache;
use crate::controller::{Change, Context, Controller, Decision};
use crate::queue::{Queue, Subject};

/// A newcomer that takes over a name is absent for a moment, between the old Node and its own.
const QUIET: Duration = Duration::from_secs(1);
/// How long nodes that have enrolled, or have been heard, get to finish their first report, and to stop what the
/// snapshot does not want.
const REPORT_GRACE: Duration = Duration::from_secs(10);

/// Stands in front of the scheduler, and leaves out each decision that would place something too early, or stop
/// something to make way for it.
#[derive(Default)]
pub(crate) struct RestoreBarrier<C> {
    scheduler: C,
    nodes: ReturningNodes,
    postponed: BTreeSet<Subject>,
}

impl<C: Controller> Controller for RestoreBarrier<C> {
    fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        if let Object::Node(node) = change.object {
            self.nodes
                .on_change(node.name(), change.cache.node(&node.metadata.name));
        }
        self.scheduler.on_change(change, queue);
    }

    fn begin_round(&mut self, cache: &Cache, queue: &mut Queue, now: Duration) {
        // Renewals of the lease see to it that this is called often enough.
        self.nodes.advance(now);
        if !self.nodes.are_awaited {
            for subject in std::mem::take(&mut self.postponed) {
                queue.add(subject, now);
            }
        }
        self.scheduler.begin_round(cache, queue, now);
    }

    fn priority(&self, subject: &Subject, cache: &Cache) -> u8 {
        self.scheduler.priority(subject, cache)
    }

    fn report_unreadable(&mut self, subject: &Subject, context: &Context) -> Option<Write> {
        self.scheduler.report_unreadable(subject, context)
    }

    fn reconcile(&mut self, subject: &Subject, context: &mut Context) -> Decision {
        let decision = self.scheduler.reconcile(subject, context);
        if !self.nodes.are_awaited || !decision.transactions.iter().flatten().any(is_part_of_placing) {
            return decision;
        }
        self.postponed.insert(subject.clone());
        let (_, key) = subject;
        let mut decision = Decision::default();
        if let Some(job) = context.cache.get::<Job>(key) {
            let mut updated = job.clone();
            let message = "placement waits for the nodes to return after a restore";
            updated
                .status
                .conditions
                .set(ConditionType::Ready, false, "Restoring", message, context.clock.wall);
            if updated.status != job.status {
                decision.write(Write::update_status(&updated));
            }
        }
        decision
    }
}

/// The nodes that are still away may have room for all, and an instance that gives way would wait for its successor.
fn is_part_of_placing(write: &Write) -> bool {
    let gives_way = |one: Allocation| {
        matches!(
            one.spec.stop_reason,
            StopReason::Preempted | StopReason::Updated | StopReason::Evicted
        )
    };
    let written = || Allocation::from_json(write.body.as_ref()?.get().as_bytes()).ok();
    write.resource == Kind::Allocation && (write.action == Action::Create || written().is_some_and(gives_way))
}

#[derive(Default)]
struct ReturningNodes {
    unconfirmed: BTreeSet<NodeName>,
    arriving: BTreeSet<NodeName>,
    are_awaited: bool,
    /// When the last of the unconfirmed was heard or given up.
    all_known_at: Option<Duration>,
}

impl ReturningNodes {
    /// `node` is None once it is deleted.
    fn on_change(&mut self, name: NodeName, node: Option<&Node>) {
        let is_arriving = |node: &Node| {
            let status = &node.status;
            let is_open = !status.awaiting_report
                && status.strays_to_stop.is_empty()
                && status.conditions.is_true(ConditionType::Ready);
            matches!(node.liveness(), Liveness::NeverHeard | Liveness::Heard) && !is_open
        };
        self.unconfirmed.remove(&name);
        self.arriving.remove(&name);
        if node.is_some_and(Node::is_unconfirmed) {
            self.unconfirmed.insert(name);
            self.are_awaited = true;
            self.all_known_at = None;
        } else if node.is_some_and(is_arriving) {
            self.arriving.insert(name);
        }
    }

    fn advance(&mut self, now: Duration) {
        if self.are_awaited && self.unconfirmed.is_empty() {
            let grace = if self.arriving.is_empty() { QUIET } else { REPORT_GRACE };
            self.are_awaited = now < *self.all_known_at.get_or_insert(now) + grace;
        }
    }
}

#[cfg(test)]
mod tests {
    use orch_api::{Bytes, ControllerName, Cpu, JobVersion, Resources, Task, Time, Uid};

    use super::*;
    use crate::testing;
    use crate::testing::Harness;

    #[test]
    fn the_wait_ends_soon_after_the_last_node_is_accounted_for() {
        let mut unconfirmed = Node::default();
        unconfirmed.set_unconfirmed("", Time::default());
        for (case, successor, ends_at) in [("deleted", None, 101), ("never reports", Some(Node::default()), 110)] {
            let mut nodes = ReturningNodes::default();
            nodes.on_change("a".into(), Some(&unconfirmed));
            for second in 0..200 {
                if second == 100 {
                    nodes.on_change("a".into(), successor.as_ref());
                }
                nodes.advance(Duration::from_secs(second));
                assert_eq!(nodes.are_awaited, second < ends_at, "{case} at {second}");
            }
        }
    }

    #[test]
    fn nothing_is_preempted_on_the_first_node_to_return() {
        let open = |name, id| {
            let mut node = testing::node(name, Liveness::Heard);
            node.metadata.uid = Uid::from_random_bits(id);
            node.status.capacity = Resources {
                cpu: Cpu(1000),
                memory: Bytes(8 << 30),
            };
            node.status.drivers = vec!["process".into()];
            node.status
                .conditions
                .set(ConditionType::Ready, true, "", "", Time::default());
            node
        };
        let submit = |harness: &mut Harness, name: &str, priority, second| {
            let mut task = Task {
                command: vec!["sleep".into()],
                ..Task::default()
            };
            task.resources.cpu = Cpu(1000);
            let mut job = testing::job(|group| {
                group.count = 1;
                group.tasks = vec![task];
            });
            job.metadata.name = name.into();
            job.spec.priority = priority;
            harness.put(JobVersion::of(&job));
            harness.put(job);
            harness.run_at(second);
        };
        let wanted = |harness: &Harness| -> Vec<String> {
            let all = harness.cache.all::<Allocation>();
            let wanted = all.filter(|one: &&Allocation| one.is_wanted());
            wanted
                .map(|one| format!("{}@{}", one.spec.job, one.spec.node_name))
                .collect()
        };
        let mut harness = Harness::new(ControllerName::Scheduler);
        let mut away = open("late", 2);
        harness.put(open("early", 1));
        submit(&mut harness, "low", 10, 0);
        away.set_unconfirmed("", Time::default());
        harness.put(away);
        submit(&mut harness, "high", 90, 1);
        assert_eq!(wanted(&harness), ["low@early"]);
        harness.put(open("late", 2));
        for second in 2..4 {
            harness.run_at(second);
        }
        assert_eq!(wanted(&harness), ["high@late", "low@early"]);
    }
}
