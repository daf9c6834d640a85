//! What applying a job would come to, found by planning it against agents that do at once as they are told.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::{Allocation, Job, JobVersion, ObjectKey, Phase, Text, Time, Uid, WaitReason};

use super::{JobView, Round, plan};
use crate::Capacity;

/// Unpaced, a job settles in a handful.
const MOST_PASSES: usize = 32;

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
    let (mut job, mut preview) = (job.clone(), Preview::default());
    let (key, version) = (job.metadata.key(), JobVersion::of(&job));
    capacity.set_job(&key, Some(&job));
    let before: Vec<_> = allocations.iter().copied().filter(|one| one.job_key() == key).collect();
    let mut own: BTreeMap<_, _> = before.iter().map(|one| (one.metadata.name.clone(), (*one).clone())).collect();
    let (round, mut names) = (Round { is_unpaced: true, ..Round::new(now, Duration::ZERO, usize::MAX) }, 0);
    let mut new_uid = || {
        names += 1;
        Uid::from_random_bits(names << 96)
    };
    for _ in 0..MOST_PASSES {
        for allocation in own.values_mut().filter(|one| matches!(one.status.phase, Phase::Pending | Phase::Running)) {
            let old = allocation.clone();
            allocation.status = Default::default();
            allocation.status.phase = if allocation.is_wanted() { Phase::Running } else { Phase::Stopped };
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
        let plan = plan(&view, &mut capacity, round, &mut new_uid);
        let victims = BTreeSet::from_iter(&plan.preempt);
        for victim in allocations.iter().filter(|one| !victims.is_empty() && victims.contains(&one.metadata.key())) {
            capacity.set_allocation(Some(victim), None);
        }
        preview.preempt.extend(plan.preempt);
        for volume in plan.steps.iter().flat_map(|step| step.make.iter().chain(&step.amend)) {
            capacity.set_volume(&volume.metadata.key(), Some(volume));
        }
        let written = plan.steps.into_iter().flat_map(|step| step.create.into_iter().chain(step.update));
        own.extend(written.map(|allocation| (allocation.metadata.name.clone(), allocation)));
        match plan.status {
            Some(status) if status == job.status => break,
            Some(status) => job.status = status,
            None => {}
        }
    }
    for group in &job.status.groups {
        let blocked =
            group.waits.iter().find(|wait| matches!(wait.reason, WaitReason::Blocked | WaitReason::Preempting));
        let why = blocked.map(|wait| wait.message.clone()).unwrap_or_default();
        preview.groups.insert(group.name.clone(), GroupPreview { unplaced: group.unplaced, why, ..Default::default() });
    }
    compare(&job, before, &own, &mut preview);
    preview
}

fn compare(job: &Job, before: Vec<&Allocation>, after: &BTreeMap<Text, Allocation>, preview: &mut Preview) {
    let is_live = |one: &&Allocation| one.is_wanted() && matches!(one.status.phase, Phase::Pending | Phase::Running);
    let mut slots = BTreeMap::<_, [Option<&Allocation>; 2]>::new();
    for (side, one) in before.into_iter().map(|one| (0, one)).chain(after.values().map(|one| (1, one))) {
        let node = Some(&one.spec.node_name).filter(|_| job.spec.r#type.is_per_node());
        if is_live(&one) {
            slots.entry((&one.spec.group, one.spec.index, node)).or_default()[side] = Some(one);
        }
    }
    for ((group, ..), sides) in slots {
        let group = preview.groups.entry(group.clone()).or_default();
        match sides {
            [None, _] => group.start += 1,
            [_, None] => group.stop += 1,
            [Some(old), Some(new)] if old.metadata.name != new.metadata.name => group.restart += 1,
            [Some(old), Some(new)] => group.in_place += u32::from(old.spec.job_version != new.spec.job_version),
        }
    }
}
