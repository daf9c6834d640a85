//! A job's status: its counts, and the conditions that its groups' waits come to.

use orch_api::{
    Allocation, Bug, ConditionType, Crashes, Group, GroupStatus, InputRollout, Job, JobStatus, Lifecycle, Periodic,
    Phase, RolloutState, TaskState, TaskStatus, Time, Wait, WaitReason,
};

use crate::group::summary::GroupSummary;
use crate::messages::{describe_halt, describe_with_cause, input_names};
use crate::rollout::dependencies::DependencyWait;
use crate::rollout::plan::has_failed;
use crate::view::PlanContext;

/// What a group that runs nothing must not forget.
fn remembered(job: &Job, group: &Group) -> Option<GroupStatus> {
    let GroupStatus {
        name,
        good_version,
        inputs,
        images,
        ..
    } = job.status.group(&group.name)?.clone();
    let good_version = if Bug::StopForgetsGoodVersion.is_planted() {
        None
    } else {
        good_version
    };
    let inputs = inputs.map(|old| {
        Box::new(InputRollout {
            change: old.change,
            revisions: old.revisions,
            ..InputRollout::default()
        })
    });
    let is_empty = good_version.is_none() && inputs.is_none() && images.is_empty();
    (!is_empty).then(|| GroupStatus {
        name,
        good_version,
        inputs,
        images,
        ..GroupStatus::default()
    })
}

/// With only the counts filled in, and the conditions as they were.
fn counted(job: &Job, allocations: &[&Allocation]) -> JobStatus {
    let count = |phases: &[Phase]| {
        allocations
            .iter()
            .filter(|one| one.is_wanted() && phases.contains(&one.status.phase))
            .count()
    };
    let mut status = job.status.clone();
    status.observed_generation = job.metadata.generation;
    status.observed_controls = job.status.controls.clone();
    status.placed = count(&[Phase::Pending, Phase::Running, Phase::Unknown]) as u32;
    status.running = count(&[Phase::Running]) as u32;
    status.succeeded = 0;
    status.failed = 0;
    status.started = false;
    status.groups = Vec::new();
    status
}

/// Tells the periodic controller of a launch that cannot start, or cannot go on.
pub(crate) fn idle_since(
    job: &Job,
    status: &JobStatus,
    allocations: &[&Allocation],
    context: PlanContext,
) -> Option<Time> {
    let is_at_work = |one: &Allocation, status: &TaskStatus| {
        let mut tasks = job
            .spec
            .group(&one.spec.group)
            .into_iter()
            .flat_map(|group| &group.tasks);
        status.state == TaskState::Running
            && !tasks.any(|task| task.name == status.name && task.lifecycle == Some(Lifecycle::Sidecar))
    };
    let may_run = |one: &&Allocation| match one.status.phase {
        Phase::Pending | Phase::Running => one.status.tasks.iter().any(|task| is_at_work(one, task)),
        phase => phase == Phase::Unknown,
    };
    let has_ended =
        status.conditions.is_true(ConditionType::Complete) || status.conditions.is_true(ConditionType::Failed);
    let is_launch = job.metadata.labels.get(Periodic::LAUNCH_LABEL).is_some();
    let is_idle = is_launch && !job.spec.stopped && !has_ended && !allocations.iter().any(may_run);
    is_idle.then(|| {
        job.status
            .idle_since
            .filter(|since| context.timeline.age(*since).is_some())
            .unwrap_or(context.now)
    })
}

/// Which of a job's conditions are true.
#[derive(Default)]
struct Flags {
    ready: bool,
    stalled: bool,
    complete: bool,
    failed: bool,
}

fn set_conditions(status: &mut JobStatus, flags: Flags, reason: &str, message: &str, now: Time) {
    let conditions = &mut status.conditions;
    conditions.set(ConditionType::Ready, flags.ready, reason, message, now);
    // These are left out while they are false.
    for (condition, is_true) in [
        (ConditionType::Stalled, flags.stalled),
        (ConditionType::Complete, flags.complete),
        (ConditionType::Failed, flags.failed),
    ] {
        if is_true {
            conditions.set(condition, true, reason, message, now)
        } else {
            conditions.remove(condition)
        }
    }
}

/// The stored status with new rollouts. Whoever sees that one has failed also sees that the job is stalled, and whoever
/// sees changed inputs sees no conclusion about the old ones.
pub(crate) fn with_rollouts(job: &Job, groups: Vec<GroupStatus>, now: Time) -> JobStatus {
    let failure = groups
        .iter()
        .flat_map(|group| &group.rollout)
        .find(|rollout| has_failed(rollout));
    let failure = failure.map(|rollout| format!("version {} failed: {}", rollout.version, rollout.message));
    let inputs = || groups.iter().flat_map(|group| &group.inputs);
    let failure = failure.or(inputs()
        .find(|one| one.state == RolloutState::Failed)
        .map(|one| describe_halt(one)));
    let change = inputs()
        .find(|one| one.state != RolloutState::Complete)
        .map(|one| format!("{} changed", input_names(one)));
    let mut status = JobStatus {
        groups,
        ..job.status.clone()
    };
    if let Some(message) = failure {
        set_conditions(
            &mut status,
            Flags {
                stalled: true,
                ..Flags::default()
            },
            "RolloutFailed",
            &message,
            now,
        );
    } else if let Some(message) = change {
        set_conditions(&mut status, Flags::default(), "Updating", &message, now);
    }
    status
}

/// A job that is stopped or periodic runs all that it should once nothing of it is left.
pub(crate) fn at_rest(job: &Job, allocations: &[&Allocation], now: Time) -> JobStatus {
    let mut status = counted(job, allocations);
    status.groups = job
        .spec
        .groups
        .iter()
        .filter_map(|group| remembered(job, group))
        .collect();
    let stopping = allocations
        .iter()
        .find(|one| matches!(one.status.phase, Phase::Pending | Phase::Running));
    let (reason, message) = match stopping {
        Some(allocation) => ("Stopping", describe_with_cause(allocation, "is stopping")),
        None => (if job.spec.stopped { "Stopped" } else { "Scheduled" }, String::new()),
    };
    set_conditions(
        &mut status,
        Flags {
            ready: stopping.is_none(),
            ..Flags::default()
        },
        reason,
        &message,
        now,
    );
    status
}

pub(crate) fn awaiting_start(
    job: &Job,
    allocations: &[&Allocation],
    dependency: &DependencyWait,
    now: Time,
) -> JobStatus {
    let mut status = counted(job, allocations);
    let flags = Flags {
        stalled: dependency.is_stuck,
        ..Flags::default()
    };
    set_conditions(&mut status, flags, "Dependency", &dependency.wait.message, now);
    let waiting = |group: &Group| GroupStatus {
        name: group.name.clone(),
        desired: group.count,
        waits: vec![dependency.wait.clone()],
        ..remembered(job, group).unwrap_or_default()
    };
    status.groups = job.spec.groups.iter().map(waiting).collect();
    status
}

pub(crate) fn at_work(job: &Job, summaries: Vec<GroupSummary>, allocations: &[&Allocation], now: Time) -> JobStatus {
    let mut status = counted(job, allocations);
    status.started = true;
    let is_stuck = summaries.iter().any(|summary| summary.is_stuck);
    for GroupSummary {
        status: mut group,
        succeeded,
        failed,
        waits,
        ..
    } in summaries
    {
        status.succeeded += succeeded;
        status.failed += failed;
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
    let waits = status
        .groups
        .iter()
        .flat_map(|group| group.waits.iter().map(move |wait| (wait, &group.name)));
    // An instance that has yet to move is still at work.
    let pressing = waits
        .filter(|(wait, _)| wait.reason != WaitReason::Moving)
        .min_by_key(|(wait, _)| wait.reason);
    let has_ended = status.succeeded + status.failed == desired && (desired > 0 || pressing.is_none());
    let is_over = job.spec.r#type.is_batch() && has_ended;
    let is_stalled = is_stuck || pressing.is_some_and(|(wait, _)| wait.reason <= WaitReason::RolloutFailed);
    let (reason, message) = match pressing {
        Some((wait, _)) if status.groups.len() == 1 => (format!("{:?}", wait.reason), wait.message.clone()),
        Some((wait, group)) => (format!("{:?}", wait.reason), format!("group {group}: {}", wait.message)),
        None => (
            String::from(if is_over { "Complete" } else { "Running" }),
            String::new(),
        ),
    };
    let is_loop =
        pressing.is_some_and(|(wait, _)| [WaitReason::Rescheduling, WaitReason::Restarting].contains(&wait.reason));
    let reason = if is_loop && status.is_crashing() {
        Crashes::LOOP.into()
    } else {
        reason
    };
    let flags = Flags {
        ready: pressing.is_none(),
        stalled: is_stalled,
        complete: is_over && status.failed == 0,
        failed: is_over && status.failed > 0,
    };
    set_conditions(&mut status, flags, &reason, &message, now);
    status
}
