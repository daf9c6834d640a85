//! Whether `dependsOn` lets a job start, or move to a new version.

use std::time::Duration;

use orch_api::{ConditionType, Job, Time, Wait, WaitReason};

use super::JobView;

/// kubectl and helm write a file's objects one by one in any order, so a dependency's new version may be yet to come.
/// Creation times are cut to whole seconds, which leaves at least one.
const SETTLING: Duration = Duration::from_secs(2);

pub(super) struct Awaited {
    pub(super) wait: Wait,
    /// It goes no further until someone acts.
    pub(super) is_stuck: bool,
    /// When it ends by itself.
    pub(super) ends_in: Option<Duration>,
}

/// None if the present version of each dependency is there.
pub(super) fn awaited(job: &Job, view: &JobView, now: Time) -> Option<Awaited> {
    let wait = |message| Wait { reason: WaitReason::Dependency, message, ..Wait::default() };
    let unmet = job.spec.depends_on.iter().find_map(|reference| {
        let name = &reference.job;
        let Some(other) = view.dependencies.iter().find(|other| other.metadata.name == name.0) else {
            return Some((name, "does not exist", false));
        };
        let holds = |r#type| other.is_observed() && other.status.conditions.is_true(r#type);
        let state = match other.spec.r#type.is_batch() {
            _ if other.spec.stopped => "is stopped",
            _ if other.spec.periodic.is_some() => return Some((name, "is periodic, and so never completes", true)),
            true if holds(ConditionType::Failed) => "has failed",
            _ if holds(ConditionType::Stalled) => "is stuck",
            true if !holds(ConditionType::Complete) => "is not complete",
            false if !holds(ConditionType::Ready) => "is not ready",
            _ => return None,
        };
        Some((name, state, holds(ConditionType::Failed)))
    });
    if let Some((name, state, is_stuck)) = unmet {
        let wait = wait(format!("waiting for the job {name}, which {state}"));
        return Some(Awaited { wait, is_stuck, ends_in: None });
    }
    let version = view.versions.iter().find(|version| version.metadata.name == job.version_name())?;
    let left = (version.metadata.creation_timestamp? + SETTLING).since(now);
    // More than that would be the difference of two clocks.
    let is_fresh = !left.is_zero() && left <= SETTLING;
    (is_fresh && job.metadata.generation > 1 && !job.spec.depends_on.is_empty()).then(|| Awaited {
        wait: wait("waiting a moment for any new versions of the jobs that it depends on".into()),
        is_stuck: false,
        ends_in: Some(left),
    })
}
