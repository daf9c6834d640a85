//! Empties the nodes that have `spec.drain`. It says what must leave; the scheduler moves services at a safe pace.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{
    Allocation, ConditionType, CsiPlugin, Desired, Eviction, FolderUse, Job, JobType, Kind, Liveness, Node, Object,
    ObjectKey, Phase, StopReason, Text, Time, Volume,
};

use super::{Controller, Decision, Notice, Pass};
use crate::engine::{Queue, Subject};

/// How many allocations the progress message names.
const NAMED: usize = 5;

#[derive(Default)]
pub(super) struct Drainer {
    /// When each deadline was first seen that came in this term. None until its node is decided on.
    ordered_at: BTreeMap<Text, Option<Time>>,
}

impl Drainer {
    /// A deadline says how long a drain may take from when it was ordered, whatever the clock shows later.
    fn time_left(&mut self, node: &Node, pass: &Pass) -> Option<Duration> {
        let (deadline, now) = (deadline_of(node)?, pass.clock.wall);
        let began = node.status.conditions.get(ConditionType::Drained).map(|it| it.last_transition_time);
        let ordered_at = self.ordered_at.get_mut(&node.metadata.name).map(|at| *at.get_or_insert(now));
        let ordered_at = ordered_at.or(began).unwrap_or(now);
        Some(pass.left(ordered_at, deadline.since(ordered_at)))
    }
}

fn deadline_of(node: &Node) -> Option<Time> {
    node.spec.drain.as_ref()?.deadline
}

/// How an allocation leaves, in the order in which they do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Moves,
    Finishes,
    /// Other work may rely on it to the end.
    GoesLast,
    /// A CSI node plugin stays until all else has gone, and the node's volumes are detached.
    ServesVolumes,
}

impl Controller for Drainer {
    fn notice(&mut self, notice: &Notice, queue: &mut Queue) {
        let is_draining = |node: &Node| node.spec.drain.is_some();
        match notice.object {
            Object::Node(node) => {
                let deadline = notice.world.node(&node.metadata.name).and_then(deadline_of);
                if deadline.is_none() {
                    self.ordered_at.remove(&node.metadata.name);
                } else if matches!(notice.old, Some(Object::Node(old)) if deadline_of(old) != deadline) {
                    self.ordered_at.insert(node.metadata.name.clone(), None);
                }
                let was_draining = matches!(notice.old, Some(Object::Node(old)) if is_draining(old));
                if was_draining || is_draining(node) || node.status.conditions.get(ConditionType::Drained).is_some() {
                    queue.add(notice.subject(), notice.now);
                }
            }
            Object::Allocation(one)
                if one.spec.eviction == Some(Eviction::Drain) || notice.world.node_of(one).is_some_and(is_draining) =>
            {
                queue.add((Kind::Node, ObjectKey::global(&one.spec.node_name)), notice.now)
            }
            Object::Volume(volume) => {
                let old = notice.old.and_then(|old| <&Volume>::try_from(old).ok());
                let nodes = old.into_iter().chain([&**volume]).flat_map(Volume::nodes);
                for name in nodes.filter(|name| notice.world.node(name).is_some_and(is_draining)) {
                    queue.add((Kind::Node, ObjectKey::global(name)), notice.now);
                }
            }
            _ => {}
        }
    }

    fn decide(&mut self, (_, key): &Subject, pass: &mut Pass) -> Decision {
        let mut decision = Decision::default();
        let Some(node) = pass.world.node(&key.name) else { return decision };
        let now = pass.clock.wall;
        let here = pass.world.unfinished_on(&key.name).filter(|one| one.spec.node_uid == node.metadata.uid);
        let mut here: Vec<_> = here.map(|allocation| (exit(allocation, pass), allocation)).collect();
        here.sort_by_key(|(exit, _)| *exit);
        // A lost allocation will not report that it has ended.
        let left: Vec<_> = here.iter().copied().filter(|(_, one)| one.status.phase != Phase::Lost).collect();
        let time_left = self.time_left(node, pass);
        let is_late = time_left.is_some_and(|left| left.is_zero());
        decision.again_in = time_left.filter(|_| !is_late && !here.is_empty());
        let only_last_are_left = left.iter().all(|(exit, _)| *exit >= Exit::GoesLast);
        let is_here = |volume: &Volume| volume.status.attachment(node.metadata.uid).is_some();
        // The scheduler would bring back the plugin of a node that has mounts.
        let has_mounts = node.liveness() == Liveness::Heard && !node.status.storage.volumes.is_empty();
        let only_plugins_are_left =
            left.iter().all(|(exit, _)| *exit == Exit::ServesVolumes) && !has_mounts && !pass.world.all().any(is_here);
        for (exit, allocation) in here.iter().filter(|(_, allocation)| allocation.is_wanted()) {
            let mut changed = (*allocation).clone();
            let spec = &mut changed.spec;
            match exit {
                _ if node.spec.drain.is_none() => drop(spec.eviction.take_if(|cause| *cause == Eviction::Drain)),
                Exit::GoesLast if !only_last_are_left => {}
                Exit::ServesVolumes if !only_plugins_are_left => {}
                Exit::Finishes if !is_late => {}
                Exit::Moves if !is_late => drop(spec.eviction.get_or_insert(Eviction::Drain)),
                _ => (spec.desired, spec.stop_reason) = (Desired::Stop, StopReason::Drained),
            }
            if changed != **allocation {
                // Writing the node as it is changes nothing, but fails if the drain was called off meanwhile.
                let guard = (!changed.is_wanted()).then(|| Write::update_status(node));
                decision.transactions.push([Write::update(&changed)].into_iter().chain(guard).collect());
            }
        }
        let mut reported = node.clone();
        let conditions = &mut reported.status.conditions;
        match node.spec.drain {
            None => conditions.remove(ConditionType::Drained),
            Some(_) if left.is_empty() => {
                conditions.set(ConditionType::Drained, true, "Drained", data_on(node, pass), now)
            }
            Some(_) => conditions.set(ConditionType::Drained, false, "Draining", progress(&left, pass), now),
        }
        if !decision.transactions.is_empty() {
            // A write to the node would trip the guards, so it comes next time.
            decision.again_within(Duration::ZERO);
        } else if reported != *node {
            decision.write(Write::update_status(&reported));
        }
        decision
    }
}

fn exit(allocation: &Allocation, pass: &Pass) -> Exit {
    match pass.world.get::<Job>(&allocation.job_key()).map(|job| job.spec.r#type) {
        _ if allocation.spec.csi_plugins.iter().any(CsiPlugin::serves_node) => Exit::ServesVolumes,
        Some(JobType::System) => Exit::GoesLast,
        Some(JobType::Batch | JobType::Sysbatch) => Exit::Finishes,
        Some(JobType::Service) | None => Exit::Moves,
    }
}

/// Nothing runs there any more, but the machine cannot be retired yet.
fn data_on(node: &Node, pass: &Pass) -> String {
    let is_here = |one: &&Volume| !one.spec.released && one.folder().is_some_and(|(_, is)| is.node == node.name());
    let names = Vec::from_iter(pass.world.all::<Volume>().filter(is_here).map(|one| one.metadata.key().to_string()));
    let (named, more) =
        (names[..names.len().min(NAMED)].join(", "), if names.len() > NAMED { ", and more" } else { "" });
    if names.is_empty() { named } else { format!("it still has the data of the volumes {named}{more}") }
}

/// What an operator can do about an instance that its data keeps here.
fn anchor(allocation: &Allocation, pass: &Pass) -> Option<String> {
    let (_, group) = pass.group_of(allocation)?;
    let is_pinned = group.pinned_host_folders().next().is_some();
    let namespace = &allocation.metadata.namespace;
    let is_kept = |usage: &&FolderUse| {
        let volume = pass.world.get::<Volume>(&ObjectKey::new(namespace, &usage.name));
        volume.is_some_and(|volume| !volume.spec.released) && (is_pinned || !usage.volume.is_empty())
    };
    Some(match allocation.spec.folders.iter().filter(is_kept).min_by_key(|usage| &usage.volume) {
        Some(FolderUse { name, volume, .. }) if volume.is_empty() => {
            format!(
                "stays with its data (`orchctl volume release {name} -n {namespace}` leaves that behind; add `--to NODE` to follow a copy of yours)"
            )
        }
        Some(FolderUse { name, .. }) => {
            format!("stays with its data (`orchctl volume move {name} --to NODE -n {namespace}` moves both)")
        }
        None if is_pinned && allocation.spec.folders.is_empty() => "stays with its data".into(),
        None => return None,
    })
}

fn progress(left: &[(Exit, &Allocation)], pass: &Pass) -> String {
    let describe = |(exit, allocation): &(Exit, &Allocation)| {
        let anchor = anchor(allocation, pass);
        let what = match exit {
            _ if !allocation.is_wanted() => "is stopping",
            Exit::Moves => anchor.as_deref().unwrap_or("waits for its replacement"),
            Exit::Finishes => "may finish",
            Exit::GoesLast => "goes last",
            Exit::ServesVolumes => "stays until the volumes are detached",
        };
        format!("{} {what}", allocation.metadata.key())
    };
    let named: Vec<_> = left.iter().take(NAMED).map(describe).collect();
    format!("{} left: {}{}", left.len(), named.join(", "), if left.len() > NAMED { ", and more" } else { "" })
}

#[cfg(test)]
mod tests {
    use orch_api::{ControllerName, Drain, Span, Time};

    use super::*;
    use crate::decide::testing::*;

    /// A node with a minute to drain, and an allocation of each type, named after it.
    fn draining() -> Bench {
        let mut bench = Bench::new(ControllerName::Drain);
        for (name, r#type) in [("service", JobType::Service), ("batch", JobType::Batch), ("system", JobType::System)] {
            let (mut job, mut allocation) = (job(|_| {}), allocation(Phase::Running));
            (job.metadata.name, job.spec.r#type) = (name.into(), r#type);
            (allocation.metadata.name, allocation.spec.job) = (name.into(), name.into());
            bench.put(job);
            bench.put(allocation);
        }
        let mut node = node("n", Liveness::Heard);
        node.spec.drain = Some(Drain { deadline: Some(Time::default() + Span::seconds(60).0) });
        bench.put(node);
        bench.run_at(0);
        bench
    }

    fn get(bench: &Bench, name: &str) -> Allocation {
        bench.world.get::<Allocation>(&ObjectKey::new("default", name)).unwrap().clone()
    }

    fn drained(bench: &Bench) -> Option<&orch_api::Condition> {
        bench.world.node("n").unwrap().status.conditions.get(ConditionType::Drained)
    }

    #[test]
    fn a_deadline_is_as_far_off_after_the_clock_is_set() {
        for offset in [3600, 30] {
            let mut bench = draining();
            bench.run_at(39);
            bench.clock_offset = offset;
            for (second, is_wanted) in [(40, true), (59, true), (60, false)] {
                bench.put(get(&bench, "batch"));
                bench.run_at(second);
                assert_eq!(get(&bench, "batch").is_wanted(), is_wanted, "{offset} s, at {second}");
            }
        }
    }

    #[test]
    fn services_move_and_batch_work_may_finish_until_the_deadline_and_system_jobs_go_last() {
        let mut bench = draining();
        let wanted = |bench: &Bench| ["service", "batch", "system"].map(|name| get(bench, name).is_wanted());
        bench.run_at(59);
        assert_eq!((wanted(&bench), get(&bench, "service").spec.eviction), ([true; 3], Some(Eviction::Drain)));
        assert_eq!(
            drained(&bench).unwrap().message,
            "3 left: default/service waits for its replacement, default/batch may finish, default/system goes last"
        );
        bench.run_at(60);
        for (name, system_is_wanted) in [("service", true), ("batch", true), ("system", false)] {
            assert_eq!(
                (wanted(&bench), &*drained(&bench).unwrap().reason),
                ([false, false, system_is_wanted], "Draining")
            );
            let mut ended = get(&bench, name);
            ended.status.phase = Phase::Stopped;
            bench.put(ended);
            bench.run_at(61);
        }
        assert_eq!(drained(&bench).unwrap().reason, "Drained");
    }

    #[test]
    fn a_drain_that_is_called_off_leaves_no_trace() {
        let mut bench = draining();
        let mut node = bench.world.node("n").unwrap().clone();
        node.spec.drain = None;
        bench.put(node);
        bench.run_at(99);
        assert_eq!((get(&bench, "service").spec.eviction, drained(&bench)), (None, None));
        assert!(get(&bench, "batch").is_wanted());
    }
}
