//! Compares a job with its allocations, and lists the steps between them.

use std::collections::BTreeSet;
use std::time::Duration;

use orch_api::{
    Allocation, ConditionType, Group, GroupStatus, Input, Job, JobStatus, JobVersion, ObjectKey, Periodic, Phase,
    StopReason, Time, Timeline, Uid, Volume,
};

use super::group::plan_group;
use super::homes::Homes;
use super::images::Images;
use super::inputs::Inputs;
use super::rollout::{Course, Setting, edition, has_failed};
use super::{dependencies, finished, records, seats, status};
use crate::nodes::{Demand, Hold, RoomId};
use crate::{Capacity, Want};

/// Everything stored under one job's name, as of one moment.
#[derive(Clone, Default)]
pub struct JobView<'a> {
    pub key: ObjectKey,
    /// None once it is deleted.
    pub job: Option<&'a Job>,
    pub versions: Vec<&'a JobVersion>,
    pub allocations: Vec<&'a Allocation>,
    /// Those of the jobs in `dependsOn` that exist.
    pub dependencies: Vec<&'a Job>,
    /// The secrets and config maps that exist, of those that the present and the good versions may read.
    pub inputs: Vec<Input>,
}

#[derive(Clone, Copy)]
pub struct Round {
    pub now: Time,
    /// Gives the age of what earlier rounds have stored.
    pub timeline: Timeline,
    /// How long this scheduler has been able to act. A rollout's deadline counts no other time.
    pub attentive_for: Duration,
    /// The plan ends after about this many.
    pub most_steps: usize,
    /// Whether the cluster's version has the records of folders, inputs and images.
    pub may_record: bool,
    /// Go straight to where the job would end up, past every limit, canary, pause and dependency.
    pub(super) is_unpaced: bool,
}

impl Round {
    pub fn new(now: Time, attentive_for: Duration, most_steps: usize) -> Self {
        Self { now, timeline: Timeline::at(now), attentive_for, most_steps, may_record: true, is_unpaced: false }
    }

    /// Of a time that a scheduler has stored. One that lies ahead is from an earlier leader.
    pub(super) fn age(&self, stamp: Time) -> Duration {
        self.timeline.age(stamp).unwrap_or(self.attentive_for)
    }
}

/// Changes that must happen together.
#[derive(Debug, Default)]
pub struct Step {
    pub create: Option<Allocation>,
    /// With the resourceVersion that was read.
    pub update: Option<Allocation>,
    /// The step must not happen if one of these has changed.
    pub unchanged: Vec<Allocation>,
    /// New records of where data is.
    pub make: Vec<Volume>,
    /// One that exists, with the resourceVersion that was read.
    pub amend: Option<Volume>,
}

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Allocations of other jobs to stop.
    pub preempt: Vec<ObjectKey>,
    /// Given only when nothing else is to be done, so it never claims what is not yet stored.
    pub status: Option<JobStatus>,
    /// What fits nowhere.
    pub wants: Vec<Want>,
    /// Plan again after this long, even if nothing changes.
    pub again_in: Option<Duration>,
}

/// A plan in the making.
pub(super) struct Draft<'a> {
    pub(super) plan: Plan,
    pub(super) capacity: &'a mut Capacity,
    pub(super) new_uid: &'a mut dyn FnMut() -> Uid,
    pub(super) round: Round,
    /// The nodes on which it waits for room to be freed.
    pub(super) promised: BTreeSet<RoomId>,
    /// Those on the node of the instance that is leaving. They come last, or this plan would count both.
    pub(super) holds_in_place: Vec<Hold>,
}

impl Draft<'_> {
    pub(super) fn is_full(&self) -> bool {
        self.plan.steps.len() + self.plan.preempt.len() >= self.round.most_steps.max(1)
    }

    pub(super) fn update(&mut self, allocation: Allocation) {
        if !self.is_full() {
            self.plan.steps.push(Step { update: Some(allocation), ..Step::default() });
        }
    }

    pub(super) fn stop(&mut self, allocation: &Allocation, reason: StopReason) {
        if !self.is_full() {
            self.update(stopped(allocation, reason));
        }
    }
}

pub(super) fn stopped(allocation: &Allocation, reason: StopReason) -> Allocation {
    let mut stopped = allocation.clone();
    stopped.stop(reason);
    stopped
}

/// Reserves room in `capacity` for what it places. Any of the steps may be left out: the next plan makes up for it.
pub fn plan(view: &JobView, capacity: &mut Capacity, round: Round, new_uid: &mut dyn FnMut() -> Uid) -> Plan {
    if let Some(job) = view.job {
        capacity.drop_holds(&job.metadata.key());
    }
    let (plan, promised, holds_in_place) = Default::default();
    let mut draft = Draft { plan, capacity, new_uid, round, promised, holds_in_place };
    let wanted = || view.allocations.iter().filter(|allocation| allocation.is_wanted());
    if round.may_record {
        records::keep_up(view, &mut draft);
    }
    let status = match view.job {
        None => {
            wanted().for_each(|allocation| draft.stop(allocation, StopReason::JobDeleted));
            None
        }
        Some(_) if !draft.plan.steps.is_empty() => None,
        Some(job) if job.spec.stopped || job.spec.periodic.is_some() => {
            // What has succeeded is remembered, so that starting the job again does not repeat it.
            let is_done = |one: &Allocation| {
                job.spec.stopped && job.spec.r#type.is_batch() && one.status.phase == Phase::Succeeded
            };
            wanted().filter(|one| !is_done(one)).for_each(|allocation| draft.stop(allocation, StopReason::JobStopped));
            Some(status::at_rest(job, &view.allocations, round.now))
        }
        Some(job) if is_launch_over(job) => Some(job.status.clone()),
        Some(job) => Some(plan_job(job, view, &mut draft)),
    };
    let status = status.zip(view.job).map(|(status, job)| JobStatus {
        finished: finished::records(job, &view.versions, draft.capacity),
        idle_since: status::idle_since(job, &status, &view.allocations, round),
        ..status
    });
    let Draft { mut plan, capacity, promised, holds_in_place, .. } = draft;
    holds_in_place.into_iter().for_each(|hold| capacity.hold(hold));
    plan.status = status.filter(|_| plan.steps.is_empty() && plan.preempt.is_empty());
    // A plan with steps has not looked at what is blocked.
    if let Some(job) = view.job.filter(|_| plan.status.is_some()) {
        capacity.withdraw_promises(&job.metadata.key(), &promised);
    }
    plan
}

/// A launch on every node belongs to its instant, and so is not for the nodes that come after it has ended.
fn is_launch_over(job: &Job) -> bool {
    let holds = |condition| job.status.conditions.is_true(condition);
    (job.spec.r#type.is_per_node() && job.metadata.labels.get(Periodic::LAUNCH_LABEL).is_some())
        && (job.is_observed() && (holds(ConditionType::Complete) || holds(ConditionType::Failed)))
}

/// Whether the job as it now is has been healthy before.
fn has_good_version(job: &Job, view: &JobView) -> bool {
    job.spec.groups.iter().all(|group| {
        let good = job.status.group(&group.name).and_then(|stored| stored.good_version);
        good.and_then(|good| edition(job, &view.versions, group, good))
            .is_some_and(|good| good.group.serves_like(group))
    })
}

fn plan_job(job: &Job, view: &JobView, draft: &mut Draft) -> JobStatus {
    let (mut unwanted, round) = (Vec::new(), draft.round);
    let mut instances = seats::instances(job, &view.versions, &view.allocations, draft.capacity, &mut unwanted);
    let finished = finished::records(job, &view.versions, draft.capacity);
    let dependency = dependencies::awaited(job, view, round.now).filter(|_| !round.is_unpaced);
    let is_stuck = dependency.as_ref().is_some_and(|dependency| dependency.is_stuck);
    let mut all = instances.values().flatten();
    // Each version and each run of batch work starts anew.
    let has_started = match job.spec.r#type.is_batch() {
        true if job.is_undo(job.metadata.generation) || !finished.is_empty() => true,
        true => (job.status.started && job.is_observed()) || all.any(|one| one.is_current && one.is_wanted()),
        false if job.is_undo(job.metadata.generation) => true,
        false => job.status.started || all.any(|one| one.is_live()) || (is_stuck && has_good_version(job, view)),
    };
    if let Some(dependency) = dependency.as_ref().filter(|_| !has_started) {
        unwanted.into_iter().for_each(|(allocation, reason)| draft.stop(allocation, reason));
        draft.plan.again_in = dependency.ends_in;
        return status::awaiting_start(job, &view.allocations, dependency, round.now);
    }
    let mut groups = Vec::new();
    for group in &job.spec.groups {
        let mut instances = instances.remove(group.name.as_str()).unwrap_or_default();
        let images = Images::of(job, &view.versions, group, &mut instances);
        let inputs = Inputs::of(job, view, group, &mut instances, round);
        let finished = Vec::from_iter(finished.iter().filter(|record| record.group == group.name));
        let seats = if job.spec.r#type.is_per_node() {
            // A version that failed has no say in which nodes the last good one runs on.
            let failed = job.status.group(&group.name).filter(|stored| {
                let is_present =
                    |version| edition(job, &view.versions, group, version).is_some_and(|one| one.group == group);
                stored.rollout.as_ref().is_some_and(|rollout| has_failed(rollout) && is_present(rollout.version))
            });
            let good = failed.and_then(|stored| edition(job, &view.versions, group, stored.good_version?));
            let demand = Demand::new(job, good.map_or(group, |good| good.group), draft.capacity);
            let min_available = if round.is_unpaced { 0 } else { group.update.min_available };
            seats::by_node(&demand, draft.capacity, instances, min_available, &finished, &mut unwanted)
        } else {
            seats::by_index(job, group, instances, &finished, &mut unwanted)
        };
        let (versions, dependency) = (&*view.versions, dependency.as_ref());
        let course = Course::of(Setting { job, versions, group, seats: &seats, dependency, round }, images, inputs);
        groups.push((group, course, seats));
    }
    if groups.iter().any(|(_, course, _)| course.must_be_stored) {
        let record = |(group, course, _): &(&Group, Course, _)| {
            course.record(GroupStatus {
                name: group.name.clone(),
                ..job.status.group(&group.name).cloned().unwrap_or_default()
            })
        };
        return status::with_rollouts(job, groups.iter().map(record).collect(), round.now);
    }
    unwanted.into_iter().for_each(|(allocation, reason)| draft.stop(allocation, reason));
    let timers =
        groups.iter().flat_map(|(_, course, _)| [course.deadline_in, course.dependency.and_then(|it| it.ends_in)]);
    draft.plan.again_in = timers.flatten().min();
    let summaries = groups.into_iter().map(|(group, course, seats)| {
        let homes = Homes::of(job, group, view, draft.capacity);
        plan_group(job, group, &course, seats, &homes, draft)
    });
    status::at_work(job, summaries.collect(), &view.allocations, round.now)
}
