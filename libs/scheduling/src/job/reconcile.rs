//! Compares a job with its allocations, and lists the steps between them.

use orch_api::{
    Allocation, ConditionType, Finished, Group, GroupStatus, Job, JobStatus, JobVersion, Periodic, Phase,
    ReplacementState, StopReason, Uid,
};

use super::status;
use crate::data::locations::DataLocations;
use crate::data::upkeep;
use crate::group::reconciler::reconcile_group;
use crate::nodes::capacity::Capacity;
use crate::placement::demand::Demand;
use crate::plan::{Plan, PlanBuilder};
use crate::rollout::advance::next_rollout;
use crate::rollout::dependencies;
use crate::rollout::dependencies::DependencyWait;
use crate::rollout::group_view::GroupView;
use crate::rollout::images::Images;
use crate::rollout::inputs::Inputs;
use crate::rollout::plan::{RolloutPlan, has_failed};
use crate::slots::classify::InstancesByGroup;
use crate::slots::slot::Slot;
use crate::slots::{assign, classify, finished};
use crate::versions::{good_version, group_version};
use crate::view::{JobView, PlanContext};

/// Reserves room in `capacity` for what it places. Any of the steps may be left out: the next plan makes up for it.
pub fn plan(view: &JobView, capacity: &mut Capacity, context: PlanContext, new_uid: &mut dyn FnMut() -> Uid) -> Plan {
    capacity.forget_lost_places();
    if let Some(job) = view.job {
        capacity.drop_placeholders(&job.metadata.key());
        // Batch work serves nobody, and other work gets done meanwhile. With data it has nowhere else to go.
        if job.spec.r#type.is_batch() {
            for failed in view
                .wanted()
                .filter(|one| one.awaits_replacement() && one.spec.folders.is_empty())
            {
                capacity.give_up_place(failed);
            }
        }
    }
    let mut builder = PlanBuilder::new(capacity, new_uid, context);
    if context.may_record {
        upkeep::update_records(view, &mut builder);
    }
    let status = match view.job {
        None => {
            for allocation in view.wanted() {
                builder.stop(allocation, StopReason::JobDeleted);
            }
            None
        }
        // Nothing is placed until the records of its data are up to date.
        Some(_) if !builder.plan.steps.is_empty() => None,
        Some(job) => {
            let status = reconcile_job(job, view, &mut builder);
            Some(JobStatus {
                finished: finished::records(job, &view.versions, builder.capacity),
                idle_since: status::idle_since(job, &status, &view.allocations, context),
                ..status
            })
        }
    };
    builder.finish(view.job, status)
}

fn reconcile_job(job: &Job, view: &JobView, builder: &mut PlanBuilder) -> JobStatus {
    if job.spec.stopped || job.spec.periodic.is_some() {
        // What has succeeded is remembered, so that starting the job again does not repeat it.
        let is_done =
            |one: &Allocation| job.spec.stopped && job.spec.r#type.is_batch() && one.status.phase == Phase::Succeeded;
        for allocation in view.wanted().filter(|one| !is_done(one)) {
            builder.stop(allocation, StopReason::JobStopped);
        }
        status::at_rest(job, &view.allocations, builder.context.now)
    } else if is_launch_over(job) {
        job.status.clone()
    } else {
        reconcile_groups(job, view, builder)
    }
}

/// A launch on every node belongs to its instant, and so is not for the nodes that come after it has ended.
fn is_launch_over(job: &Job) -> bool {
    let is = |condition| job.status.conditions.is_true(condition);
    (job.spec.r#type.is_per_node() && job.metadata.labels.get(Periodic::LAUNCH_LABEL).is_some())
        && (job.is_observed() && (is(ConditionType::Complete) || is(ConditionType::Failed)))
}

/// Whether the job as it now is has been healthy before.
fn has_good_version(job: &Job, view: &JobView) -> bool {
    job.spec
        .groups
        .iter()
        .all(|group| good_version(job, &view.versions, group).is_some_and(|good| good.group.serves_like(group)))
}

/// Whether the job is past the point at which its dependencies keep it from starting at all.
fn has_started(
    job: &Job,
    view: &JobView,
    instances: &InstancesByGroup,
    finished: &[Finished],
    dependency: &DependencyWait,
) -> bool {
    if job.is_undo(job.metadata.generation) {
        return true;
    }
    if job.spec.r#type.is_batch() {
        // Each version and each run of batch work starts anew, also if only one of its groups has changed.
        let has_begun = |group: &Group| {
            let mut own = instances.get(group.name.as_str()).into_iter().flatten();
            finished.iter().any(|record| record.group == group.name) || own.any(|one| one.is_current && one.is_wanted())
        };
        let mut groups = job.spec.groups.iter().filter(|group| group.count > 0).peekable();
        (job.status.started && job.is_observed()) || (groups.peek().is_some() && groups.all(has_begun))
    } else {
        let mut instances = instances.values().flatten();
        job.status.started || instances.any(|one| one.is_live()) || (dependency.is_stuck && has_good_version(job, view))
    }
}

/// The group whose rules say which nodes a job on every node runs on. A version that failed has no say in that.
fn group_choosing_nodes<'a>(job: &Job, versions: &[&'a JobVersion], group: &'a Group) -> &'a Group {
    let is_present = |version| group_version(job, versions, group, version).is_some_and(|one| one.group == group);
    let rollout = job.status.group(&group.name).and_then(|stored| stored.rollout.as_ref());
    if rollout.is_some_and(|rollout| has_failed(rollout) && is_present(rollout.version))
        && let Some(good) = good_version(job, versions, group)
    {
        good.group
    } else {
        group
    }
}

/// A group whose steps are yet to be planned.
struct PreparedGroup<'a> {
    group: &'a Group,
    rollout: RolloutPlan<'a>,
    slots: Vec<Slot<'a>>,
}

fn reconcile_groups(job: &Job, view: &JobView, builder: &mut PlanBuilder) -> JobStatus {
    let context = builder.context;
    let versions = view.versions.as_slice();
    let mut unwanted = Vec::new();
    let mut instances = classify::instances(job, versions, &view.allocations, builder.capacity, &mut unwanted);
    let finished = finished::records(job, versions, builder.capacity);
    let dependency = if context.is_unpaced {
        None
    } else {
        dependencies::awaited(job, view, context.now)
    };
    let dependency = dependency.as_ref();
    if let Some(dependency) = dependency
        && !has_started(job, view, &instances, &finished, dependency)
    {
        builder.stop_all(unwanted);
        builder.plan.requeue_after = dependency.ends_in;
        give_up_unused_places(view, builder);
        return status::awaiting_start(job, &view.allocations, dependency, context.now);
    }

    let mut groups = Vec::new();
    for group in &job.spec.groups {
        let mut instances = instances.remove(group.name.as_str()).unwrap_or_default();
        let images = Images::of(job, versions, group, &mut instances);
        let inputs = Inputs::of(job, view, group, &mut instances, context);
        let finished = Vec::from_iter(finished.iter().filter(|record| record.group == group.name));
        let slots = if job.spec.r#type.is_per_node() {
            let demand = Demand::new(job, group_choosing_nodes(job, versions, group), builder.capacity);
            let min_available = if context.is_unpaced {
                0
            } else {
                group.update.min_available
            };
            assign::by_node(
                &demand,
                builder.capacity,
                instances,
                min_available,
                &finished,
                &mut unwanted,
            )
        } else {
            assign::by_index(job, group, instances, &finished, &mut unwanted)
        };
        let group_view = GroupView {
            job,
            versions,
            group,
            slots: &slots,
            dependency,
            trials: view.trials,
            context,
        };
        let rollout = next_rollout(group_view, images, inputs);
        builder.plan.trials.extend(rollout.trial.clone());
        groups.push(PreparedGroup { group, rollout, slots });
    }

    if groups.iter().any(|one| one.rollout.must_be_stored) {
        let record = |PreparedGroup { group, rollout, .. }: &PreparedGroup| {
            let stored = job.status.group(&group.name).cloned().unwrap_or_default();
            rollout.record(GroupStatus {
                name: group.name.clone(),
                ..stored
            })
        };
        return status::with_rollouts(job, groups.iter().map(record).collect(), context.now);
    }

    let is_settling = groups.iter().any(|one| one.rollout.is_settling);
    builder.stop_all(unwanted);
    builder.plan.requeue_after = groups.iter().filter_map(|one| one.rollout.next_timer()).min();
    let summaries = groups.into_iter().map(|PreparedGroup { group, rollout, slots }| {
        let locations = DataLocations::of(job, group, view, builder.capacity);
        reconcile_group(job, group, &rollout, slots, &locations, builder)
    });
    let status = status::at_work(job, summaries.collect(), &view.allocations, context.now);
    if !is_settling {
        give_up_unused_places(view, builder);
    }
    status
}

/// A replacement that is due, and that this plan has not made, waits for something that may take long.
fn give_up_unused_places(view: &JobView, builder: &mut PlanBuilder) {
    if !builder.changes_anything() {
        for failed in view
            .wanted()
            .filter(|one| one.replacement_state() == Some(ReplacementState::Due))
        {
            builder.capacity.give_up_place(failed);
        }
    }
}
