//! A version that is through can still lose its good name, if it soon begins to crash or to fail its checks.

use orch_api::{Group, Health, Phase, Probation, Time};

use super::plan::Round;
use super::rollout::Edition;
use super::slot::Instance;

pub(super) enum Finding<'a> {
    /// It goes on, or is over and needs no write to say so.
    Stands(Probation),
    /// Another change has come while it was healthy, and what follows is no longer its fault.
    Passed,
    /// This instance shows that the version was not good.
    Failed(Instance<'a>, Option<u64>),
}

pub(super) fn is_within(since: Time, group: &Group, round: Round) -> bool {
    round.age(since) < group.update.probation()
}

/// One crash may be chance. An agent of the first release does not count them, but gives up after several.
pub(super) fn has_gone_bad(one: &Instance) -> bool {
    let status = &one.allocation.status;
    let has_given_up = status.crashes.is_none() && status.tasks.iter().any(|task| task.restarts > 0);
    one.is_broken() && (status.phase != Phase::Failed || one.allocation.crash_loop().is_some() || has_given_up)
}

/// `instances` are the wanted ones that run the good version.
pub(super) fn judge<'a>(
    mut probation: Probation,
    good: Edition,
    instances: impl Iterator<Item = Instance<'a>> + Clone,
    is_overtaken: bool,
    round: Round,
) -> Finding<'a> {
    if !is_within(probation.since, good.group, round) {
        return if is_overtaken { Finding::Passed } else { Finding::Stands(probation) };
    }
    let shaken = instances.clone().find(|one| {
        let status = &one.allocation.status;
        let has_lapsed = one.is_live() && status.health == Health::Healthy && !status.ready;
        (status.crashes.is_some() || has_lapsed) && !one.has_old_inputs
    });
    // A doubtful version is better to go back to than none.
    let doubted = shaken.filter(|_| is_overtaken && probation.earlier_version.is_some());
    match instances.clone().find(has_gone_bad).or(doubted) {
        Some(culprit) => Finding::Failed(culprit, probation.earlier_version),
        None if is_overtaken => Finding::Passed,
        None => {
            // What comes of it must still find it on probation.
            if shaken.is_some() && round.age(probation.since) > good.group.update.probation() / 2 {
                probation.since = round.now;
            }
            Finding::Stands(probation)
        }
    }
}
