//! The steps that bring a job's allocations in line with its spec.

use std::collections::BTreeSet;
use std::time::Duration;

use orch_api::{Allocation, Job, JobStatus, ObjectKey, StopReason, Uid, Volume};

use crate::nodes::capacity::Capacity;
use crate::nodes::state::NodeId;
use crate::placement::blocked::BlockedPlacement;
use crate::placement::preempt::Preemption;
use crate::rollout::trials::Trial;
use crate::view::PlanContext;

/// Changes that must happen together.
#[derive(Debug, Default)]
pub struct Step {
    pub create: Option<Allocation>,
    /// With the resourceVersion that was read.
    pub update: Option<Allocation>,
    /// The step must not happen if one of these has changed.
    pub unchanged: Vec<Allocation>,
    /// New records of where data is.
    pub create_volumes: Vec<Volume>,
    /// One that exists, with the resourceVersion that was read.
    pub update_volume: Option<Volume>,
}

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Allocations of other jobs to stop.
    pub preempt: Vec<ObjectKey>,
    /// Given only when nothing else is to be done, so it never claims what is not yet stored.
    pub status: Option<JobStatus>,
    /// What fits nowhere.
    pub blocked: Vec<BlockedPlacement>,
    /// The canaries whose traffic later plans need to hear of.
    pub trials: Vec<Trial>,
    /// Plan again after this long, even if nothing changes.
    pub requeue_after: Option<Duration>,
}

/// A plan in the making.
pub(crate) struct PlanBuilder<'a> {
    pub(crate) plan: Plan,
    pub(crate) capacity: &'a mut Capacity,
    pub(crate) new_uid: &'a mut dyn FnMut() -> Uid,
    pub(crate) context: PlanContext,
    /// The nodes on which it waits for room to be freed.
    pub(crate) nominated: BTreeSet<NodeId>,
    /// Placeholders on the node of the instance that is leaving. They come last, or this plan would count both.
    pub(crate) late_placeholders: Vec<Allocation>,
    /// It has taken the place of a failed allocation, which needs no write.
    has_displaced: bool,
}

impl<'a> PlanBuilder<'a> {
    pub(crate) fn new(capacity: &'a mut Capacity, new_uid: &'a mut dyn FnMut() -> Uid, context: PlanContext) -> Self {
        Self {
            plan: Plan::default(),
            capacity,
            new_uid,
            context,
            nominated: BTreeSet::new(),
            late_placeholders: Vec::new(),
            has_displaced: false,
        }
    }

    pub(crate) fn finish(mut self, job: Option<&Job>, status: Option<JobStatus>) -> Plan {
        for placeholder in &self.late_placeholders {
            self.capacity.add_placeholder(placeholder);
        }
        // A plan with steps has not looked at what is blocked.
        if !self.changes_anything()
            && let (Some(job), Some(status)) = (job, status)
        {
            self.capacity.withdraw_nominations(&job.metadata.key(), &self.nominated);
            self.plan.status = Some(status);
        }
        self.plan
    }

    pub(crate) fn changes_anything(&self) -> bool {
        !self.plan.steps.is_empty() || !self.plan.preempt.is_empty() || self.has_displaced
    }

    pub(crate) fn requeue_within(&mut self, delay: Duration) {
        self.plan.requeue_after = Some(self.plan.requeue_after.map_or(delay, |sooner| sooner.min(delay)));
    }

    pub(crate) fn preempt(&mut self, job: &Job, preemption: Preemption) {
        for victim in preemption.victims {
            if self.capacity.displace(&victim) {
                self.has_displaced = true;
                self.requeue_within(Duration::ZERO);
            } else {
                self.plan.preempt.push(victim);
            }
        }
        self.capacity.nominate(job, &preemption.nodes);
        self.nominated.extend(preemption.nodes);
    }

    pub(crate) fn stop_all(&mut self, allocations: Vec<(&Allocation, StopReason)>) {
        for (allocation, reason) in allocations {
            self.stop(allocation, reason);
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.plan.steps.len() + self.plan.preempt.len() >= self.context.most_steps.max(1)
    }

    pub(crate) fn update(&mut self, allocation: Allocation) {
        if !self.is_full() {
            self.plan.steps.push(Step {
                update: Some(allocation),
                ..Step::default()
            });
        }
    }

    pub(crate) fn stop(&mut self, allocation: &Allocation, reason: StopReason) {
        if !self.is_full() {
            self.update(stopped(allocation, reason));
        }
    }
}

pub(crate) fn stopped(allocation: &Allocation, reason: StopReason) -> Allocation {
    let mut stopped = allocation.clone();
    stopped.stop(reason);
    stopped
}
