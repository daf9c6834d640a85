//! What a plan is made from.

use std::time::Duration;

use orch_api::{Allocation, Input, Job, JobVersion, ObjectKey, Time, Timeline};

use crate::rollout::trials::Trials;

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
    /// Not stored: what has been heard of the trials that earlier plans named.
    pub trials: Option<&'a Trials>,
}

impl<'a> JobView<'a> {
    pub(crate) fn wanted(&self) -> impl Iterator<Item = &'a Allocation> {
        self.allocations
            .iter()
            .copied()
            .filter(|allocation| allocation.is_wanted())
    }
}

/// The time and the limits under which a plan is made.
#[derive(Clone, Copy)]
pub struct PlanContext {
    pub now: Time,
    /// Gives the age of what earlier rounds have stored.
    pub timeline: Timeline,
    /// How long this scheduler has been able to act. A rollout's deadline counts no other time.
    pub active_for: Duration,
    /// The plan ends after about this many.
    pub most_steps: usize,
    /// Whether the cluster's version has the records of folders, inputs and images.
    pub may_record: bool,
    /// Go straight to where the job would end up, past every limit, canary, pause and dependency.
    pub(crate) is_unpaced: bool,
}

impl PlanContext {
    pub fn new(now: Time, active_for: Duration, most_steps: usize) -> Self {
        Self {
            now,
            timeline: Timeline::at(now),
            active_for,
            most_steps,
            may_record: true,
            is_unpaced: false,
        }
    }

    /// Of a time that a scheduler has stored. One that lies ahead is from an earlier leader.
    pub(crate) fn age(&self, stamp: Time) -> Duration {
        self.timeline.age(stamp).unwrap_or(self.active_for)
    }
}
