//! A version whose rollout is complete can still fail, if it soon begins to crash or to fail its checks.

use orch_api::{Group, Health, Phase, Probation, Time};

use crate::slots::instance::Instance;
use crate::versions::GroupVersion;
use crate::view::PlanContext;

pub(crate) enum ProbationResult<'a> {
    /// It goes on, or is over and needs no write to say so.
    Continues(Probation),
    /// Another change has come while it was healthy, and what follows is no longer its fault.
    Passed,
    /// This instance shows that the version was not good.
    Failed {
        culprit: Instance<'a>,
        earlier_version: Option<u64>,
    },
}

pub(crate) fn is_within(since: Time, group: &Group, context: PlanContext) -> bool {
    context.age(since) < group.update.probation()
}

/// One crash may be chance. An agent of the first release does not count them, but gives up after several.
pub(crate) fn has_gone_bad(one: &Instance) -> bool {
    let status = &one.allocation.status;
    let has_given_up = status.crashes.is_none() && status.tasks.iter().any(|task| task.restarts > 0);
    one.is_broken() && (status.phase != Phase::Failed || one.allocation.crash_loop().is_some() || has_given_up)
}

/// `instances` are the wanted ones that run the good version.
pub(crate) fn check<'a>(
    mut probation: Probation,
    good: GroupVersion,
    instances: impl Iterator<Item = Instance<'a>> + Clone,
    is_overtaken: bool,
    context: PlanContext,
) -> ProbationResult<'a> {
    if !is_within(probation.since, good.group, context) {
        return if is_overtaken {
            ProbationResult::Passed
        } else {
            ProbationResult::Continues(probation)
        };
    }
    let unstable = instances.clone().find(|one| {
        let status = &one.allocation.status;
        let has_lapsed = one.is_live() && status.health == Health::Healthy && !status.ready;
        (status.crashes.is_some() || has_lapsed) && !one.has_old_inputs
    });
    // A doubtful version is better to go back to than none.
    let doubted = if is_overtaken && probation.earlier_version.is_some() {
        unstable
    } else {
        None
    };
    match instances.clone().find(has_gone_bad).or(doubted) {
        Some(culprit) => ProbationResult::Failed {
            culprit,
            earlier_version: probation.earlier_version,
        },
        None if is_overtaken => ProbationResult::Passed,
        None => {
            // What comes of it must still find it on probation.
            if unstable.is_some() && context.age(probation.since) > good.group.update.probation() / 2 {
                probation.since = context.now;
            }
            ProbationResult::Continues(probation)
        }
    }
}
