//! Whether `dependsOn` lets a job start, or move to a new version.

use std::time::Duration;

use orch_api::{ConditionType, Job, JobReference, Time, Wait, WaitReason};

use crate::view::JobView;

/// kubectl and helm write a file's objects one by one in any order, so a dependency's new version may be yet to come.
/// Creation times are cut to whole seconds, which leaves at least one.
const SETTLING: Duration = Duration::from_secs(2);

pub(crate) struct DependencyWait {
    pub(crate) wait: Wait,
    /// It goes no further until someone acts.
    pub(crate) is_stuck: bool,
    /// When it ends by itself.
    pub(crate) ends_in: Option<Duration>,
}

/// None if the present version of each dependency is there.
pub(crate) fn awaited(job: &Job, view: &JobView, now: Time) -> Option<DependencyWait> {
    let wait = |message| Wait {
        reason: WaitReason::Dependency,
        message,
        ..Wait::default()
    };
    for JobReference { job: name } in &job.spec.depends_on {
        let other = view.dependencies.iter().find(|other| other.metadata.name == name.0);
        if let Some(Unmet { state, is_stuck }) = unmet(other.copied()) {
            let wait = wait(format!("waiting for the job {name}, which {state}"));
            return Some(DependencyWait {
                wait,
                is_stuck,
                ends_in: None,
            });
        }
    }
    let version = view
        .versions
        .iter()
        .find(|version| version.metadata.name == job.version_name())?;
    let left = (version.metadata.creation_timestamp? + SETTLING).since(now);
    // More than that would be the difference of two clocks.
    let is_fresh = !left.is_zero() && left <= SETTLING;
    (is_fresh && job.metadata.generation > 1 && !job.spec.depends_on.is_empty()).then(|| DependencyWait {
        wait: wait("waiting a moment for any new versions of the jobs that it depends on".into()),
        is_stuck: false,
        ends_in: Some(left),
    })
}

struct Unmet {
    state: &'static str,
    is_stuck: bool,
}

fn unmet(dependency: Option<&Job>) -> Option<Unmet> {
    let Some(job) = dependency else {
        return Some(Unmet {
            state: "does not exist",
            is_stuck: false,
        });
    };
    let is = |condition| job.is_observed() && job.status.conditions.is_true(condition);
    let is_batch = job.spec.r#type.is_batch();
    let state = if job.spec.stopped {
        "is stopped"
    } else if job.spec.periodic.is_some() {
        return Some(Unmet {
            state: "is periodic, and so never completes",
            is_stuck: true,
        });
    } else if is_batch && is(ConditionType::Failed) {
        "has failed"
    } else if is(ConditionType::Stalled) {
        "is stuck"
    } else if is_batch && !is(ConditionType::Complete) {
        "is not complete"
    } else if !is_batch && !is(ConditionType::Ready) {
        "is not ready"
    } else {
        return None;
    };
    Some(Unmet {
        state,
        is_stuck: is(ConditionType::Failed),
    })
}
