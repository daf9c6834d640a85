//! Takes a group's stored rollout to its next state.

use std::time::Duration;

use orch_api::{Allocation, Bug, Group, Probation, Rollout, RolloutState};

use super::group_view::GroupView;
use super::images::Images;
use super::inputs::Inputs;
use super::plan::{RolloutPlan, Target, has_failed, is_under_way};
use super::probation::ProbationResult;
use super::{images, probation, progress};
use crate::slots::instance::Instance;
use crate::versions::{group_version, is_same_but_for_count};

/// A rollback restores the inputs first and then the job, and the version that failed must not start in between.
const SETTLING: Duration = Duration::from_secs(1);

pub(crate) fn next_rollout<'a>(view: GroupView<'a, '_>, images: Images<'a>, inputs: Inputs) -> RolloutPlan<'a> {
    let GroupView {
        job, group, context, ..
    } = view;
    let mut plan = RolloutPlan::new(images, inputs);
    if job.spec.r#type.is_batch() {
        return plan;
    }
    plan.good_version = job.status.group(&group.name).and_then(|stored| stored.good_version);
    if group.count > 0 {
        plan.is_paused = job.status.controls.paused && !context.is_unpaced;
        advance_version(&mut plan, view);
    }
    advance_inputs(&mut plan, view);
    plan
}

fn advance_inputs<'a>(plan: &mut RolloutPlan<'a>, view: GroupView<'a, '_>) {
    let rollout = plan.status.as_ref();
    let is_complete = rollout.is_none_or(|rollout| rollout.state == RolloutState::Complete);
    let is_retry = plan.good.is_some() && rollout.is_some_and(|rollout| rollout.retried_at.is_some());
    let is_updating = plan.is_under_way();
    // An outgoing version need not work with the new inputs, and one that had failed before them says nothing of them.
    let counts = |one: &Instance| {
        if one.is_current {
            !is_retry
        } else {
            !is_updating || one.is_behind
        }
    };
    plan.inputs.advance(view, is_complete, counts);
    if plan.inputs.is_under_way()
        && !view.job.is_undo(view.job.metadata.generation)
        && view.wanted().any(|one| one.wants_turn() && one.is_available())
    {
        plan.dependency = view.dependency;
    }
    plan.must_be_stored |= plan.inputs.must_be_stored;
}

/// Whether it takes no rollout to get from one group to the other.
type IsAlike = fn(&Group, &Group) -> bool;

fn advance_version<'a>(plan: &mut RolloutPlan<'a>, view: GroupView<'a, '_>) {
    // Where an agent is too old for a new setting, even that takes a new instance, and so a rollout.
    let is_alike: IsAlike = if view.wanted().any(|one| one.is_behind) {
        is_same_but_for_count
    } else {
        Group::serves_like
    };
    let mut stored = stored_rollout(view, is_alike);
    // A changed input tries a failed version again; but one that was in order must not bring back one that was
    // reverted.
    let retried = stored.take_if(|rollout| match rollout.state {
        RolloutState::Failed => plan.inputs.is_new,
        RolloutState::Reverted => plan.inputs.may_be_mended,
        _ => false,
    });
    let is_overtaken = stored.is_none() || plan.inputs.is_new;
    let late_failure = check_probation(plan, view, is_overtaken);
    find_good_version(plan, view, is_alike);

    let canaries = canary_count(plan, view, stored.as_ref());
    let mut rollout = stored.unwrap_or(Rollout {
        version: view.job.metadata.generation,
        run: view.job.status.controls.run,
        canaries,
        retried_at: retried.is_some().then_some(view.context.now),
        ..Rollout::default()
    });
    if rollout.canaries > 0 && !has_failed(&rollout) {
        rollout.canaries = canaries;
    }
    if waits_for_dependencies(plan, view, &rollout) {
        plan.dependency = view.dependency;
    }

    let was_complete = rollout.state == RolloutState::Complete;
    match late_failure {
        Some(culprit) if was_complete => progress::fail_for(plan, &mut rollout, view, culprit),
        _ => progress::check(plan, &mut rollout, view),
    }
    if rollout.state == RolloutState::Complete && !was_complete && !Bug::NoProbation.is_planted() {
        plan.probation = Some(Probation {
            since: view.context.now,
            earlier_version: plan.good_version,
        });
    }
    adopt(plan, rollout, view);
}

/// None if the group has changed since, and so needs a new one.
fn stored_rollout(
    GroupView {
        job, versions, group, ..
    }: GroupView,
    is_alike: IsAlike,
) -> Option<Rollout> {
    let rollout = job.status.group(&group.name)?.rollout.as_ref()?;
    // What made it fail may be a check, a deadline or a constraint, so mending one of those tries again.
    let is_same = if has_failed(rollout) {
        is_same_but_for_count
    } else {
        is_alike
    };
    let goes_on = rollout.run >= job.status.controls.run
        && group_version(job, versions, group, rollout.version).is_some_and(|old| is_same(old.group, group));
    goes_on.then(|| rollout.clone())
}

fn find_good_version<'a>(plan: &mut RolloutPlan<'a>, view: GroupView<'a, '_>, is_alike: IsAlike) {
    let good = plan
        .good_version
        .and_then(|version| group_version(view.job, view.versions, view.group, version));
    plan.good_version = good.map(|good| good.version.spec.version);
    plan.good = good.filter(|good| {
        let images = plan.images.good(good.group);
        let has_other_images = !images.is_empty() && images != plan.images.present();
        !is_alike(good.group, view.group) || has_other_images
    });
}

fn canary_count(plan: &RolloutPlan, view: GroupView, stored: Option<&Rollout>) -> u32 {
    let group = view.group;
    let Some(good) = plan.good else { return 0 };
    // With nothing running there is nothing to protect, and the good version must not start beside the canaries.
    let may_try = !view.context.is_unpaced && (stored.is_some() || view.wanted().any(|one| !one.is_current));
    let may_overlap = !good.group.is_exclusive() && group.disconnect.replace;
    if may_try && may_overlap && !good.group.serves_like(group) {
        group.update.canaries.min(group.count)
    } else {
        0
    }
}

fn waits_for_dependencies(plan: &RolloutPlan, view: GroupView, rollout: &Rollout) -> bool {
    let is_at_good_version = plan.good_version.is_some() && plan.good.is_none();
    let is_going_back = view.job.is_undo(rollout.version)
        || (is_at_good_version
            && view
                .wanted()
                .all(|one| one.allocation.spec.run >= view.job.status.controls.run));
    let has_more_to_do = view.wanted().any(|one| !one.is_current) || view.wanted().next().is_none();
    has_more_to_do && !is_going_back && !Bug::UpdatesIgnoreDependencies.is_planted()
}

/// Makes the plan follow the rollout's new state.
fn adopt(
    plan: &mut RolloutPlan,
    mut rollout: Rollout,
    GroupView {
        job, group, context, ..
    }: GroupView,
) {
    match rollout.state {
        RolloutState::Complete => {
            let version = job.metadata.generation;
            rollout = Rollout {
                version,
                run: job.status.controls.run,
                state: rollout.state,
                ..Rollout::default()
            };
            plan.good_version = Some(version);
            plan.good = None;
            plan.images.approve_present();
        }
        RolloutState::Failed if rollout.canaries == 0 => plan.goal = None,
        RolloutState::Failed | RolloutState::Reverted => plan.goal = plan.good.is_some().then_some(Target::Good),
        _ if rollout.canaries == 0 => {}
        _ if plan.good.is_some_and(|good| good.group.runs_like(group)) => {
            plan.canaries_in_place = Some(rollout.canaries)
        }
        _ => {
            plan.goal = None;
            plan.canaries = rollout.canaries;
        }
    }
    if !is_under_way(&rollout) {
        plan.dependency = None;
    } else if let Some(retried_at) = rollout.retried_at {
        let settles_in = SETTLING.saturating_sub(context.age(retried_at));
        if !settles_in.is_zero() {
            plan.is_settling = true;
            plan.deadline_in = Some(settles_in);
        }
    }
    plan.status = Some(rollout);
}

/// Returns the instance that shows that the good version was not good, if one has.
fn check_probation<'a>(
    plan: &mut RolloutPlan<'a>,
    view: GroupView<'a, '_>,
    is_overtaken: bool,
) -> Option<&'a Allocation> {
    let GroupView {
        job,
        versions,
        group,
        context,
        ..
    } = view;
    let probation = job.status.group(&group.name)?.probation.clone()?;
    let good = group_version(job, versions, group, plan.good_version?)?;

    let references = plan.images.good(good.group);
    let is_of_it = |one: &Instance| {
        one.group
            .is_some_and(|own| std::ptr::eq(own, good.group) || own.serves_like(good.group))
            && images::runs(one.allocation, references)
    };
    // Only the slots that the rollout went by, or it would complete and fail by turns.
    let open_slots = view.slots.iter().filter(|slot| !slot.is_frozen);
    let instances = open_slots.flat_map(|slot| slot.wanted()).filter(is_of_it);
    match probation::check(probation, good, instances, is_overtaken, context) {
        ProbationResult::Continues(probation) => plan.probation = Some(probation),
        ProbationResult::Passed => {}
        ProbationResult::Failed {
            culprit,
            earlier_version,
        } => {
            plan.images.disapprove(good.group);
            plan.good_version = earlier_version;
            plan.must_be_stored = true;
            return Some(culprit.allocation);
        }
    }
    None
}
