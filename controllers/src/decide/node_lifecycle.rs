//! Draws the consequences of a node's silence or return: its phase, its allocations' phases, and its strays.

mod starts;

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{
    Allocation, Cluster, ConditionType, ControllerName, Kind, Liveness, Node, NodePhase, NodeProblem, Object,
    ObjectKey, Phase, StopReason, Stray, Text, Uid,
};

use self::starts::Starts;
use super::{Controller, Decision, Notice, Pass};
use crate::engine::{Queue, Subject};

/// How long the agent of a deleted Node has to show that its machine is not off. It covers two heartbeats of the
/// largest cluster.
const DELETION_GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct NodeLifecycle {
    /// For a name that has allocations of an earlier Node: the Node that has it now, and since when.
    deletions: BTreeMap<Text, (Option<Uid>, Duration)>,
    starts: Starts,
}

impl NodeLifecycle {
    /// What is left of the grace. Only time in which a heartbeat would have been heard counts.
    fn grace_left(&mut self, name: &Text, node: Option<&Node>, pass: &Pass) -> Duration {
        let (uid, now) = (node.map(|node| node.metadata.uid), pass.clock.monotonic);
        let known = self.deletions.remove(name).filter(|(known, _)| *known == uid);
        let is_orphan = |one: &Allocation| Some(one.spec.node_uid) != uid && one.status.phase != Phase::Lost;
        if !pass.world.unfinished_on(name).any(is_orphan) {
            return Duration::ZERO;
        }
        let (_, since) = *self.deletions.entry(name.clone()).or_insert(known.unwrap_or((uid, now)));
        (since.max(pass.listening.since) + DELETION_GRACE).saturating_sub(pass.listening.until)
    }
}

impl Controller for NodeLifecycle {
    fn notice(&mut self, notice: &Notice, queue: &mut Queue) {
        let mut consider = |allocation: &Allocation| {
            let is_well = |node: &Node| node.liveness() == Liveness::Heard && node.status.strays.is_empty();
            if !notice.world.node_of(allocation).is_some_and(is_well) {
                queue.add((Kind::Node, ObjectKey::global(&allocation.spec.node_name)), notice.now);
            }
        };
        match notice.object {
            Object::Allocation(allocation) => {
                consider(allocation);
                self.starts.notice(allocation, notice, queue);
            }
            Object::Job(job) if notice.is_news && notice.is_new_spec() => {
                notice.world.allocations_of(&job.metadata.key()).for_each(consider)
            }
            Object::Node(_) => queue.add(notice.subject(), notice.now),
            _ => {}
        }
    }

    fn decide(&mut self, (_, key): &Subject, pass: &mut Pass) -> Decision {
        let mut decision = Decision::default();
        let node = pass.world.node(&key.name);
        if let Some(node) = node {
            let failing_starts = self.starts.judge(node, pass, &mut decision);
            let wanted = wanted_status(node, failing_starts, pass);
            // First the node, so that it is closed to new work before its allocations are touched.
            if wanted != *node {
                let mut writes = vec![Write::update_status(&wanted)];
                if wanted.status.phase == NodePhase::Down && node.status.phase != NodePhase::Down {
                    let message = "the node is silent, and its work is given up".into();
                    writes.push(pass.warning(ControllerName::NodeLifecycle, node, "NodeDown", message));
                }
                let shown = node.status.conditions.get(ConditionType::Ready).map(|ready| &ready.reason);
                if let Some(problem) = wanted.sickness().filter(|problem| Some(&problem.reason) != shown) {
                    writes.push(pass.warning(ControllerName::NodeLifecycle, node, "NodeSick", problem.message.clone()));
                }
                decision.transactions.push(writes);
                return decision;
            }
        }
        let grace_left = self.grace_left(&key.name, node, pass);
        for allocation in pass.world.unfinished_on(&key.name) {
            if may_write_off(allocation, node, pass) {
                let mut ended = allocation.clone();
                ended.stop(StopReason::Fenced);
                // Writing the node as it is changes nothing, but fails if it has been heard meanwhile.
                let guard = node.map(Write::update_status);
                decision.transactions.push([Write::update(&ended)].into_iter().chain(guard).collect());
            } else {
                reconcile(allocation, node, grace_left, pass, &mut decision);
            }
        }
        decision
    }
}

fn wanted_status(node: &Node, failing_starts: Vec<NodeProblem>, pass: &Pass) -> Node {
    let (phase, message) = match node.liveness() {
        Liveness::NeverHeard => (NodePhase::Pending, "waiting for its first heartbeat"),
        Liveness::Heard => (NodePhase::Ready, ""),
        Liveness::Held => {
            (NodePhase::Disconnected, "silent, but the fault may not be the node's; its work is not replaced yet")
        }
        Liveness::Expired => (NodePhase::Down, "silent; its work is given up"),
    };
    let mut wanted = node.clone();
    (wanted.status.phase, wanted.status.failing_starts) = (phase, failing_starts);
    let (is_ready, reason, message) = match wanted.sickness() {
        Some(first) => {
            (false, first.reason.clone(), Vec::from_iter(wanted.problems().map(|it| &*it.message)).join("; "))
        }
        None => (phase == NodePhase::Ready, format!("{phase:?}"), message.into()),
    };
    let status = &mut wanted.status;
    status.conditions.set(ConditionType::Ready, is_ready, &reason, message, pass.clock.wall);
    // A stand-in has no agent that could report.
    status.awaiting_report |=
        matches!(phase, NodePhase::Disconnected | NodePhase::Down) && !node.spec.enrolment.is_empty();
    status.strays_to_stop =
        node.status.strays.iter().filter(|stray| must_stop(stray, node, pass)).map(|stray| stray.uid).collect();
    wanted
}

/// A cluster that was rebuilt empty knows nothing of what runs, so it may stop only what it placed itself.
fn must_stop(stray: &Stray, node: &Node, pass: &Pass) -> bool {
    let cluster = pass.world.get::<Cluster>(&ObjectKey::global(Cluster::NAME));
    let known = pass.world.get::<Allocation>(&ObjectKey::new(&stray.namespace, &stray.name));
    let can_adopt = |known: &Allocation| {
        known.metadata.uid == stray.uid && known.spec.node_name == node.name() && !known.status.phase.is_finished()
    };
    cluster.is_some_and(|cluster| cluster.metadata.uid == stray.cluster_id) && !known.is_some_and(can_adopt)
}

/// Whether its successor waits until it is known to have ended. Without its group, that cannot be ruled out.
fn is_waited_for(allocation: &Allocation, pass: &Pass) -> bool {
    pass.group_of(allocation).is_none_or(|(_, group)| group.never_runs_twice())
}

/// Whether it cannot be running, though its own node has not said so. `node` is the one that has its node's name.
fn may_write_off(allocation: &Allocation, node: Option<&Node>, pass: &Pass) -> bool {
    let has_outlived = allocation.has_outlived_its_node();
    let is_off = match node {
        Some(node) if node.is_fenced() => true,
        Some(node) if node.metadata.uid == allocation.spec.node_uid => false,
        Some(node) if node.status.strays.iter().any(|stray| stray.uid == allocation.metadata.uid) => false,
        // Its agent has enrolled again, and has not brought it back.
        Some(node) if node.liveness() == Liveness::Heard && !node.status.awaiting_report => true,
        // To delete a node is to say that it is off, but `replace: false` takes only a fence for that.
        _ => {
            allocation.status.given_up_at.is_some()
                && pass.group_of(allocation).is_none_or(|(_, group)| group.disconnect.replace)
        }
    };
    is_off
        && allocation.status.phase.is_in_doubt()
        && !allocation.is_written_off()
        && (has_outlived || is_waited_for(allocation, pass))
}

fn reconcile(allocation: &Allocation, node: Option<&Node>, grace_left: Duration, pass: &Pass, decision: &mut Decision) {
    let now = pass.clock.wall;
    let given_up_at = allocation.status.given_up_at.unwrap_or(now);
    let (phase, message) = match node {
        Some(node) if node.metadata.uid == allocation.spec.node_uid => match node.liveness() {
            Liveness::Heard | Liveness::NeverHeard => return,
            Liveness::Held => (Phase::Unknown, "its node is silent"),
            Liveness::Expired => {
                let lost_after =
                    pass.group_of(allocation).map(|(_, group)| group.disconnect.lost_after.0).unwrap_or_default();
                let left = pass.left(given_up_at, lost_after);
                if !left.is_zero() {
                    decision.again_within(left);
                }
                (if left.is_zero() { Phase::Lost } else { Phase::Unknown }, "its node is silent")
            }
        },
        // The Node was deleted, and its agent has enrolled again with the allocation still running.
        // Only a node that has been heard can expire, so one that has not is given nothing.
        Some(node)
            if node.liveness() == Liveness::Heard
                && node.status.strays.iter().any(|stray| stray.uid == allocation.metadata.uid) =>
        {
            let mut adopted = allocation.clone();
            adopted.spec.node_uid = node.metadata.uid;
            return decision.write(Write::update(&adopted));
        }
        _ if !grace_left.is_zero()
            && allocation.status.given_up_at.is_none()
            && (is_waited_for(allocation, pass) || !allocation.spec.volumes.is_empty()) =>
        {
            decision.again_within(grace_left.max(Duration::from_millis(250)));
            (Phase::Unknown, "its node was deleted")
        }
        _ => (Phase::Lost, "its node was deleted"),
    };
    // A hold may be the control plane's own fault, so it does not count towards `lostAfter`.
    let is_held = pass.world.node_of(allocation).is_none_or(|node| node.liveness() == Liveness::Held);
    let given_up_at = Some(given_up_at).filter(|_| !is_held || phase == Phase::Lost);
    let status = &allocation.status;
    // One that outlived its node, and was adopted, is given up along with the new one.
    let is_settled =
        status.phase == Phase::Lost && (status.given_up_at.is_some() || pass.world.node_of(allocation).is_none());
    if !is_settled && (status.phase, status.given_up_at) != (phase, given_up_at) {
        let mut marked = allocation.clone();
        (marked.status.phase, marked.status.message, marked.status.given_up_at) = (phase, message.into(), given_up_at);
        // Writing the node as it is changes nothing, but fails if it has been heard meanwhile.
        decision
            .transactions
            .push([Write::update_status(&marked)].into_iter().chain(node.map(Write::update_status)).collect());
    }
}

#[cfg(test)]
mod tests {
    use orch_api::Span;

    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn an_allocation_is_unknown_until_its_node_has_been_given_up_for_lost_after() {
        for (liveness, lost_after, at_once, after_a_minute) in [
            (Liveness::Heard, 0, Phase::Running, Phase::Running),
            (Liveness::Held, 0, Phase::Unknown, Phase::Unknown),
            (Liveness::Expired, 0, Phase::Lost, Phase::Lost),
            (Liveness::Expired, 60, Phase::Unknown, Phase::Lost),
            (Liveness::Expired, 61, Phase::Unknown, Phase::Unknown),
        ] {
            let mut bench = Bench::new(ControllerName::NodeLifecycle);
            bench.put(job(|group| group.disconnect.lost_after = Span::seconds(lost_after)));
            bench.put(node("n", liveness));
            bench.put(allocation(Phase::Running));
            for (second, phase) in [(0, at_once), (60, after_a_minute)] {
                bench.run_at(second);
                assert_eq!(bench.allocation().status.phase, phase, "{liveness:?} {lost_after} at {second}");
            }
        }
    }

    #[test]
    fn exclusive_work_is_written_off_by_a_fence_or_by_a_deletion_that_its_agent_does_not_contradict() {
        let exclusive = |replace| job(|group| (group.exclusive, group.disconnect.replace) = (Some(true), replace));
        let silent = node("n", Liveness::Expired);
        let mut fenced = silent.clone();
        fenced.spec.fenced_silence = silent.silent_since();
        for (case, node, phase, replace, written_off_at) in [
            ("silent", Some(silent), Phase::Running, true, None),
            ("fenced", Some(fenced), Phase::Running, false, Some(0)),
            ("deleted", None, Phase::Running, true, Some(10)),
            ("deleted, and heard since", None, Phase::Lost, true, None),
            ("deleted, with replace: false", None, Phase::Running, false, None),
        ] {
            let mut bench = Bench::new(ControllerName::NodeLifecycle);
            bench.put(exclusive(replace));
            node.into_iter().for_each(|node| bench.put(node));
            bench.put(allocation(phase));
            let first = [0, 9, 10, 9999].into_iter().find(|second| {
                bench.run_at(*second);
                bench.allocation().is_written_off()
            });
            assert_eq!(first, written_off_at, "{case}");
        }
    }

    #[test]
    fn a_hold_does_not_count_towards_lost_after() {
        let mut bench = Bench::new(ControllerName::NodeLifecycle);
        bench.put(job(|group| group.disconnect.lost_after = Span::seconds(60)));
        bench.put(allocation(Phase::Running));
        for (second, liveness, phase) in [
            (0, Liveness::Held, Phase::Unknown),
            (100, Liveness::Expired, Phase::Unknown),
            (160, Liveness::Expired, Phase::Lost),
        ] {
            bench.put(node("n", liveness));
            bench.run_at(second);
            assert_eq!(bench.allocation().status.phase, phase, "at {second}");
        }
    }

    #[test]
    fn a_stray_is_adopted_if_known_and_stopped_only_by_the_cluster_that_placed_it() {
        let [ours, theirs, forgotten, foreign, renewed] = [1, 2, 3, 4, 5].map(Uid::from_random_bits);
        let mut bench = Bench::new(ControllerName::NodeLifecycle);
        let mut cluster = Cluster::default();
        (cluster.metadata.name, cluster.metadata.uid) = (Cluster::NAME.into(), ours);
        let known = allocation(Phase::Lost);
        let stray = |name: &str, uid, cluster_id| Stray {
            namespace: "default".into(),
            name: name.into(),
            uid,
            cluster_id,
            ..Stray::default()
        };
        let mut node = node("n", Liveness::Heard);
        node.metadata.uid = renewed;
        node.status.strays =
            vec![stray("a", known.metadata.uid, ours), stray("b", forgotten, ours), stray("c", foreign, theirs)];
        bench.put(cluster);
        bench.put(known);
        let mut unheard = node.clone();
        unheard.status.conditions = Default::default();
        bench.put(unheard);
        bench.run_at(0);
        assert_ne!(bench.allocation().spec.node_uid, renewed);
        bench.put(node);
        bench.run_at(0);
        assert_eq!(bench.allocation().spec.node_uid, renewed);
        assert_eq!(bench.world.node("n").unwrap().status.strays_to_stop, [forgotten]);
    }
}
