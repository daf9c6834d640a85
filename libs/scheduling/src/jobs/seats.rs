//! Sorts a job's allocations into the slots that its groups should fill.

use std::collections::BTreeMap;

use orch_api::{Addition, Allocation, Finished, Group, Job, JobVersion, NodeName, Outcome, Phase, StopReason};

use super::rollout::{edition, is_same_but_for_count};
use super::slot::{Instance, Rules, Slot, Verdict};
use super::{finished, stand_ins};
use crate::Capacity;
use crate::nodes::{Demand, Obstacle, RoomId};

pub(super) struct Seat<'a> {
    pub(super) index: u32,
    /// For a job that runs on every node.
    pub(super) room: Option<RoomId>,
    /// That node takes nothing new, so what is there is left as it is.
    pub(super) is_frozen: bool,
    /// It stands beside the ordinary seat of its index until the rollout is promoted.
    pub(super) is_canary: bool,
    /// The stand-in that a canary is beside. Its index differs, so only the canary's `replaces` keeps the two together.
    pub(super) beside: Option<Instance<'a>>,
    pub(super) next_sequence: u32,
    pub(super) slot: Slot<'a>,
    /// Of batch work, by the job's records or any of the slot's allocations.
    outcome: Option<Outcome>,
}

impl<'a> Seat<'a> {
    fn new(index: u32, slot: Slot<'a>) -> Self {
        let (next_sequence, outcome) = (slot.next_sequence(), slot.0.iter().filter_map(|one| one.outcome).max());
        Self { index, room: None, is_frozen: false, is_canary: false, beside: None, next_sequence, slot, outcome }
    }

    fn or_recorded(self, recorded: Option<Outcome>) -> Self {
        Self { outcome: self.outcome.max(recorded), ..self }
    }

    pub(super) fn judge(&self, rules: Rules) -> Verdict<'a> {
        match self.outcome {
            // An allocation that is still wanted says more about the failure.
            Some(outcome) if outcome == Outcome::Succeeded || self.slot.wanted().next().is_none() => {
                Verdict::Done(outcome)
            }
            _ => self.slot.judge(rules),
        }
    }
}

/// Wanted allocations that have no place, with the reason.
pub(super) type Unwanted<'a> = Vec<(&'a Allocation, StopReason)>;

/// The instances of each of the job's groups, oldest first.
pub(super) fn instances<'a>(
    job: &'a Job,
    versions: &[&'a JobVersion],
    allocations: &[&'a Allocation],
    capacity: &Capacity,
    unwanted: &mut Unwanted<'a>,
) -> BTreeMap<&'a str, Vec<Instance<'a>>> {
    let (mut instances, mut compared) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    let (mut needs, mut standing, is_batch) = (BTreeMap::new(), BTreeMap::new(), job.spec.r#type.is_batch());
    // Batch work has no rollouts, and serves nobody.
    let is_alike = if is_batch { Group::runs_like } else { Group::serves_like };
    for &allocation in allocations {
        let spec = &allocation.spec;
        let Some(group) = job.spec.group(&spec.group) else {
            unwanted.extend(allocation.is_wanted().then_some((allocation, StopReason::ScaledDown)));
            for heir in heirs(job, versions, allocation) {
                instances.entry(heir.name.as_str()).or_default().push(Instance::foreign(allocation));
            }
            continue;
        };
        let like = *compared.entry((&spec.job_version, &spec.group)).or_insert_with(|| {
            let version = versions.iter().find(|version| version.metadata.name == spec.job_version);
            let own = version.filter(|version| version.spec.job_uid == job.metadata.uid);
            let old = own.and_then(|version| version.spec.template.group(&spec.group));
            let stored = job.status.group(&group.name);
            let good = stored.and_then(|stored| edition(job, versions, group, stored.good_version?));
            Instance {
                group: old,
                is_current: old.is_some_and(|old| is_alike(old, group)),
                same_policies: old.is_some_and(|old| is_same_but_for_count(old, group)),
                is_good: old.zip(good).is_some_and(|(old, good)| old.runs_like(good.group)),
                version: own.map_or(0, |version| version.spec.version),
                ..Instance::foreign(allocation)
            }
        });
        // One of an earlier job of this name is stopped, but still keeps an exclusive group waiting.
        if like.group.is_none() && allocation.is_wanted() {
            unwanted.push((allocation, StopReason::JobDeleted));
        }
        let need = needs.entry(&group.name).or_insert_with(|| capacity.agent_need(job, group));
        let is_too_old =
            |need: &Addition| capacity.home_of(allocation).is_some_and(|id| !capacity.room(id).node.knows(&need.since));
        let is_behind = need.as_ref().is_some_and(is_too_old) && like.group.is_some_and(|old| old.runs_like(group));
        // Batch work that has begun is not done again for a setting.
        let is_spared = is_batch && allocation.status.phase != Phase::Pending;
        let is_current = like.is_current && spec.run >= job.status.controls.run && (!is_behind || is_spared);
        let outcome = like.group.filter(|_| is_batch && is_current).and_then(|old| allocation.outcome(old));
        let outcome = outcome.filter(|outcome| {
            let stands = || finished::stands(job, versions, group, like.version, *outcome);
            *standing.entry((&group.name, like.version, *outcome)).or_insert_with(stands)
        });
        // Work that an earlier version with the same tasks has done is to be done again.
        let is_current = is_current && (outcome.is_some() || !is_batch || allocation.status.phase != Phase::Succeeded);
        let instance = Instance { allocation, is_current, is_behind, outcome, ..like };
        instances.entry(group.name.as_str()).or_default().push(instance);
    }
    instances.values_mut().for_each(|list| list.sort_by_key(|one| one.allocation.spec.sequence));
    instances
}

/// The groups that may be the removed, exclusive group of this allocation under a new name, and so wait for it to end.
fn heirs<'a>(job: &'a Job, versions: &[&'a JobVersion], allocation: &Allocation) -> impl Iterator<Item = &'a Group> {
    let version = versions.iter().find(|version| version.metadata.name == allocation.spec.job_version);
    let old = version.map(|version| &version.spec.template).filter(|old| {
        !allocation.status.phase.is_finished() && old.group(&allocation.spec.group).is_some_and(Group::is_exclusive)
    });
    job.spec.groups.iter().filter(move |group| old.is_some_and(|old| old.group(&group.name).is_none()))
}

pub(super) fn by_index<'a>(
    job: &Job,
    group: &Group,
    instances: Vec<Instance<'a>>,
    finished: &[&Finished],
    unwanted: &mut Unwanted<'a>,
) -> Vec<Seat<'a>> {
    let (mut slots, mut surplus) = (Vec::from_iter((0..group.count).map(|_| Slot::default())), BTreeMap::new());
    for instance in instances {
        let index = instance.allocation.spec.index;
        slots.get_mut(index as usize).unwrap_or_else(|| surplus.entry(index).or_default()).0.push(instance);
    }
    let recorded = |index| finished.iter().filter(|record| record.has_index(index)).map(|record| record.outcome).max();
    let mut seats =
        Vec::from_iter((0..).zip(slots).map(|(index, slot)| Seat::new(index, slot).or_recorded(recorded(index))));
    let mut surplus = Vec::from_iter(surplus.into_values());
    if !job.spec.r#type.is_batch() && stand_ins::are_interchangeable(group) {
        stand_ins::seat(&mut seats, &mut surplus, unwanted);
    }
    unwanted.extend(surplus.iter().flat_map(Slot::wanted).map(|one| (one.allocation, StopReason::ScaledDown)));
    seats
}

/// Moves the new instances of the first slots to seats of their own.
pub(super) fn add_canaries(seats: &mut Vec<Seat>, canaries: u32) {
    for position in 0..seats.len().min(canaries as usize) {
        let Seat { index, next_sequence, slot, .. } = &mut seats[position];
        let own = Slot(slot.0.extract_if(.., |one| one.is_current).collect());
        let beside = slot.wanted().find(|one| one.allocation.spec.index != *index);
        // One plan may fill both seats.
        let next_sequence = next_sequence.saturating_add(1);
        let canary = Seat { is_canary: true, beside, next_sequence, ..Seat::new(*index, own) };
        seats.push(canary);
    }
}

pub(super) fn by_node<'a>(
    demand: &Demand,
    capacity: &Capacity,
    instances: Vec<Instance<'a>>,
    min_available: u32,
    finished: &[&Finished],
    unwanted: &mut Unwanted<'a>,
) -> Vec<Seat<'a>> {
    let mut slots = BTreeMap::<&NodeName, Slot>::new();
    instances.into_iter().for_each(|one| slots.entry(&one.allocation.spec.node_name).or_default().0.push(one));
    let (mut seats, mut recorded) = (Vec::new(), BTreeMap::new());
    for record in finished {
        for node in &record.nodes {
            let outcome = recorded.entry(node).or_insert(record.outcome);
            *outcome = record.outcome.max(*outcome);
        }
    }
    for (name, id) in capacity.nodes() {
        let room = capacity.room(id);
        let obstacle = demand.ineligible(&room.node);
        // A new taint or a driver that is missing for now keeps new work away, and stops nothing.
        if matches!(obstacle, Some(Obstacle::Constraint(_))) {
            continue;
        }
        // A node that lacks only a newer agent is waited for, or nothing would say why it is left out.
        let obstacle = obstacle.filter(|obstacle| *obstacle != Obstacle::OlderAgent);
        let (slot, is_frozen) = (slots.remove(name).unwrap_or_default(), obstacle.or(demand.closure(room)).is_some());
        let seat = Seat { room: Some(id), is_frozen, ..Seat::new(0, slot) }.or_recorded(recorded.remove(name));
        if !is_frozen || seat.outcome.is_some() || seat.slot.wanted().next().is_some() {
            seats.push(seat);
        }
    }
    // A mistyped label must not stop every instance at once.
    let available = seats.iter().filter(|seat| seat.slot.wanted().any(|one| one.is_available())).count();
    if available >= min_available as usize {
        unwanted.extend(slots.values().flat_map(Slot::wanted).map(|one| (one.allocation, StopReason::NodeIneligible)));
    }
    // What has succeeded counts though its node is gone, or no longer suits.
    let outcomes = slots.iter().flat_map(|(name, slot)| slot.0.iter().filter_map(|one| Some((*name, one.outcome?))));
    let succeeded = outcomes.chain(recorded).filter(|(_, outcome)| *outcome == Outcome::Succeeded);
    let done = |outcome| Seat { is_frozen: true, ..Seat::new(0, Slot::default()) }.or_recorded(Some(outcome));
    seats.extend(BTreeMap::from_iter(succeeded).into_values().map(done));
    seats
}
