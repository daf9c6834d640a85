//! What applying a job would come to, found by planning it against agents that do at once as they are told.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::{Allocation, Job, JobVersion, NodeName, ObjectKey, Phase, Text, Time, Uid, WaitReason};

use super::reconcile::plan;
use crate::nodes::capacity::Capacity;
use crate::view::{JobView, PlanContext};

/// Unpaced, a job settles in a handful.
const MOST_PLANS: usize = 32;

#[derive(Debug, Default, PartialEq)]
pub struct Preview {
    pub groups: BTreeMap<Text, GroupPreview>,
    /// Allocations of other jobs that would be stopped. A paced rollout may need fewer.
    pub preempt: Vec<ObjectKey>,
}

/// Counts of instances.
#[derive(Debug, Default, PartialEq)]
pub struct GroupPreview {
    pub start: u32,
    pub stop: u32,
    /// Replaced by a new allocation.
    pub restart: u32,
    /// Given new policies as they run.
    pub in_place: u32,
    pub unplaced: u32,
    /// Why those do not fit.
    pub why: String,
}

/// `job` is as the API would store it, with its new generation and its old status. `versions` are those stored under
/// its name. `allocations` are all in the cluster, as they were given to `capacity`, which is used up.
pub fn preview(
    job: &Job,
    versions: &[&JobVersion],
    allocations: &[&Allocation],
    mut capacity: Capacity,
    now: Time,
) -> Preview {
    let mut job = job.clone();
    let mut preview = Preview::default();
    let key = job.metadata.key();
    let version = JobVersion::of(&job);
    capacity.set_job(&key, Some(&job));
    let before: Vec<_> = allocations.iter().copied().filter(|one| one.job_key() == key).collect();
    let mut own: BTreeMap<_, _> = before
        .iter()
        .map(|one| (one.metadata.name.clone(), (*one).clone()))
        .collect();
    let context = PlanContext {
        is_unpaced: true,
        ..PlanContext::new(now, Duration::ZERO, usize::MAX)
    };
    let mut names = 0;
    let mut new_uid = || {
        names += 1;
        Uid::from_random_bits(names << 96)
    };
    for _ in 0..MOST_PLANS {
        for allocation in own
            .values_mut()
            .filter(|one| matches!(one.status.phase, Phase::Pending | Phase::Running))
        {
            let old = allocation.clone();
            allocation.status = Default::default();
            allocation.status.phase = if allocation.is_wanted() {
                Phase::Running
            } else {
                Phase::Stopped
            };
            capacity.set_allocation(Some(&old), Some(allocation));
        }
        let versions = versions.iter().copied().chain([&version]).collect();
        let view = JobView {
            key: key.clone(),
            job: Some(&job),
            versions,
            allocations: own.values().collect(),
            ..JobView::default()
        };
        let plan = plan(&view, &mut capacity, context, &mut new_uid);
        let victims = BTreeSet::from_iter(&plan.preempt);
        for victim in allocations
            .iter()
            .filter(|one| !victims.is_empty() && victims.contains(&one.metadata.key()))
        {
            capacity.set_allocation(Some(victim), None);
        }
        preview.preempt.extend(plan.preempt);
        for volume in plan
            .steps
            .iter()
            .flat_map(|step| step.create_volumes.iter().chain(&step.update_volume))
        {
            capacity.set_volume(&volume.metadata.key(), Some(volume));
        }
        let written = plan
            .steps
            .into_iter()
            .flat_map(|step| step.create.into_iter().chain(step.update));
        for allocation in written {
            let old = own.insert(allocation.metadata.name.clone(), allocation.clone());
            capacity.set_allocation(old.as_ref(), Some(&allocation));
        }
        match plan.status {
            Some(status) if status == job.status => break,
            Some(status) => job.status = status,
            None => {}
        }
    }
    for group in &job.status.groups {
        let blocked = group
            .waits
            .iter()
            .find(|wait| matches!(wait.reason, WaitReason::Blocked | WaitReason::Preempting));
        let why = blocked.map(|wait| wait.message.clone()).unwrap_or_default();
        preview.groups.insert(
            group.name.clone(),
            GroupPreview {
                unplaced: group.unplaced,
                why,
                ..Default::default()
            },
        );
    }
    compare(&job, before, &own, &mut preview);
    preview
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SlotKey<'a> {
    group: &'a Text,
    index: u32,
    /// For a job that runs on every node.
    node: Option<&'a NodeName>,
}

fn compare<'a>(job: &Job, before: Vec<&'a Allocation>, after: &'a BTreeMap<Text, Allocation>, preview: &mut Preview) {
    let is_live = |one: &&Allocation| one.is_wanted() && matches!(one.status.phase, Phase::Pending | Phase::Running);
    let slot_of = |one: &'a Allocation| SlotKey {
        group: &one.spec.group,
        index: one.spec.index,
        node: job.spec.r#type.is_per_node().then_some(&one.spec.node_name),
    };
    let mut old_slots = BTreeMap::new();
    old_slots.extend(before.into_iter().filter(is_live).map(|one| (slot_of(one), one)));
    let mut new_slots = BTreeMap::new();
    new_slots.extend(after.values().filter(is_live).map(|one| (slot_of(one), one)));
    for (slot, new) in new_slots {
        let group = preview.groups.entry(slot.group.clone()).or_default();
        match old_slots.remove(&slot) {
            None => group.start += 1,
            Some(old) if old.metadata.name != new.metadata.name => group.restart += 1,
            Some(old) => group.in_place += u32::from(old.spec.job_version != new.spec.job_version),
        }
    }
    for slot in old_slots.into_keys() {
        preview.groups.entry(slot.group.clone()).or_default().stop += 1;
    }
}
