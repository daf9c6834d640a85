//! A group's counts, and the reason for whatever it waits on.

use std::collections::BTreeMap;

use orch_api::{
    Allocation, Group, GroupStatus, Health, Input, InputRollout, Job, ObjectMeta, Outcome, Phase, ReplacementState,
    RolloutState, Wait, WaitReason,
};

use super::accounts::{account, command, halt_of, named, own_account};
use super::rollout::Course;
use super::seats::Seat;
use super::slot::{Flaw, Instance, Verdict};

/// Of one group.
pub(super) struct Summary {
    pub(super) status: GroupStatus,
    pub(super) succeeded: u32,
    pub(super) failed: u32,
    /// It waits for a dependency that goes no further.
    pub(super) is_stuck: bool,
    /// The first of each kind.
    pub(super) waits: BTreeMap<WaitReason, Wait>,
}

impl Summary {
    pub(super) fn new(job: &Job, group: &Group, course: &Course, judged: &[(Seat, Verdict)]) -> Self {
        let status = course.record(GroupStatus { name: group.name.clone(), ..GroupStatus::default() });
        let is_stuck = course.dependency.is_some_and(|dependency| dependency.is_stuck);
        let waits =
            course.dependency.iter().map(|dependency| (WaitReason::Dependency, dependency.wait.clone())).collect();
        let mut summary = Self { status, succeeded: 0, failed: 0, is_stuck, waits };
        for (seat, verdict) in judged {
            for one in seat.slot.wanted().filter(|one| one.is_live() || one.phase() == Phase::Unknown) {
                summary.status.placed += 1;
                summary.status.healthy += u32::from(one.is_available());
                summary.status.updated += u32::from(one.is_current);
            }
            if let Some(one) =
                seat.slot.wanted().find(|one| one.allocation.crash_loop().is_some() && !one.phase().is_in_doubt())
            {
                summary.crashing(one.allocation);
            }
            // A job that runs on every node does not wait for one that is closed.
            if !seat.is_frozen || matches!(verdict, Verdict::Done(_) | Verdict::Filled { .. }) {
                summary.status.desired += u32::from(!seat.is_canary);
                summary.count(seat, *verdict, job.spec.r#type.is_batch());
            }
        }
        // Nodes that take no work hold nothing up, but the new version must run somewhere.
        let is_shut_out = summary.status.updated == 0 && judged.iter().all(|(seat, _)| seat.is_frozen);
        if is_shut_out && summary.status.placed > 0 && summary.status.desired > 0 {
            let why = "every node is closed or sick, has a taint, or lacks what the new version uses";
            summary.blocked(WaitReason::Blocked, 0, summary.status.desired as usize, why);
        }
        summary.count_rollout(job, course);
        course.inputs.rollout.iter().for_each(|inputs| summary.count_inputs(job, inputs));
        summary
    }

    fn count(&mut self, seat: &Seat, verdict: Verdict, is_batch: bool) {
        match verdict {
            Verdict::Done(Outcome::Succeeded) => self.succeeded += 1,
            Verdict::Done(Outcome::Failed) => {
                self.failed += 1;
                self.note(WaitReason::Failed, "an instance failed for good, and its allocation was removed".into());
            }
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
                    self.about(WaitReason::Updating, keeper.allocation, "has yet to be updated");
                }
            }
        }
    }

    fn count_health(&mut self, one: Instance, is_batch: bool) {
        let (reason, what) = match (one.phase(), one.allocation.status.health) {
            _ if one.allocation.crash_loop().is_some() => return,
            (Phase::Pending, _) => (WaitReason::Starting, "is starting"),
            _ if is_batch || one.is_available() => return,
            (_, Health::Starting) => (WaitReason::Starting, "is not healthy yet"),
            _ if one.allocation.status.ready => (WaitReason::Starting, "is not healthy yet"),
            _ => (WaitReason::Restarting, "is not ready"),
        };
        self.about(reason, one.allocation, what);
    }

    fn count_rollout(&mut self, job: &Job, course: &Course) {
        let Some(rollout) = &course.rollout else { return };
        let command = |verb| command(job, verb);
        let (version, cause) = (rollout.version, &rollout.message);
        let (reason, message) = match rollout.state {
            RolloutState::Failed => {
                (WaitReason::RolloutFailed, format!("the rollout of version {version} failed: {cause}"))
            }
            RolloutState::Reverted if course.good_version == Some(version) => (
                WaitReason::RolloutFailed,
                format!("the restart failed and is reverted to the earlier images: {cause}"),
            ),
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

    /// A version that fails or waits says more, as the inputs came with it.
    fn count_inputs(&mut self, job: &Job, inputs: &InputRollout) {
        let (change, go_on) =
            (format!("the change to {}", named(inputs)), |verb| format!("go on with {}", command(job, verb)));
        let (reason, message) = match inputs.state {
            RolloutState::Failed => (WaitReason::RolloutFailed, halt_of(inputs)),
            RolloutState::AwaitingPromotion => {
                (WaitReason::AwaitingPromotion, format!("the canaries are healthy with {change}; {}", go_on("promote")))
            }
            RolloutState::Paused => (WaitReason::Paused, format!("{change} is paused; {}", go_on("resume"))),
            _ => return,
        };
        self.waits.entry(reason).or_insert(Wait { reason, message, allocation: inputs.failed_allocation.clone() });
    }

    fn crashing(&mut self, allocation: &Allocation) {
        self.status.crashing += 1;
        if let Some(crashes) = allocation.crash_loop().filter(|_| self.status.crashing == 1) {
            let (reason, message) =
                (WaitReason::Restarting, account(allocation, "keeps crashing", &crashes.to_string()));
            self.waits.insert(reason, Wait { reason, message, allocation: allocation.metadata.name.to_string() });
        }
    }

    fn note(&mut self, reason: WaitReason, message: String) {
        self.waits.entry(reason).or_insert(Wait { reason, message, ..Wait::default() });
    }

    fn about(&mut self, reason: WaitReason, allocation: &Allocation, what: &str) {
        let wait = || Wait {
            reason,
            message: own_account(allocation, what),
            allocation: allocation.metadata.name.to_string(),
        };
        self.waits.entry(reason).or_insert_with(wait);
    }

    pub(super) fn waiting(&mut self, allocation: &Allocation) {
        let phase = allocation.status.phase;
        let due_at = allocation.status.replacement.as_ref().and_then(|replacement| replacement.due_at);
        let (reason, what) = match allocation.replacement_state() {
            Some(ReplacementState::Exhausted) => {
                self.failed += 1;
                let what = match allocation.status.outcome_unknown {
                    true => "may have done its work, and is not tried again",
                    false => "failed, and has no reschedule attempts left",
                };
                (WaitReason::Failed, what.into())
            }
            Some(ReplacementState::Forbidden) => return self.in_doubt(allocation),
            _ if phase.is_in_doubt() => (WaitReason::Disconnected, "may still run and is not replaced yet".into()),
            None if phase == Phase::Failed => (WaitReason::Rescheduling, "failed".into()),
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
        self.note(WaitReason::Disconnected, format!("an instance must not run twice, and {rival}"));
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

    pub(super) fn awaiting_turn(&mut self, allocation: &Allocation) {
        self.tell(allocation, "waits for its turn to take changed inputs");
    }

    pub(super) fn unaware(&mut self, allocation: &Allocation, input: &Input) {
        self.tell(allocation, &format!("has yet to see the change to {}", input.name));
    }

    fn tell(&mut self, allocation: &Allocation, what: &str) {
        let (reason, name) = (WaitReason::Updating, &allocation.metadata.name);
        let wait = || Wait { reason, message: account(allocation, what, ""), allocation: name.to_string() };
        self.waits.entry(reason).or_insert_with(wait);
    }

    pub(super) fn blocked(&mut self, reason: WaitReason, vacant: usize, successors: usize, why: &str) {
        self.status.unplaced += (vacant + successors) as u32;
        let message = match (vacant, self.status.desired) {
            (0, desired) => format!("{successors} of {desired} cannot be replaced yet: {why}"),
            (_, desired) => format!("{vacant} of {desired} not placed: {why}"),
        };
        self.note(reason, message);
    }
}
