//! A job's status: its counts, and the conditions that its groups' waits come to.

use orch_api::{
    Allocation, ConditionType, Crashes, Group, GroupStatus, InputRollout, Job, JobStatus, Lifecycle, Periodic, Phase,
    RolloutState, TaskState, TaskStatus, Time, Wait, WaitReason,
};

use super::accounts::{halt_of, named, own_account};
use super::dependencies::Awaited;
use super::plan::Round;
use super::rollout::has_failed;
use super::summary::Summary;

/// What a group that runs nothing must not forget.
fn remembered(job: &Job, group: &Group) -> Option<GroupStatus> {
    let GroupStatus { name, good_version, inputs, images, .. } = job.status.group(&group.name)?.clone();
    let inputs = inputs
        .map(|old| Box::new(InputRollout { change: old.change, revisions: old.revisions, ..InputRollout::default() }));
    let is_empty = good_version.is_none() && inputs.is_none() && images.is_empty();
    (!is_empty).then(|| GroupStatus { name, good_version, inputs, images, ..GroupStatus::default() })
}

/// With only the counts filled in, and the conditions as they were.
fn counted(job: &Job, allocations: &[&Allocation]) -> JobStatus {
    let count = |phases: &[Phase]| {
        allocations.iter().filter(|one| one.is_wanted() && phases.contains(&one.status.phase)).count()
    };
    let mut status = job.status.clone();
    (status.observed_generation, status.observed_controls) = (job.metadata.generation, job.status.controls.clone());
    status.placed = count(&[Phase::Pending, Phase::Running, Phase::Unknown]) as u32;
    status.running = count(&[Phase::Running]) as u32;
    (status.succeeded, status.failed, status.started, status.groups) = (0, 0, false, Vec::new());
    status
}

/// Tells the periodic controller of a launch that cannot start, or cannot go on.
pub(super) fn idle_since(job: &Job, status: &JobStatus, allocations: &[&Allocation], round: Round) -> Option<Time> {
    let is_at_work = |one: &Allocation, status: &TaskStatus| {
        let mut tasks = job.spec.group(&one.spec.group).into_iter().flat_map(|group| &group.tasks);
        status.state == TaskState::Running
            && !tasks.any(|task| task.name == status.name && task.lifecycle == Some(Lifecycle::Sidecar))
    };
    let may_run = |one: &&Allocation| match one.status.phase {
        Phase::Pending | Phase::Running => one.status.tasks.iter().any(|task| is_at_work(one, task)),
        phase => phase == Phase::Unknown,
    };
    let has_ended = [ConditionType::Complete, ConditionType::Failed].map(|it| status.conditions.is_true(it));
    let is_launch = job.metadata.labels.get(Periodic::LAUNCH_LABEL).is_some();
    let is_idle = is_launch && !job.spec.stopped && has_ended == [false; 2] && !allocations.iter().any(may_run);
    is_idle.then(|| job.status.idle_since.filter(|since| round.timeline.age(*since).is_some()).unwrap_or(round.now))
}

/// `holding` lists which of Stalled, Complete and Failed hold.
fn conclude(status: &mut JobStatus, is_ready: bool, reason: &str, message: &str, holding: [bool; 3], now: Time) {
    let conditions = &mut status.conditions;
    conditions.set(ConditionType::Ready, is_ready, reason, message, now);
    for (r#type, holds) in
        [ConditionType::Stalled, ConditionType::Complete, ConditionType::Failed].into_iter().zip(holding)
    {
        if holds { conditions.set(r#type, true, reason, message, now) } else { conditions.remove(r#type) }
    }
}

/// The stored status with new rollouts. Whoever sees that one has failed also sees that the job is stalled, and whoever
/// sees changed inputs sees no verdict on the old ones.
pub(super) fn with_rollouts(job: &Job, groups: Vec<GroupStatus>, now: Time) -> JobStatus {
    let failure = groups.iter().flat_map(|group| &group.rollout).find(|rollout| has_failed(rollout));
    let failure = failure.map(|rollout| format!("version {} failed: {}", rollout.version, rollout.message));
    let inputs = || groups.iter().flat_map(|group| &group.inputs);
    let failure = failure.or(inputs().find(|one| one.state == RolloutState::Failed).map(|one| halt_of(one)));
    let change = inputs().find(|one| one.state != RolloutState::Complete).map(|one| format!("{} changed", named(one)));
    let mut status = JobStatus { groups, ..job.status.clone() };
    match (failure, change) {
        (Some(message), _) => conclude(&mut status, false, "RolloutFailed", &message, [true, false, false], now),
        (None, Some(message)) => conclude(&mut status, false, "Updating", &message, [false; 3], now),
        (None, None) => {}
    }
    status
}

/// A job that is stopped or periodic runs all that it should once nothing of it is left.
pub(super) fn at_rest(job: &Job, allocations: &[&Allocation], now: Time) -> JobStatus {
    let mut status = counted(job, allocations);
    status.groups = job.spec.groups.iter().filter_map(|group| remembered(job, group)).collect();
    let stopping = allocations.iter().find(|one| matches!(one.status.phase, Phase::Pending | Phase::Running));
    let (reason, message) = match stopping {
        Some(allocation) => ("Stopping", own_account(allocation, "is stopping")),
        None => (if job.spec.stopped { "Stopped" } else { "Scheduled" }, String::new()),
    };
    conclude(&mut status, stopping.is_none(), reason, &message, [false; 3], now);
    status
}

pub(super) fn awaiting_start(job: &Job, allocations: &[&Allocation], dependency: &Awaited, now: Time) -> JobStatus {
    let mut status = counted(job, allocations);
    conclude(&mut status, false, "Dependency", &dependency.wait.message, [dependency.is_stuck, false, false], now);
    let waiting = |group: &Group| GroupStatus {
        name: group.name.clone(),
        desired: group.count,
        waits: vec![dependency.wait.clone()],
        ..remembered(job, group).unwrap_or_default()
    };
    status.groups = job.spec.groups.iter().map(waiting).collect();
    status
}

pub(super) fn at_work(job: &Job, summaries: Vec<Summary>, allocations: &[&Allocation], now: Time) -> JobStatus {
    let mut status = counted(job, allocations);
    status.started = true;
    let is_stuck = summaries.iter().any(|summary| summary.is_stuck);
    for Summary { status: mut group, succeeded, failed, waits, .. } in summaries {
        (status.succeeded, status.failed) = (status.succeeded + succeeded, status.failed + failed);
        group.waits = waits.into_values().collect();
        if job.spec.r#type.is_per_node() && group.desired == 0 {
            group.waits.push(Wait {
                reason: WaitReason::Blocked,
                message: "no node is eligible".into(),
                ..Wait::default()
            });
        }
        status.groups.push(group);
    }
    let desired: u32 = status.groups.iter().map(|group| group.desired).sum();
    let waits = status.groups.iter().flat_map(|group| group.waits.iter().map(move |wait| (wait, &group.name)));
    // An instance that has yet to move is still at work.
    let pressing = waits.filter(|(wait, _)| wait.reason != WaitReason::Moving).min_by_key(|(wait, _)| wait.reason);
    let has_ended = status.succeeded + status.failed == desired && (desired > 0 || pressing.is_none());
    let is_over = job.spec.r#type.is_batch() && has_ended;
    let is_stalled = is_stuck || pressing.is_some_and(|(wait, _)| wait.reason <= WaitReason::RolloutFailed);
    let (reason, message) = match pressing {
        Some((wait, _)) if status.groups.len() == 1 => (format!("{:?}", wait.reason), wait.message.clone()),
        Some((wait, group)) => (format!("{:?}", wait.reason), format!("group {group}: {}", wait.message)),
        None => (String::from(if is_over { "Complete" } else { "Running" }), String::new()),
    };
    let is_loop =
        pressing.is_some_and(|(wait, _)| [WaitReason::Rescheduling, WaitReason::Restarting].contains(&wait.reason));
    let reason = if is_loop && status.is_crashing() { Crashes::LOOP.into() } else { reason };
    let (is_ready, holding) =
        (pressing.is_none(), [is_stalled, is_over && status.failed == 0, is_over && status.failed > 0]);
    conclude(&mut status, is_ready, &reason, &message, holding, now);
    status
}
