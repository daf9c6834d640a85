//! Whether a rollout is complete, has failed, or may go past its canaries, by its instances' health and traffic.

use orch_api::{Allocation, Bug, Rollout, RolloutState, StopReason};

use super::group_view::GroupView;
use super::plan::{RolloutPlan, has_failed};
use super::probation::has_gone_bad;
use super::trials::{Trial, Verdict};
use crate::messages::describe_failure;
use crate::slots::instance::Instance;
use crate::slots::slot::Slot;

pub(crate) fn check(plan: &mut RolloutPlan, rollout: &mut Rollout, view: GroupView) {
    let GroupView {
        job,
        group,
        slots,
        context,
        ..
    } = view;
    if matches!(rollout.state, RolloutState::Complete | RolloutState::Reverted) {
        return;
    }
    let slots = || slots.iter().filter(|slot| !slot.is_frozen);
    let wanted = || slots().flat_map(|slot| slot.wanted());
    let is_healthy = |one: &Instance| one.is_current && one.is_available();
    let has_healthy = |slot: &&Slot| slot.wanted().any(|one| is_healthy(&one));
    let healthy = slots().filter(has_healthy).count() as u32;
    let broken = || wanted().filter(|one| one.is_current && one.is_broken());
    // Instances that have no room do not make a version bad.
    let is_through = rollout.canaries == 0
        && wanted()
            .filter(|one| one.is_live() || one.is_held())
            .all(|one| is_healthy(&one))
        && !slots().any(|slot| slot.was_vacated_as(StopReason::Updated));
    // Probation may have blamed an instance of an earlier run, and would do so again at once.
    let is_culprit = |one: Instance| one.allocation.metadata.name == rollout.failed_allocation && has_gone_bad(&one);
    let has_culprit = has_failed(rollout) && wanted().any(is_culprit);
    if healthy > 0 && is_through && !has_culprit && broken().next().is_none() {
        rollout.state = RolloutState::Complete;
        return;
    }
    if has_failed(rollout) {
        return;
    }
    // An undo finds instances of its tasks already there, and is not to blame for them.
    if let Some(culprit) = broken().find(|one| one.version >= rollout.version) {
        return fail_for(plan, rollout, view, culprit.allocation);
    }
    if healthy > rollout.healthy {
        rollout.healthy = healthy;
        rollout.progress_at = None;
    }
    let are_canaries_healthy =
        rollout.canaries > 0 && slots().take(rollout.canaries as usize).all(|slot| has_healthy(&slot));
    let verdict = try_canaries(plan, rollout, view, are_canaries_healthy);
    if let Verdict::Failed(message) = verdict {
        return fail(plan, rollout, view, message);
    }
    let is_ordered = job.status.controls.promoted >= rollout.version;
    let is_promoted = group.update.auto_promote || is_ordered;
    if plan.is_paused {
        rollout.state = RolloutState::Paused;
    } else if are_canaries_healthy && !is_promoted {
        rollout.state = RolloutState::AwaitingPromotion;
    } else {
        rollout.state = RolloutState::Progressing;
        if are_canaries_healthy && !is_ordered && verdict != Verdict::Passed && !Bug::PromotesBeforeTraffic.is_planted()
        {
            plan.pending_verdict = Some(verdict);
        } else if are_canaries_healthy {
            rollout.canaries = 0;
            rollout.progress_at = None;
            plan.must_be_stored = true;
        }
    }
    // A first start that waits for room, and a job with no eligible node, may wait for as long as it takes.
    let is_idle = slots().next().is_none() || (plan.good.is_none() && !wanted().any(|one| one.is_live()));
    // Nor is the version at fault while all that is left waits for agents to be upgraded, or for a node to report.
    let awaits_agents = wanted().any(|one| one.is_behind) && wanted().all(|one| one.is_behind || is_healthy(&one));
    let awaits_node = view.slots.iter().any(|slot| slot.is_in_doubt && !slot.has_available());
    if rollout.state != RolloutState::Progressing
        || is_idle
        || awaits_agents
        || awaits_node
        || plan.dependency.is_some()
        || plan.pending_verdict.is_some()
    {
        rollout.progress_at = None;
        return;
    }
    let deadline = group.update.progress_deadline;
    let progress_at = *rollout.progress_at.get_or_insert(context.now);
    // Time in which no scheduler was at work is not the version's fault.
    let left = deadline
        .0
        .saturating_sub(context.age(progress_at).min(context.active_for));
    if left.is_zero() {
        return fail(
            plan,
            rollout,
            view,
            format!("no new instance became healthy for {deadline}"),
        );
    }
    plan.deadline_in = Some(left);
}

/// Canaries that get no requests from the ingress have nothing to prove.
fn try_canaries(plan: &mut RolloutPlan, rollout: &Rollout, view: GroupView, are_all_healthy: bool) -> Verdict {
    let is_up = |one: Instance| one.is_current && one.is_live() && one.allocation.status.ready;
    if rollout.canaries == 0 || !view.group.has_routes() || !view.wanted().any(is_up) {
        return Verdict::Passed;
    }
    let trial = plan.trial.insert(Trial {
        group: view.group.name.clone(),
        version: rollout.version,
        run: rollout.run,
        are_all_healthy,
    });
    view.trials.map_or(Verdict::Open, |trials| trials.verdict(trial))
}

pub(crate) fn fail_for(plan: &mut RolloutPlan, rollout: &mut Rollout, view: GroupView, culprit: &Allocation) {
    rollout.failed_allocation = culprit.metadata.name.to_string();
    fail(plan, rollout, view, describe_failure(culprit));
}

fn fail(plan: &mut RolloutPlan, rollout: &mut Rollout, GroupView { job, group, .. }: GroupView, message: String) {
    // Policies may have changed since it began, and only a later change is a reason to try again.
    rollout.version = job.metadata.generation;
    let reverts = group.update.auto_revert && plan.good.is_some();
    rollout.state = if reverts {
        RolloutState::Reverted
    } else {
        RolloutState::Failed
    };
    rollout.message = message;
    rollout.progress_at = None;
    plan.must_be_stored = true;
}
