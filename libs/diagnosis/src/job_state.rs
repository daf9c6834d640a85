//! A job's status, in words.

use orch_api::{ConditionType, GroupStatus, Job, RolloutState, Wait, WaitReason};

/// Whether the latest change to a job has taken effect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobState {
    Unobserved,
    UnderWay,
    /// How it ended, such as `is complete`.
    Settled(&'static str),
    /// It goes no further until someone acts.
    Stuck,
}

impl JobState {
    pub fn of(job: &Job) -> Self {
        let is_true = |condition| job.status.conditions.is_true(condition);
        match is_true(ConditionType::Ready) {
            _ if !job.is_observed() => Self::Unobserved,
            _ if job.status.groups.iter().any(is_unexplained) => Self::UnderWay,
            _ if is_true(ConditionType::Stalled) || is_true(ConditionType::Failed) => Self::Stuck,
            _ if is_true(ConditionType::Complete) => Self::Settled("is complete"),
            true if job.spec.stopped => Self::Settled("is stopped"),
            true if job.spec.periodic.is_some() => Self::Settled("launches on its schedule"),
            true if !job.spec.r#type.is_batch() => Self::Settled("is ready"),
            _ => Self::UnderWay,
        }
    }
}

/// The scheduler stores a rollout's failure first, and says what has come of it in its next write.
fn is_unexplained(
    GroupStatus {
        rollout, inputs, waits, ..
    }: &GroupStatus,
) -> bool {
    let mut states = rollout
        .iter()
        .map(|one| one.state)
        .chain(inputs.iter().map(|one| one.state));
    states.any(|state| matches!(state, RolloutState::Failed | RolloutState::Reverted))
        && waits.iter().all(|wait| wait.reason != WaitReason::RolloutFailed)
}

/// Such as `is stuck: version 2 failed`.
pub fn headline(job: &Job) -> String {
    let ready = job.status.conditions.get(ConditionType::Ready);
    let cause = ready
        .map(|ready| ready.message.as_str())
        .filter(|message| !message.is_empty());
    match (JobState::of(job), cause) {
        (JobState::Unobserved, _) => "waits for the scheduler".into(),
        (JobState::Settled(how), _) => how.into(),
        (JobState::Stuck, cause) => format!("is stuck: {}", cause.unwrap_or("it has failed")),
        (JobState::UnderWay, Some(cause)) => format!("is waiting: {cause}"),
        (JobState::UnderWay, None) => "is running".into(),
    }
}

/// Such as `2 of 3 healthy, 1 updated; rolling out version 4`.
pub fn progress(job: &Job, group: &GroupStatus) -> String {
    let GroupStatus {
        desired,
        placed,
        healthy,
        updated,
        ..
    } = group;
    let Some(rollout) = &group.rollout else {
        let is_alone = job.spec.r#type.is_batch() && job.status.groups.len() == 1;
        let ended = if is_alone {
            format!(", {} succeeded", job.status.succeeded)
        } else {
            String::new()
        };
        return format!("{placed} of {desired} placed{ended}");
    };
    let version = rollout.version;
    let stage = match rollout.state {
        RolloutState::Progressing if rollout.canaries > 0 => format!("trying version {version} on canaries"),
        RolloutState::Progressing => format!("rolling out version {version}"),
        RolloutState::AwaitingPromotion => format!("version {version} awaits promotion"),
        RolloutState::Paused => format!("version {version} is paused"),
        RolloutState::Complete => format!("version {version} is rolled out"),
        RolloutState::Failed => format!("version {version} failed"),
        RolloutState::Reverted => format!("version {version} is reverted"),
    };
    let inputs = match group.inputs.as_ref().map(|inputs| inputs.state) {
        None | Some(RolloutState::Complete) => "",
        Some(RolloutState::Failed) => "; changed inputs are halted",
        Some(_) => "; rolling out changed inputs",
    };
    format!("{healthy} of {desired} healthy, {updated} updated; {stage}{inputs}")
}

/// When a periodic job launches next, if it does.
pub fn next_launch(job: &Job) -> Option<String> {
    let next = job.status.launches.as_ref()?.next?;
    let now = orch_api::Time::now();
    Some(if next > now {
        format!("{next} (in {})", orch_api::age(Some(now), next))
    } else {
        format!("{next} (due for {})", orch_api::age(Some(next), now))
    })
}

/// The most pressing wait that is about one allocation.
pub fn blocking_wait(job: &Job) -> Option<&Wait> {
    let waits = job.status.groups.iter().flat_map(|group| &group.waits);
    let telling = waits.filter(|wait| !matches!(wait.reason, WaitReason::Updating | WaitReason::Moving));
    telling
        .filter(|wait| !wait.allocation.is_empty())
        .min_by_key(|wait| wait.reason)
}

#[cfg(test)]
mod tests {
    use orch_api::{JobType, Time};

    use super::*;

    #[test]
    fn a_job_has_settled_only_when_its_latest_change_has_taken_effect() {
        use ConditionType::{Complete, Ready, Stalled};
        for (r#type, conditions, run, expected) in [
            (JobType::Service, &[Ready][..], 0, JobState::Settled("is ready")),
            (JobType::Service, &[Ready], 1, JobState::Unobserved),
            (JobType::Service, &[Stalled], 1, JobState::Unobserved),
            (JobType::Service, &[Stalled], 0, JobState::Stuck),
            (JobType::Service, &[], 0, JobState::UnderWay),
            (JobType::Batch, &[Ready], 0, JobState::UnderWay),
            (JobType::Batch, &[Ready, Complete], 0, JobState::Settled("is complete")),
        ] {
            let mut job = Job::default();
            job.spec.r#type = r#type;
            job.status.controls.run = run;
            for one in conditions {
                job.status.conditions.set(one.clone(), true, "", "", Time::default());
            }
            assert_eq!(JobState::of(&job), expected, "{type:?} {conditions:?} {run}");
        }
    }
}
