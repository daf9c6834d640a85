//! A job's status: its counts, and the reason for whatever it waits on.

use std::collections::BTreeMap;

use orch_api::{
    Allocation, ConditionType, Group, GroupStatus, Health, Job, JobStatus, ObjectMeta, Phase, ReplacementState,
    RolloutState, Time, Wait, WaitReason,
};

use super::JobView;
use super::rollout::{Course, has_failed};
use super::seats::Seat;
use super::slot::{Flaw, Instance, Verdict};

/// Of one group.
pub(super) struct Summary {
    status: GroupStatus,
    succeeded: u32,
    failed: u32,
    /// The first of each kind.
    waits: BTreeMap<WaitReason, Wait>,
}

/// The allocation's name, and what it or its tasks have to say.
pub(super) fn account(allocation: &Allocation, what: &str) -> String {
    let status = &allocation.status;
    let mut messages = std::iter::once(&status.message).chain(status.tasks.iter().map(|task| &task.message));
    let cause =
        messages.find(|message| !message.is_empty()).map(|message| format!(": {message:.500}")).unwrap_or_default();
    format!("{} on {} {what}{cause}", allocation.metadata.name, allocation.spec.node_name)
}

impl Summary {
    pub(super) fn new(job: &Job, group: &Group, course: &Course, judged: &[(Seat, Verdict)]) -> Self {
        let Course { good_version, rollout, .. } = course;
        let (name, rollout) = (group.name.clone(), rollout.clone());
        let status = GroupStatus { name, good_version: *good_version, rollout, ..GroupStatus::default() };
        let mut summary = Self { status, succeeded: 0, failed: 0, waits: BTreeMap::new() };
        for (seat, verdict) in judged {
            for one in seat.slot.wanted().filter(|one| one.is_live() || one.phase() == Phase::Unknown) {
                summary.status.placed += 1;
                summary.status.healthy += u32::from(one.is_available());
                summary.status.updated += u32::from(one.is_current);
            }
            // A job that runs on every node does not wait for one that is closed.
            if !seat.is_frozen || matches!(verdict, Verdict::Done | Verdict::Filled { .. }) {
                summary.status.desired += u32::from(!seat.is_canary);
                summary.count(seat, *verdict, job.spec.r#type.is_batch());
            }
        }
        // Nodes that take no work hold nothing up, but the new version must run somewhere.
        let is_shut_out = summary.status.updated == 0 && judged.iter().all(|(seat, _)| seat.is_frozen);
        if is_shut_out && summary.status.placed > 0 && summary.status.desired > 0 {
            let why = "every node is closed, has a taint, or lacks what the new version uses";
            summary.blocked(WaitReason::Blocked, 0, summary.status.desired as usize, why);
        }
        summary.count_rollout(job, course);
        summary
    }

    fn count(&mut self, seat: &Seat, verdict: Verdict, is_batch: bool) {
        match verdict {
            Verdict::Done => self.succeeded += 1,
            Verdict::Vacant(_) => {}
            Verdict::Vacating(one) if one.phase().is_in_doubt() && !one.is_held() => self.in_doubt(one.allocation),
            Verdict::Waiting(one) | Verdict::Vacating(one) => self.waiting(one.allocation),
            Verdict::Filled { keeper, successor } => {
                self.count_health(keeper, is_batch);
                match (keeper.flaw, successor) {
                    (_, Some(failed)) if !failed.is_live() => self.waiting(failed.allocation),
                    (Flaw::Outdated, Some(successor)) => self.count_health(successor, is_batch),
                    (Flaw::Misplaced, Some(successor)) => {
                        self.about(WaitReason::Moving, successor.allocation, "takes over once it is healthy")
                    }
                    (Flaw::Misplaced, None) => {
                        self.about(WaitReason::Moving, keeper.allocation, "waits for its turn to move")
                    }
                    _ => {}
                }
                if !keeper.is_current && !seat.is_frozen {
                    self.about(WaitReason::Updating, keeper.allocation, "has yet to be replaced");
                }
            }
        }
    }

    fn count_health(&mut self, one: Instance, is_batch: bool) {
        let (reason, what) = match (one.phase(), one.allocation.status.health) {
            (Phase::Pending, _) => (WaitReason::Starting, "is starting"),
            _ if is_batch || one.is_available() => return,
            (_, Health::Starting) => (WaitReason::Starting, "is not healthy yet"),
            _ => (WaitReason::Restarting, "is not ready"),
        };
        self.about(reason, one.allocation, what);
    }

    fn count_rollout(&mut self, job: &Job, course: &Course) {
        let Some(rollout) = &course.rollout else { return };
        let command =
            |verb: &str| format!("`orchctl rollout {verb} {} -n {}`", job.metadata.name, job.metadata.namespace);
        let (version, cause) = (rollout.version, &rollout.message);
        let (reason, message) = match rollout.state {
            RolloutState::Failed => {
                (WaitReason::RolloutFailed, format!("the rollout of version {version} failed: {cause}"))
            }
            RolloutState::Reverted => {
                let good = course.good_version.unwrap_or_default();
                (
                    WaitReason::RolloutFailed,
                    format!("version {version} failed and is reverted to version {good}: {cause}"),
                )
            }
            RolloutState::AwaitingPromotion => {
                (WaitReason::AwaitingPromotion, format!("the canaries are healthy; go on with {}", command("promote")))
            }
            _ if course.is_paused && self.waits.contains_key(&WaitReason::Updating) => {
                (WaitReason::Paused, format!("the rollout is paused; go on with {}", command("resume")))
            }
            _ => return,
        };
        self.waits.insert(reason, Wait { reason, message, allocation: rollout.failed_allocation.clone() });
    }

    fn about(&mut self, reason: WaitReason, allocation: &Allocation, what: &str) {
        let wait =
            || Wait { reason, message: account(allocation, what), allocation: allocation.metadata.name.to_string() };
        self.waits.entry(reason).or_insert_with(wait);
    }

    pub(super) fn waiting(&mut self, allocation: &Allocation) {
        let phase = allocation.status.phase;
        let due_at = allocation.status.replacement.as_ref().and_then(|replacement| replacement.due_at);
        let (reason, what) = match allocation.replacement_state() {
            Some(ReplacementState::Exhausted) => {
                self.failed += 1;
                (WaitReason::Failed, "failed, and has no reschedule attempts left".into())
            }
            Some(ReplacementState::Forbidden) => return self.in_doubt(allocation),
            _ if phase.is_in_doubt() => (WaitReason::Disconnected, "may still run and is not replaced yet".into()),
            _ if phase.is_finished() => {
                let when = due_at.map(|due_at| format!(" at {}", due_at.whole_seconds())).unwrap_or_default();
                (WaitReason::Rescheduling, format!("failed, and will be replaced{when}"))
            }
            _ => (WaitReason::Starting, "must stop before its successor starts".into()),
        };
        self.about(reason, allocation, &what);
    }

    fn in_doubt(&mut self, allocation: &Allocation) {
        let Allocation { metadata: ObjectMeta { name, namespace, .. }, spec, .. } = allocation;
        let commands =
            format!("`orchctl node fence {}` or `orchctl delete allocation {name} -n {namespace}`", spec.node_name);
        let what = format!("may still run and must not run twice (if its node is off, run {commands})");
        self.about(WaitReason::Disconnected, allocation, &what);
    }

    pub(super) fn rivalled(&mut self, rival: &str) {
        let (reason, message) = (WaitReason::Disconnected, format!("an instance must not run twice, and {rival}"));
        self.waits.entry(reason).or_insert(Wait { reason, message, ..Wait::default() });
    }

    pub(super) fn pulling(&mut self, allocation: &Allocation, failure: Option<&str>) {
        self.waits.remove(&WaitReason::Updating);
        let failure = failure.map(|failure| format!(", which fails ({failure:.500})")).unwrap_or_default();
        self.about(WaitReason::Updating, allocation, &format!("runs on while its node pulls the new images{failure}"));
    }

    pub(super) fn indispensable(&mut self, allocation: &Allocation, min_available: u32) {
        self.waits.remove(&WaitReason::Updating);
        let what = format!("cannot stop ahead of its successor, as update.minAvailable is {min_available}");
        self.about(WaitReason::Updating, allocation, &what);
    }

    pub(super) fn awaiting_restart(&mut self, allocation: &Allocation) {
        self.about(WaitReason::Updating, allocation, "waits for its turn to restart with changed inputs");
    }

    pub(super) fn blocked(&mut self, reason: WaitReason, vacant: usize, successors: usize, why: &str) {
        self.status.unplaced += (vacant + successors) as u32;
        let message = match (vacant, self.status.desired) {
            (0, desired) => format!("{successors} of {desired} cannot be replaced yet: {why}"),
            (_, desired) => format!("{vacant} of {desired} not placed: {why}"),
        };
        self.waits.entry(reason).or_insert(Wait { reason, message, ..Wait::default() });
    }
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

/// The stored status with new rollouts. Whoever sees that one has failed also sees that the job is stalled.
pub(super) fn with_rollouts(job: &Job, groups: Vec<GroupStatus>, now: Time) -> JobStatus {
    let failure = groups.iter().flat_map(|group| &group.rollout).find(|rollout| has_failed(rollout));
    let message = failure.map(|rollout| format!("version {} failed: {}", rollout.version, rollout.message));
    let mut status = JobStatus { groups, ..job.status.clone() };
    if let Some(message) = message {
        conclude(&mut status, false, "RolloutFailed", &message, [true, false, false], now);
    }
    status
}

/// A job that is stopped or periodic runs all that it should once nothing of it is left.
pub(super) fn at_rest(job: &Job, allocations: &[&Allocation], now: Time) -> JobStatus {
    let mut status = counted(job, allocations);
    let stopping = allocations.iter().find(|one| matches!(one.status.phase, Phase::Pending | Phase::Running));
    let (reason, message) = match stopping {
        Some(allocation) => ("Stopping", account(allocation, "is stopping")),
        None => (if job.spec.stopped { "Stopped" } else { "Scheduled" }, String::new()),
    };
    conclude(&mut status, stopping.is_none(), reason, &message, [false; 3], now);
    status
}

/// None if the job may start.
pub(super) fn awaiting_dependency(job: &Job, view: &JobView, now: Time) -> Option<JobStatus> {
    let (name, state, has_failed) = job.spec.depends_on.iter().find_map(|reference| {
        let name = &reference.job;
        let Some(other) = view.dependencies.iter().find(|other| other.metadata.name == name.0) else {
            return Some((name, "does not exist", false));
        };
        let holds = |r#type| other.is_observed() && other.status.conditions.is_true(r#type);
        let state = match other.spec.r#type.is_batch() {
            _ if other.spec.stopped => "is stopped",
            _ if other.spec.periodic.is_some() => return Some((name, "is periodic, and so never completes", true)),
            true if holds(ConditionType::Failed) => "has failed",
            true if !holds(ConditionType::Complete) => "is not complete",
            false if !holds(ConditionType::Ready) => "is not ready",
            _ => return None,
        };
        Some((name, state, holds(ConditionType::Failed)))
    })?;
    let (mut status, message) = (counted(job, &view.allocations), format!("waiting for the job {name}, which {state}"));
    conclude(&mut status, false, "Dependency", &message, [has_failed, false, false], now);
    let wait = Wait { reason: WaitReason::Dependency, message, ..Wait::default() };
    let waiting = |group: &Group| GroupStatus {
        name: group.name.clone(),
        desired: group.count,
        waits: vec![wait.clone()],
        ..GroupStatus::default()
    };
    status.groups = job.spec.groups.iter().map(waiting).collect();
    Some(status)
}

pub(super) fn at_work(job: &Job, summaries: Vec<Summary>, allocations: &[&Allocation], now: Time) -> JobStatus {
    let mut status = counted(job, allocations);
    status.started = true;
    for Summary { status: mut group, succeeded, failed, waits } in summaries {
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
    let is_stalled = pressing.is_some_and(|(wait, _)| wait.reason <= WaitReason::RolloutFailed);
    let (reason, message) = match pressing {
        Some((wait, _)) if status.groups.len() == 1 => (format!("{:?}", wait.reason), wait.message.clone()),
        Some((wait, group)) => (format!("{:?}", wait.reason), format!("group {group}: {}", wait.message)),
        None => (String::from(if is_over { "Complete" } else { "Running" }), String::new()),
    };
    let (is_ready, holding) =
        (pressing.is_none(), [is_stalled, is_over && status.failed == 0, is_over && status.failed > 0]);
    conclude(&mut status, is_ready, &reason, &message, holding, now);
    status
}
