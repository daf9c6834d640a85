//! A group's counts, and the reason for whatever it waits on.

use std::collections::BTreeMap;

use orch_api::{
    Allocation, Group, GroupStatus, Health, Input, InputRollout, Job, JobType, ObjectMeta, Outcome, Phase,
    ReplacementState, RolloutState, Wait, WaitReason,
};

use crate::messages::{describe, describe_halt, describe_with_cause, input_names, rollout_command};
use crate::rollout::plan::RolloutPlan;
use crate::rollout::trials::Verdict;
use crate::slots::instance::{Drift, Instance};
use crate::slots::slot::{Slot, SlotState};

/// Instances that have no room.
pub(crate) struct Unplaced {
    /// Of slots that have no instance meanwhile.
    pub(crate) vacant: usize,
    pub(crate) successors: usize,
}

pub(crate) struct GroupSummary {
    pub(crate) status: GroupStatus,
    pub(crate) succeeded: u32,
    pub(crate) failed: u32,
    /// It waits for a dependency that goes no further.
    pub(crate) is_stuck: bool,
    /// The first for each reason.
    pub(crate) waits: BTreeMap<WaitReason, Wait>,
}

impl GroupSummary {
    pub(super) fn new(job: &Job, group: &Group, plan: &RolloutPlan, slots: &[(Slot, SlotState)]) -> Self {
        let status = plan.record(GroupStatus {
            name: group.name.clone(),
            ..GroupStatus::default()
        });
        let is_stuck = plan.dependency.is_some_and(|dependency| dependency.is_stuck);
        let waits = plan
            .dependency
            .iter()
            .map(|dependency| (WaitReason::Dependency, dependency.wait.clone()))
            .collect();
        let mut summary = Self {
            status,
            succeeded: 0,
            failed: 0,
            is_stuck,
            waits,
        };
        for (slot, state) in slots {
            for one in slot
                .wanted()
                .filter(|one| one.is_live() || one.phase() == Phase::Unknown)
            {
                summary.status.placed += 1;
                summary.status.healthy += u32::from(one.is_available());
                summary.status.updated += u32::from(one.is_current);
            }
            // One that has failed on a closed node is tried no more.
            let goes_on = |one: &Instance| one.is_live() || (one.phase().is_finished() && !slot.is_frozen);
            if let Some(one) = slot
                .wanted()
                .find(|one| one.allocation.crash_loop().is_some() && goes_on(one))
            {
                summary.crashing(one.allocation);
            }
            // A job that runs on every node does not wait for one that is closed.
            if !slot.is_frozen || matches!(state, SlotState::Done(_) | SlotState::Filled { .. }) {
                summary.status.desired += u32::from(!slot.is_canary);
                summary.count(slot, *state, job.spec.r#type);
            }
        }
        // Nodes that take no work hold nothing up, but the new version must run somewhere.
        let has_more_to_do =
            summary.status.updated == 0 || (plan.is_under_way() && summary.status.updated < summary.status.placed);
        let is_shut_out = has_more_to_do && slots.iter().all(|(slot, _)| slot.is_frozen);
        if is_shut_out && summary.status.placed > 0 && summary.status.desired > 0 {
            let why = "every node is closed or sick, has a taint, or lacks what the new version uses";
            summary.blocked(
                WaitReason::Blocked,
                Unplaced {
                    vacant: 0,
                    successors: summary.status.desired.saturating_sub(summary.status.updated) as usize,
                },
                why,
            );
        }
        summary.count_rollout(job, plan);
        if let Some(inputs) = &plan.inputs.rollout {
            summary.count_inputs(job, inputs);
        }
        summary
    }

    fn count(&mut self, slot: &Slot, state: SlotState, job_type: JobType) {
        match state {
            SlotState::Done(Outcome::Succeeded) => self.succeeded += 1,
            SlotState::Done(Outcome::Failed) => {
                self.failed += 1;
                self.note(
                    WaitReason::Failed,
                    "an instance failed for good, and its allocation was removed".into(),
                );
            }
            SlotState::Vacant(_) => {}
            SlotState::Vacating(one) if one.phase().is_in_doubt() && !one.is_held() => self.in_doubt(one.allocation),
            SlotState::Waiting(one) | SlotState::Vacating(one) => self.waiting(one.allocation),
            SlotState::Filled { serving, successor } => {
                self.count_health(serving, job_type);
                match (serving.drift, successor) {
                    (_, Some(failed)) if !failed.is_live() => self.waiting(failed.allocation),
                    (Drift::Outdated, Some(successor)) => self.count_health(successor, job_type),
                    (Drift::Misplaced, Some(successor)) => self.about(
                        WaitReason::Moving,
                        successor.allocation,
                        "takes over once it is healthy",
                    ),
                    (Drift::Misplaced, None) => {
                        self.about(WaitReason::Moving, serving.allocation, "waits for its turn to move")
                    }
                    _ => {}
                }
                if !serving.is_current && !slot.is_frozen {
                    self.about(WaitReason::Updating, serving.allocation, "has yet to be updated");
                }
            }
        }
    }

    fn count_health(&mut self, one: Instance, job_type: JobType) {
        let (reason, what) = match (one.phase(), one.allocation.status.health) {
            _ if one.allocation.crash_loop().is_some() => return,
            (Phase::Pending, _) => (WaitReason::Starting, "is starting"),
            _ if job_type.is_batch() && one.awaits_restart() => (WaitReason::Restarting, "waits for a restart"),
            _ if job_type.is_batch() || one.is_available() => return,
            (_, Health::Starting) => (WaitReason::Starting, "is not healthy yet"),
            _ if one.allocation.status.ready => (WaitReason::Starting, "is not healthy yet"),
            _ => (WaitReason::Restarting, "is not ready"),
        };
        self.about(reason, one.allocation, what);
    }

    fn count_rollout(&mut self, job: &Job, plan: &RolloutPlan) {
        let Some(rollout) = &plan.status else { return };
        let command = |verb| rollout_command(job, verb);
        let version = rollout.version;
        let cause = &rollout.message;
        let (reason, message) = match rollout.state {
            RolloutState::Failed => (
                WaitReason::RolloutFailed,
                format!("the rollout of version {version} failed: {cause}"),
            ),
            RolloutState::Reverted if plan.good_version == Some(version) => (
                WaitReason::RolloutFailed,
                format!("the restart failed and is reverted to the earlier images: {cause}"),
            ),
            RolloutState::Reverted => {
                let good = plan.good_version.unwrap_or_default();
                (
                    WaitReason::RolloutFailed,
                    format!("version {version} failed and is reverted to version {good}: {cause}"),
                )
            }
            RolloutState::AwaitingPromotion => (
                WaitReason::AwaitingPromotion,
                format!("the canaries are healthy; go on with {}", command("promote")),
            ),
            _ if plan.pending_verdict == Some(Verdict::Unheard) => (
                WaitReason::Updating,
                format!(
                    "the canaries are healthy, but the API does not say how their requests fare; {} does not wait",
                    command("promote")
                ),
            ),
            _ if plan.pending_verdict.is_some() => (
                WaitReason::Updating,
                "the canaries are healthy, and their share of errors is being compared with the other instances'"
                    .into(),
            ),
            _ if plan.is_paused && self.waits.contains_key(&WaitReason::Updating) => (
                WaitReason::Paused,
                format!("the rollout is paused; go on with {}", command("resume")),
            ),
            _ => return,
        };
        self.waits.insert(
            reason,
            Wait {
                reason,
                message,
                allocation: rollout.failed_allocation.clone(),
            },
        );
    }

    /// A version that fails or waits says more, as the inputs came with it.
    fn count_inputs(&mut self, job: &Job, inputs: &InputRollout) {
        let change = format!("the change to {}", input_names(inputs));
        let go_on = |verb| format!("go on with {}", rollout_command(job, verb));
        let (reason, message) = match inputs.state {
            RolloutState::Failed => (WaitReason::RolloutFailed, describe_halt(inputs)),
            RolloutState::AwaitingPromotion => (
                WaitReason::AwaitingPromotion,
                format!("the canaries are healthy with {change}; {}", go_on("promote")),
            ),
            RolloutState::Paused => (WaitReason::Paused, format!("{change} is paused; {}", go_on("resume"))),
            _ => return,
        };
        self.waits.entry(reason).or_insert(Wait {
            reason,
            message,
            allocation: inputs.failed_allocation.clone(),
        });
    }

    fn crashing(&mut self, allocation: &Allocation) {
        self.status.crashing += 1;
        if let Some(crashes) = allocation.crash_loop()
            && self.status.crashing == 1
        {
            let reason = WaitReason::Restarting;
            let message = describe(allocation, "keeps crashing", &crashes.to_string());
            self.waits.insert(
                reason,
                Wait {
                    reason,
                    message,
                    allocation: allocation.metadata.name.to_string(),
                },
            );
        }
    }

    fn note(&mut self, reason: WaitReason, message: String) {
        self.waits.entry(reason).or_insert(Wait {
            reason,
            message,
            ..Wait::default()
        });
    }

    fn about(&mut self, reason: WaitReason, allocation: &Allocation, what: &str) {
        let wait = || Wait {
            reason,
            message: describe_with_cause(allocation, what),
            allocation: allocation.metadata.name.to_string(),
        };
        self.waits.entry(reason).or_insert_with(wait);
    }

    pub(super) fn waiting(&mut self, allocation: &Allocation) {
        let phase = allocation.status.phase;
        let due_at = allocation
            .status
            .replacement
            .as_ref()
            .and_then(|replacement| replacement.due_at);
        let (reason, what) = match allocation.replacement_state() {
            Some(ReplacementState::Exhausted) => {
                self.failed += 1;
                let what = if allocation.status.outcome_unknown {
                    "may have done its work, and is not tried again"
                } else {
                    "failed, and has no reschedule attempts left"
                };
                (WaitReason::Failed, what.into())
            }
            Some(ReplacementState::Forbidden) => return self.in_doubt(allocation),
            _ if phase.is_in_doubt() => (WaitReason::Disconnected, "may still run and is not replaced yet".into()),
            None if phase == Phase::Failed => (WaitReason::Rescheduling, "failed".into()),
            _ if phase.is_finished() => {
                let when = due_at
                    .map(|due_at| format!(" at {}", due_at.whole_seconds()))
                    .unwrap_or_default();
                (WaitReason::Rescheduling, format!("failed, and will be replaced{when}"))
            }
            _ => (WaitReason::Starting, "must stop before its successor starts".into()),
        };
        self.about(reason, allocation, &what);
    }

    fn in_doubt(&mut self, allocation: &Allocation) {
        let Allocation {
            metadata: ObjectMeta { name, namespace, .. },
            spec,
            ..
        } = allocation;
        let commands = format!(
            "`orchctl node fence {}` or `orchctl delete allocation {name} -n {namespace}`",
            spec.node_name
        );
        let what = format!("may still run and must not run twice (if its node is off, run {commands})");
        self.about(WaitReason::Disconnected, allocation, &what);
    }

    pub(super) fn may_be_duplicate(&mut self, duplicate: &str) {
        self.note(
            WaitReason::Disconnected,
            format!("an instance must not run twice, and {duplicate}"),
        );
    }

    pub(super) fn pulling(&mut self, allocation: &Allocation, failure: Option<&str>) {
        self.waits.remove(&WaitReason::Updating);
        let failure = failure
            .map(|failure| format!(", which fails ({failure:.500})"))
            .unwrap_or_default();
        self.about(
            WaitReason::Updating,
            allocation,
            &format!("runs on while its node pulls the new images{failure}"),
        );
    }

    pub(super) fn indispensable(&mut self, allocation: &Allocation, min_available: u32) {
        self.waits.remove(&WaitReason::Updating);
        let what = format!("cannot stop ahead of its successor, as update.minAvailable is {min_available}");
        self.about(WaitReason::Updating, allocation, &what);
    }

    pub(super) fn awaiting_turn(&mut self, allocation: &Allocation) {
        self.about_inputs(allocation, "waits for its turn to take changed inputs");
    }

    pub(super) fn input_unseen(&mut self, allocation: &Allocation, input: &Input) {
        self.about_inputs(allocation, &format!("has yet to see the change to {}", input.name));
    }

    fn about_inputs(&mut self, allocation: &Allocation, what: &str) {
        let reason = WaitReason::Updating;
        let name = &allocation.metadata.name;
        let wait = || Wait {
            reason,
            message: describe(allocation, what, ""),
            allocation: name.to_string(),
        };
        self.waits.entry(reason).or_insert_with(wait);
    }

    pub(super) fn blocked(&mut self, reason: WaitReason, Unplaced { vacant, successors }: Unplaced, why: &str) {
        self.status.unplaced += (vacant + successors) as u32;
        let message = match (vacant, self.status.desired) {
            (0, desired) => format!("{successors} of {desired} cannot be replaced yet: {why}"),
            (_, desired) => format!("{vacant} of {desired} not placed: {why}"),
        };
        self.note(reason, message);
    }
}
