//! Removes what nothing needs any more.

mod cascade;
mod events;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::wire::{Action, Preconditions, Write};
use orch_api::{
    Allocation, Group, Job, JobVersion, Kind, Member, Node, NodePhase, Object, ObjectKey, Phase, Text, Time, V0_2,
    Volume,
};

use self::cascade::Cascade;
use self::events::Piles;
use super::{Controller, Decision, Notice, Pass};
use crate::engine::{Queue, Subject, World};

/// How long events last, and retired allocations with their logs.
const RETENTION: Duration = Duration::from_secs(3600);
const RETIRED_PER_SLOT: usize = 3;
const VERSIONS_PER_JOB: u64 = 10;
const MEMBER_GONE_AFTER: Duration = Duration::from_secs(60);
/// Outlasts a weekend, since a node that comes back later has lost the labels that administrators gave it.
const NODE_GONE_AFTER: Duration = Duration::from_secs(72 * 3600);
/// Nothing waits for collection, so changes are left to pile up for a while.
const LEISURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct GarbageCollector {
    /// When each Member was last seen to change.
    renewed_at: BTreeMap<Text, Duration>,
    cascade: Cascade,
    events: Piles,
}

impl Controller for GarbageCollector {
    fn notice(&mut self, notice: &Notice, queue: &mut Queue) {
        let (now, soon) = (notice.now, notice.now + LEISURE);
        self.cascade.notice(notice, queue);
        match notice.object {
            // A rollout that ends lets go of the versions that it needed.
            Object::Job(job) if notice.is_new_spec() || job.metadata.generation > VERSIONS_PER_JOB => {
                queue.add(notice.subject(), soon)
            }
            Object::JobVersion(version) => queue.add((Kind::Job, version.job_key()), soon),
            Object::Allocation(allocation) if !allocation.is_wanted() => {
                queue.add((Kind::Job, allocation.job_key()), soon)
            }
            Object::Node(node) if node.status.phase == NodePhase::Down => queue.add(notice.subject(), soon),
            Object::Event(_) => {
                self.events.notice(notice, queue);
                queue.add(notice.subject(), soon);
            }
            Object::Namespace(_) => queue.add(notice.subject(), now),
            Object::HeartbeatSummary(_) => queue.add(notice.subject(), now + MEMBER_GONE_AFTER),
            Object::Member(member) => {
                self.renewed_at.insert(member.metadata.name.clone(), now);
                queue.add(notice.subject(), now + counts_for(member));
            }
            _ => {}
        }
    }

    fn decide(&mut self, (kind, key): &Subject, pass: &mut Pass) -> Decision {
        let mut decision = Decision::default();
        let object = pass.world.object(*kind, key);
        let mut delete_in = |object: &Object, left: Duration| match left {
            Duration::ZERO => decision.write(delete(object)),
            left => decision.again_within(left),
        };
        match (kind, object) {
            (Kind::Job, _) => job(key, pass, &mut decision),
            (_, Some(object @ Object::Event(event))) => {
                // A time far ahead is not believed, or the event would stay for ever.
                let repeated_at = event.last_timestamp.filter(|last| *last <= pass.clock.wall + RETENTION);
                delete_in(object, time_left(event.metadata.creation_timestamp.max(repeated_at), pass))
            }
            (_, Some(object @ Object::Member(member))) => {
                let since = self.renewed_at.get(&key.name).copied().unwrap_or_default().max(pass.listening.since);
                let left = (since + counts_for(member)).saturating_sub(pass.listening.until);
                delete_in(object, if left.is_zero() { left } else { left.max(LEISURE) });
            }
            (_, Some(object @ Object::Node(node))) => {
                dead_node_goes_in(node, pass).into_iter().for_each(|left| delete_in(object, left))
            }
            (Kind::Member, None) => drop(self.renewed_at.remove(&key.name)),
            (_, Some(object @ Object::HeartbeatSummary(summary))) => {
                let is_orphan = pass.world.object(Kind::Member, &ObjectKey::global(&summary.spec.server)).is_none();
                delete_in(object, if is_orphan { Duration::ZERO } else { MEMBER_GONE_AFTER });
            }
            (Kind::Namespace, Some(object)) if object.metadata().deletion_timestamp.is_some() => {
                namespace(object, pass, &mut decision)
            }
            (Kind::Namespace, _) => self.events.trim(&key.name, pass, &mut decision),
            _ => {}
        }
        if let Some(object) = object {
            self.cascade.decide(object, pass.world, &mut decision);
        }
        decision
    }
}

/// How long after its last sign of life a member still holds the cluster's version back.
fn counts_for(member: &Member) -> Duration {
    if member.spec.stopped { Member::SILENT_AFTER } else { MEMBER_GONE_AFTER }
}

fn delete(object: &Object) -> Write {
    let preconditions = Preconditions { uid: None, resource_version: Some(object.metadata().resource_version) };
    Write { action: Action::Delete, resource: object.kind(), key: object.metadata().key(), body: None, preconditions }
}

fn time_left(since: Option<Time>, pass: &Pass) -> Duration {
    pass.timeline.left(since.unwrap_or_default(), RETENTION)
}

/// A lost allocation is all that remembers that work which must not run twice may still be running.
fn is_over(allocation: &Allocation, world: &World) -> bool {
    let may_forget = || {
        let original = world.get::<JobVersion>(&allocation.version_key()).map(|version| &version.spec.template);
        let specs = original.into_iter().chain(world.get::<Job>(&allocation.job_key()).map(|job| &job.spec));
        specs.filter_map(|spec| spec.group(&allocation.spec.group)).all(|group| !group.never_runs_twice())
    };
    allocation.status.phase.is_finished()
        || (allocation.status.phase == Phase::Lost && (allocation.is_written_off() || may_forget()))
}

/// Zero if it can go now, and otherwise when to look again. None for a node that is not dead.
fn dead_node_goes_in(node: &Node, pass: &Pass) -> Option<Duration> {
    let is_dead = node.status.phase == NodePhase::Down && node.metadata.deletion_timestamp.is_none();
    // It must not come back open.
    let since = node.silent_since().filter(|_| is_dead && !node.is_restricted())?;
    let left = pass.timeline.left(since, NODE_GONE_AFTER);
    // Deleting a node says that it is off, which would detach its volumes. Only an operator may say that.
    let has_volume = || pass.world.all::<Volume>().any(|volume| volume.nodes().contains(&node.name()));
    let is_remembered =
        || has_volume() || pass.world.unfinished_on(&node.metadata.name).any(|one| !is_over(one, pass.world));
    Some(if left.is_zero() && is_remembered() { RETENTION } else { left.min(RETENTION) })
}

fn job(key: &ObjectKey, pass: &Pass, decision: &mut Decision) {
    let world = pass.world;
    let job = world.get::<Job>(key);
    let holds_claim = |one: &Allocation| {
        let mut volumes = one.volume_keys().filter_map(|key| world.get::<Volume>(&key));
        volumes.any(|volume| volume.status.claim(one.metadata.uid).is_some())
    };
    let mut retired: Vec<_> = world.allocations_of(key).filter(|one| !one.is_wanted() && is_over(one, world)).collect();
    retired.sort_by_key(|allocation| std::cmp::Reverse(allocation.spec.sequence));
    let mut newer_in_slot = BTreeMap::<_, usize>::new();
    for allocation in retired {
        let node = job.filter(|job| job.spec.r#type.is_per_node()).map(|_| &allocation.spec.node_name);
        let rank = newer_in_slot.entry((&allocation.spec.group, allocation.spec.index, node)).or_default();
        *rank += 1;
        let ends = allocation.status.tasks.iter().map(|task| task.finished_at);
        let ended_at =
            ends.chain([allocation.status.given_up_at, allocation.metadata.creation_timestamp]).max().flatten();
        let is_history = job.is_some() && *rank <= RETIRED_PER_SLOT && allocation.metadata.deletion_timestamp.is_none();
        // Until a Volume can record it, only the last allocation knows which node has a slot's host folders.
        let is_pinned = |group: &Group| group.pinned_host_folders().next().is_some();
        let marks_home = is_history
            && *rank == 1
            && world.cluster_version < V0_2
            && pass.group_of(allocation).is_some_and(|(_, group)| is_pinned(group));
        match time_left(ended_at, pass) {
            _ if marks_home => {}
            left if is_history && !left.is_zero() => decision.again_within(left.max(LEISURE)),
            _ if holds_claim(allocation) => decision.again_within(LEISURE),
            _ => decision.write(Write::delete(allocation)),
        }
    }

    let in_use = world.allocations_of(key).flat_map(|one| [&one.spec.job_version, &one.spec.next_version]);
    let in_use: BTreeSet<_> = in_use.collect();
    for version in world.versions_of(key).filter(|version| !in_use.contains(&version.metadata.name)) {
        let is_needed = |job: &Job| {
            job.metadata.uid == version.spec.job_uid
                && (job.metadata.generation < version.spec.version + VERSIONS_PER_JOB
                    || job.status.needs_version(version.spec.version))
        };
        if !job.is_some_and(is_needed) {
            decision.write(Write::delete(version));
        }
    }
}

fn namespace(namespace: &Object, pass: &Pass, decision: &mut Decision) {
    let contents = |kind| pass.world.within(kind, &namespace.metadata().name);
    // Tasks may need their secrets until they have stopped. Versions go with their jobs.
    let has_stopped = contents(Kind::Allocation).next().is_none();
    // Detaching and deleting a volume may need them too.
    let is_needed = |kind: &Kind| *kind == Kind::Secret && contents(Kind::Volume).next().is_some();
    let is_due = |kind: &Kind| {
        matches!(kind, Kind::Job | Kind::Allocation)
            || (has_stopped && kind.takes_part_in_ownership() && *kind != Kind::JobVersion && !is_needed(kind))
    };
    for object in Kind::ALL.iter().copied().filter(is_due).flat_map(contents) {
        let is_lost = matches!(object, Object::Allocation(allocation) if allocation.status.phase == Phase::Lost);
        if object.metadata().deletion_timestamp.is_none() || is_lost {
            decision.write(delete(object));
        }
    }
    if Kind::ALL.iter().all(|kind| contents(*kind).next().is_none()) {
        decision.write(delete(namespace));
    }
    decision.again_within(LEISURE);
}

#[cfg(test)]
mod tests {
    use orch_api::StopReason;
    use orch_api::{ControllerName, Desired, GroupStatus, Liveness, Rollout};

    use super::*;
    use crate::decide::testing::{self, Bench, allocation};

    #[test]
    fn an_allocation_goes_only_when_it_is_over_unwanted_and_old() {
        for (case, phase, desired, replace, second, kept) in [
            ("holds the slot's attempts", Phase::Failed, Desired::Run, true, 9999, true),
            ("still stopping", Phase::Running, Desired::Stop, true, 9999, true),
            ("its logs are recent", Phase::Stopped, Desired::Stop, true, 3599, true),
            ("retired", Phase::Stopped, Desired::Stop, true, 3600, false),
            ("lost and replaced", Phase::Lost, Desired::Stop, true, 3600, false),
            ("lost, and must not run twice", Phase::Lost, Desired::Stop, false, 9999, true),
        ] {
            let mut bench = Bench::new(ControllerName::GarbageCollector);
            let mut allocation = allocation(phase);
            allocation.spec.desired = desired;
            bench.put(testing::job(|group| group.disconnect.replace = replace));
            bench.put(allocation);
            bench.run_at(second);
            assert_eq!(bench.world.within(Kind::Allocation, "default").count(), usize::from(kept), "{case}");
        }
    }

    #[test]
    fn a_lost_exclusive_allocation_is_remembered_until_it_is_written_off() {
        for (reason, kept) in [(StopReason::JobStopped, 1), (StopReason::Fenced, 0)] {
            let (mut bench, mut allocation) = (Bench::new(ControllerName::GarbageCollector), allocation(Phase::Lost));
            allocation.stop(reason.clone());
            bench.put(testing::job(|group| group.exclusive = Some(true)));
            bench.put(allocation);
            bench.run_at(9999);
            assert_eq!(bench.world.all::<Allocation>().count(), kept, "{reason}");
        }
    }

    #[test]
    fn an_owner_of_an_unknown_kind_is_not_taken_for_gone() {
        for (kind, kept) in [("Job", 0), ("Widget", 1)] {
            let (mut bench, mut job) = (Bench::new(ControllerName::GarbageCollector), testing::job(|_| {}));
            let owner =
                orch_api::OwnerReference { api_version: "orch.dev/v1".into(), kind: kind.into(), ..Default::default() };
            job.metadata.owner_references.push(owner);
            bench.put(job);
            bench.run_at(1);
            assert_eq!(bench.world.all::<Job>().count(), kept, "{kind}");
        }
    }

    #[test]
    fn old_versions_go_unless_a_rollout_or_an_allocation_needs_them() {
        let (mut bench, mut job) = (Bench::new(ControllerName::GarbageCollector), testing::job(|_| {}));
        let mut allocation = allocation(Phase::Running);
        for generation in 1..=16 {
            job.metadata.generation = generation;
            match generation {
                1 => allocation.spec.job_version = job.version_name(),
                2 => allocation.spec.next_version = job.version_name(),
                _ => {}
            }
            bench.put(JobVersion::of(&job));
        }
        let rollout = Some(Rollout { version: 5, ..Rollout::default() });
        job.status.groups = vec![GroupStatus { good_version: Some(3), rollout, ..GroupStatus::default() }];
        bench.put(allocation);
        for (second, expected) in [(1, &[1, 2, 3, 5][..]), (2, &[1, 2])] {
            bench.put(job.clone());
            bench.run_at(second);
            let kept = bench.world.versions_of(&job.metadata.key()).map(|version| version.spec.version);
            assert_eq!(BTreeSet::from_iter(kept), expected.iter().copied().chain(7..=16).collect());
            job.status.groups.clear();
        }
    }

    #[test]
    fn a_dead_node_stays_if_it_is_cordoned_or_the_clock_has_merely_been_set() {
        for (is_cordoned, offset, second, stays) in
            [(false, 0, 300_000, false), (true, 0, 300_000, true), (false, 300_000, 4000, true)]
        {
            let (mut bench, mut node) =
                (Bench::new(ControllerName::GarbageCollector), testing::node("n", Liveness::Expired));
            (node.status.phase, node.spec.unschedulable) = (NodePhase::Down, is_cordoned);
            bench.put(node);
            bench.run_at(10);
            bench.clock_offset = offset;
            bench.run_at(second);
            assert_eq!(bench.world.node("n").is_some(), stays, "{is_cordoned} {offset}");
        }
    }

    #[test]
    fn a_volume_keeps_its_dead_node_and_its_namespaces_secrets() {
        let mut bench = Bench::new(ControllerName::GarbageCollector);
        let mut node = testing::node("n", Liveness::Expired);
        node.status.phase = NodePhase::Down;
        bench.put(node);
        let deleted = |key| orch_api::ObjectMeta {
            deletion_timestamp: Some(Time::default()),
            ..orch_api::ObjectMeta::named(key)
        };
        let mut volume = Volume { metadata: deleted(ObjectKey::new("team", "v")), ..Volume::default() };
        volume.status.attachments.push(Default::default());
        volume.status.attachments[0].node.name = "n".into();
        bench.put(volume);
        let secret = ObjectKey::new("team", "s");
        bench.put(orch_api::Secret { metadata: orch_api::ObjectMeta::named(secret.clone()), ..Default::default() });
        bench.put(orch_api::Namespace { metadata: deleted(ObjectKey::global("team")), ..Default::default() });
        bench.run_at(1);
        bench.run_at(NODE_GONE_AFTER.as_secs());
        assert!(bench.world.node("n").is_some() && bench.world.object(Kind::Secret, &secret).is_some());
    }

    #[test]
    fn a_long_dead_node_goes_unless_work_that_may_still_run_remembers_it() {
        let long = NODE_GONE_AFTER.as_secs();
        for (case, node_phase, phase, replace, second, kept) in [
            ("not dead for long", NodePhase::Down, Phase::Lost, true, long - 1, true),
            ("long dead", NodePhase::Down, Phase::Lost, true, long, false),
            ("not given up", NodePhase::Disconnected, Phase::Stopped, true, long, true),
            ("within lostAfter", NodePhase::Down, Phase::Unknown, true, long, true),
            ("must not run twice", NodePhase::Down, Phase::Lost, false, long, true),
            ("known to have ended", NodePhase::Down, Phase::Stopped, false, long, false),
        ] {
            let mut bench = Bench::new(ControllerName::GarbageCollector);
            let mut node = testing::node("n", Liveness::Expired);
            node.status.phase = node_phase;
            bench.put(node);
            bench.put(testing::job(|group| group.disconnect.replace = replace));
            bench.put(allocation(phase));
            bench.run_at(1);
            bench.run_at(second);
            assert_eq!(bench.world.node("n").is_some(), kept, "{case}");
        }
    }
}
