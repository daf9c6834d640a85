//! After a restore, placement waits for the nodes to return, so that work does not pile onto the first.
//!
//! The wait is short: `heartbeat-expiry` gives up unconfirmed nodes one TTL after the last that did return.

use std::collections::BTreeSet;
use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::{Allocation, ConditionType, Job, Kind, Liveness, Node, NodeName, Object, StopReason};

use super::{Controller, Decision, Notice, Pass};
use crate::engine::{Queue, Subject, World};

/// A newcomer that takes over a name is absent for a moment, between the old Node and its own.
const QUIET: Duration = Duration::from_secs(1);
/// How long nodes that have enrolled, or have been heard, get to finish their first report, and to stop what the
/// snapshot does not want.
const REPORT_PATIENCE: Duration = Duration::from_secs(10);

/// Stands in front of the scheduler, and leaves out each decision that would place something too early, or stop
/// something to make way for it.
#[derive(Default)]
pub(super) struct Homecoming<C> {
    scheduler: C,
    nodes: Nodes,
    held: BTreeSet<Subject>,
}

impl<C: Controller> Controller for Homecoming<C> {
    fn notice(&mut self, notice: &Notice, queue: &mut Queue) {
        if let Object::Node(node) = notice.object {
            self.nodes.notice(node.name(), notice.world.node(&node.metadata.name));
        }
        self.scheduler.notice(notice, queue);
    }

    fn begin(&mut self, world: &World, queue: &mut Queue, now: Duration) {
        // Renewals of the lease see to it that this is called often enough.
        self.nodes.advance(now);
        if !self.nodes.are_awaited {
            std::mem::take(&mut self.held).into_iter().for_each(|subject| queue.add(subject, now));
        }
        self.scheduler.begin(world, queue, now);
    }

    fn priority(&self, subject: &Subject, world: &World) -> u8 {
        self.scheduler.priority(subject, world)
    }

    fn set_aside(&mut self, subject: &Subject, pass: &Pass) -> Option<Write> {
        self.scheduler.set_aside(subject, pass)
    }

    fn decide(&mut self, subject: &Subject, pass: &mut Pass) -> Decision {
        let decision = self.scheduler.decide(subject, pass);
        if !self.nodes.are_awaited || !decision.transactions.iter().flatten().any(is_part_of_placing) {
            return decision;
        }
        self.held.insert(subject.clone());
        let mut decision = Decision::default();
        if let Some(job) = pass.world.get::<Job>(&subject.1) {
            let (mut told, message) = (job.clone(), "placement waits for the nodes to return after a restore");
            told.status.conditions.set(ConditionType::Ready, false, "Restoring", message, pass.clock.wall);
            if told.status != job.status {
                decision.write(Write::update_status(&told));
            }
        }
        decision
    }
}

/// The nodes that are still away may have room for all, and an instance that gives way would wait for its successor.
fn is_part_of_placing(write: &Write) -> bool {
    let gives_way = |one: Allocation| {
        matches!(one.spec.stop_reason, StopReason::Preempted | StopReason::Updated | StopReason::Evicted)
    };
    let written = || serde_json::from_str(write.body.as_ref()?.get()).ok();
    write.resource == Kind::Allocation && (write.action == Action::Create || written().is_some_and(gives_way))
}

#[derive(Default)]
struct Nodes {
    unconfirmed: BTreeSet<NodeName>,
    arriving: BTreeSet<NodeName>,
    are_awaited: bool,
    /// When the last of the unconfirmed was heard or given up.
    all_known_at: Option<Duration>,
}

impl Nodes {
    /// `node` is None once it is deleted.
    fn notice(&mut self, name: NodeName, node: Option<&Node>) {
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
            (self.are_awaited, self.all_known_at) = (true, None);
        } else if node.is_some_and(is_arriving) {
            self.arriving.insert(name);
        }
    }

    fn advance(&mut self, now: Duration) {
        if self.are_awaited && self.unconfirmed.is_empty() {
            let patience = if self.arriving.is_empty() { QUIET } else { REPORT_PATIENCE };
            self.are_awaited = now < *self.all_known_at.get_or_insert(now) + patience;
        }
    }
}

#[cfg(test)]
mod tests {
    use orch_api::{Bytes, ControllerName, Cpu, JobVersion, Resources, Task, Time, Uid};

    use super::*;
    use crate::decide::testing::{self, Bench};

    #[test]
    fn the_wait_ends_soon_after_the_last_node_is_accounted_for() {
        let mut unconfirmed = Node::default();
        unconfirmed.set_unconfirmed("", Time::default());
        for (case, successor, ends_at) in [("deleted", None, 101), ("never reports", Some(Node::default()), 110)] {
            let mut nodes = Nodes::default();
            nodes.notice("a".into(), Some(&unconfirmed));
            for second in 0..200 {
                if second == 100 {
                    nodes.notice("a".into(), successor.as_ref());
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
            node.status.capacity = Resources { cpu: Cpu(1000), memory: Bytes(8 << 30) };
            node.status.drivers = vec!["process".into()];
            node.status.conditions.set(ConditionType::Ready, true, "", "", Time::default());
            node
        };
        let submit = |bench: &mut Bench, name: &str, priority, second| {
            let mut task = Task { command: vec!["sleep".into()], ..Task::default() };
            task.resources.cpu = Cpu(1000);
            let mut job = testing::job(|group| (group.count, group.tasks) = (1, vec![task]));
            (job.metadata.name, job.spec.priority) = (name.into(), priority);
            bench.put(JobVersion::of(&job));
            bench.put(job);
            bench.run_at(second);
        };
        let wanted = |bench: &Bench| -> Vec<String> {
            let all = bench.world.within(Kind::Allocation, "default").filter_map(|object| object.try_into().ok());
            let wanted = all.filter(|one: &&Allocation| one.is_wanted());
            wanted.map(|one| format!("{}@{}", one.spec.job, one.spec.node_name)).collect()
        };
        let (mut bench, mut away) = (Bench::new(ControllerName::Scheduler), open("late", 2));
        bench.put(open("early", 1));
        submit(&mut bench, "low", 10, 0);
        away.set_unconfirmed("", Time::default());
        bench.put(away);
        submit(&mut bench, "high", 90, 1);
        assert_eq!(wanted(&bench), ["low@early"]);
        bench.put(open("late", 2));
        (2..4).for_each(|second| bench.run_at(second));
        assert_eq!(wanted(&bench), ["high@late", "low@early"]);
    }
}
