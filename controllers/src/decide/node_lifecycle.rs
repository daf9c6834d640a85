//! Draws the consequences of a node's silence or return: its phase, its allocations' phases, and its strays.

use orch_api::wire::Write;
use orch_api::{
    Allocation, Cluster, ConditionType, ControllerName, Kind, Liveness, Node, NodePhase, Object, ObjectKey, Phase,
    Stray,
};

use super::{Controller, Decision, Notice, Pass};
use crate::engine::{Queue, Subject};

pub(super) struct NodeLifecycle;

impl Controller for NodeLifecycle {
    fn notice(&mut self, notice: &Notice, queue: &mut Queue) {
        let mut consider = |allocation: &Allocation| {
            let is_well = |node: &Node| node.liveness() == Liveness::Heard && node.status.strays.is_empty();
            if !notice.world.node_of(allocation).is_some_and(is_well) {
                queue.add((Kind::Node, ObjectKey::global(&allocation.spec.node_name)), notice.now);
            }
        };
        match notice.object {
            Object::Allocation(allocation) => consider(allocation),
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
            let wanted = wanted_status(node, pass);
            // First the node, so that it is closed to new work before its allocations are touched.
            if wanted != *node {
                let mut writes = vec![Write::update_status(&wanted)];
                if wanted.status.phase == NodePhase::Down && node.status.phase != NodePhase::Down {
                    let message = "the node is silent, and its work is given up".into();
                    writes.push(pass.warning(ControllerName::NodeLifecycle, node, "NodeDown", message));
                }
                decision.transactions.push(writes);
                return decision;
            }
        }
        for allocation in pass.world.unfinished_on(&key.name) {
            reconcile(allocation, node, pass, &mut decision);
        }
        decision
    }
}

fn wanted_status(node: &Node, pass: &Pass) -> Node {
    let (phase, message) = match node.liveness() {
        Liveness::NeverHeard => (NodePhase::Pending, "waiting for its first heartbeat"),
        Liveness::Heard => (NodePhase::Ready, ""),
        Liveness::Held => {
            (NodePhase::Disconnected, "silent, but the fault may not be the node's; its work is not replaced yet")
        }
        Liveness::Expired => (NodePhase::Down, "silent; its work is given up"),
    };
    let mut wanted = node.clone();
    let status = &mut wanted.status;
    status.phase = phase;
    status.conditions.set(
        ConditionType::Ready,
        phase == NodePhase::Ready,
        &format!("{phase:?}"),
        message,
        pass.clock.wall,
    );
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

fn reconcile(allocation: &Allocation, node: Option<&Node>, pass: &Pass, decision: &mut Decision) {
    let now = pass.clock.wall;
    let given_up_at = allocation.status.given_up_at.unwrap_or(now);
    let (phase, message) = match node {
        Some(node) if node.metadata.uid == allocation.spec.node_uid => match node.liveness() {
            Liveness::Heard | Liveness::NeverHeard => return,
            Liveness::Held => (Phase::Unknown, "its node is silent"),
            Liveness::Expired => {
                let lost_after =
                    pass.group_of(allocation).map(|(_, group)| group.disconnect.lost_after.0).unwrap_or_default();
                let left = (given_up_at + lost_after).since(now).min(lost_after);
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
        _ => (Phase::Lost, "its node was deleted"),
    };
    // A hold may be the control plane's own fault, so it does not count towards `lostAfter`.
    let is_held = node.is_some_and(|node| node.liveness() == Liveness::Held) && phase == Phase::Unknown;
    let given_up_at = Some(given_up_at).filter(|_| !is_held);
    let status = &allocation.status;
    if status.phase != Phase::Lost && (status.phase, status.given_up_at) != (phase, given_up_at) {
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
    use orch_api::{Span, Uid};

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
