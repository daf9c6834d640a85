//! What a group should do in the state that its rollout has reached.

use std::time::Duration;

use orch_api::{GroupStatus, Probation, Rollout, RolloutState, StopReason};

use super::dependencies::DependencyWait;
use super::images;
use super::images::Images;
use super::inputs::Inputs;
use super::trials::{Trial, Verdict};
use crate::slots::instance::Instance;
use crate::versions::GroupVersion;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    /// The spec as it is now.
    New,
    /// The last version that became healthy throughout.
    Good,
}

pub(crate) struct RolloutPlan<'a> {
    pub(crate) status: Option<Rollout>,
    pub(crate) good_version: Option<u64>,
    pub(crate) probation: Option<Probation>,
    /// The last good version, if it takes a rollout to get from it to the present one.
    pub(crate) good: Option<GroupVersion<'a>>,
    /// What every instance should come to run. With None, each stays as it is.
    pub(crate) goal: Option<Target>,
    /// How many slots have a canary beside their instance.
    pub(crate) canaries: u32,
    /// For a change that restarts nothing: how many slots take it ahead of its promotion.
    pub(crate) canaries_in_place: Option<u32>,
    pub(crate) trial: Option<Trial>,
    /// What `autoPromote` has in place of a pass, while that is all that it waits for.
    pub(crate) pending_verdict: Option<Verdict>,
    pub(crate) is_paused: bool,
    /// A new try waits a moment for any change to the job that comes with it.
    pub(crate) is_settling: bool,
    /// What keeps the rollout of the version or the inputs from going on.
    pub(crate) dependency: Option<&'a DependencyWait>,
    pub(crate) inputs: Inputs,
    pub(crate) images: Images<'a>,
    /// Acting on this state destroys the evidence for it, so it must be stored first.
    pub(crate) must_be_stored: bool,
    pub(crate) deadline_in: Option<Duration>,
}

impl<'a> RolloutPlan<'a> {
    /// With no rollout, as for batch work.
    pub(crate) fn new(images: Images<'a>, inputs: Inputs) -> Self {
        Self {
            status: None,
            good_version: None,
            probation: None,
            good: None,
            goal: Some(Target::New),
            canaries: 0,
            canaries_in_place: None,
            trial: None,
            pending_verdict: None,
            is_paused: false,
            is_settling: false,
            dependency: None,
            inputs,
            must_be_stored: images.must_be_stored,
            images,
            deadline_in: None,
        }
    }

    pub(crate) fn is_outdated(&self, instance: &Instance) -> bool {
        match (self.goal, self.good.zip(instance.group)) {
            (Some(Target::New), _) => !instance.is_current,
            (Some(Target::Good), Some((good, group))) => {
                !(std::ptr::eq(group, good.group) || group.serves_like(good.group))
                    || !images::runs(instance.allocation, self.images(Target::Good))
            }
            _ => false,
        }
    }

    /// What replaces an instance when it is not that slot's turn in a rollout.
    pub(crate) fn fallback(&self, previous: Option<&Instance>) -> Target {
        let is_open = !self.is_suspended() && self.canaries_in_place.is_none();
        // One that went with a stop or a smaller count leaves a slot like any new one.
        let previous = previous
            .filter(|one| !one.was_stopped_as(StopReason::JobStopped) && !one.was_stopped_as(StopReason::ScaledDown));
        // The version that it was stopped for may since have given way to one that must wait for another job.
        let has_made_way = |one: &Instance| one.was_stopped_as(StopReason::Updated) && self.dependency.is_none();
        let has_had_its_turn = previous.map_or(is_open, |one| one.is_current || has_made_way(one));
        if self.good.is_none() || (self.goal == Some(Target::New) && has_had_its_turn) {
            Target::New
        } else {
            Target::Good
        }
    }

    /// With no good version, all that could replace an instance is the one that has to wait.
    pub(crate) fn awaits_dependency(&self, previous: Option<&Instance>) -> bool {
        self.dependency.is_some() && self.good_version.is_none() && !previous.is_some_and(|one| one.is_current)
    }

    /// No further instance may be updated.
    pub(crate) fn is_suspended(&self) -> bool {
        self.is_paused || self.is_settling || self.dependency.is_some()
    }

    /// Whether an instance that is not current is yet to be updated, and so need not take changed inputs before that.
    pub(crate) fn is_under_way(&self) -> bool {
        self.status.as_ref().is_some_and(is_under_way)
    }

    pub(crate) fn images(&self, target: Target) -> &[String] {
        match self.earlier_version(target) {
            Some(good) => self.images.good(good.group),
            None => self.images.present(),
        }
    }

    /// `status` with all that the next plan needs of this one.
    pub(crate) fn record(&self, status: GroupStatus) -> GroupStatus {
        GroupStatus {
            rollout: self.status.clone(),
            good_version: self.good_version,
            probation: self.probation.clone(),
            inputs: self.inputs.rollout.clone(),
            images: self.images.status(),
            ..status
        }
    }

    /// When it must be worked out again, even if nothing changes.
    pub(crate) fn next_timer(&self) -> Option<Duration> {
        let dependency_ends_in = self.dependency.and_then(|dependency| dependency.ends_in);
        self.deadline_in.into_iter().chain(dependency_ends_in).min()
    }

    /// The good version, if that is what `target` comes to.
    pub(crate) fn earlier_version(&self, target: Target) -> Option<GroupVersion<'a>> {
        match target {
            Target::Good => self.good,
            Target::New => None,
        }
    }
}

pub(crate) fn is_under_way(rollout: &Rollout) -> bool {
    rollout.state != RolloutState::Complete && !has_failed(rollout)
}

pub(crate) fn has_failed(rollout: &Rollout) -> bool {
    matches!(rollout.state, RolloutState::Failed | RolloutState::Reverted)
}
