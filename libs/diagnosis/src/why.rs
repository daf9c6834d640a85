//! What a job is waiting for, and what to do about it.

use std::time::Duration;

use orch_api::{Allocation, GroupStatus, Job, Overlap, Periodic, RolloutState, Time, WaitReason};

use crate::command;
use crate::job_state::{self, JobState};

/// A controller that leads has answered long before this.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// Starts a line that belongs to the one before.
pub const DETAIL: &str = "  - ";
pub const OUT_OF_DATE: &str =
    "What follows is out of date: an instance has ended since, and no scheduler has acted on that.";
const MOST_DEPENDENCIES_SHOWN: usize = 20;
const CHECK_LEADERS: &str = "An administrator can check with `orchctl get leases,members`.";

/// The names of the other jobs in its namespace that bear on the explanation.
pub fn related(job: &Job) -> Vec<&str> {
    awaited(job).into_iter().chain(last_launch(job)).collect()
}

/// The verdict, and then the details and advice. `related` are those of the [`related`] jobs that exist.
pub fn explain(job: &Job, related: &[Job]) -> Vec<String> {
    let mut lines = summary(job);
    for name in awaited(job) {
        let state = find(related, name).map_or("does not exist".into(), job_state::headline);
        lines.push(format!("It depends on {name}, which {state}"));
    }
    if let Some(periodic) = &job.spec.periodic {
        launches(job, periodic, related, &mut lines);
    }
    lines
}

/// Replaces a verdict that all is well with a service.
pub(crate) fn qualify(lines: &mut [String], job: &Job, but: &str) {
    let is_settled = matches!(JobState::of(job), JobState::Settled(_)) && !job.spec.stopped;
    if is_settled
        && !job.spec.r#type.is_batch()
        && let Some(verdict) = lines.first_mut()
    {
        *verdict = format!("{} runs, but {but}.", job.metadata.name);
    }
}

fn awaited(job: &Job) -> Vec<&str> {
    let mut waits = job.status.groups.iter().flat_map(|group| &group.waits);
    let most = if waits.any(|wait| wait.reason == WaitReason::Dependency) {
        MOST_DEPENDENCIES_SHOWN
    } else {
        0
    };
    job.spec
        .depends_on
        .iter()
        .take(most)
        .map(|dependency| &*dependency.job)
        .collect()
}

fn last_launch(job: &Job) -> Option<&str> {
    job.status
        .launches
        .as_ref()
        .map(|launches| launches.last.as_str())
        .filter(|last| !last.is_empty())
}

fn find<'a>(jobs: &'a [Job], name: &str) -> Option<&'a Job> {
    jobs.iter().find(|job| job.metadata.name == name)
}

fn summary(job: &Job) -> Vec<String> {
    let has_waits = job.status.groups.iter().any(|group| !group.waits.is_empty());
    let state = match JobState::of(job) {
        JobState::Unobserved => {
            return vec![
                format!(
                    "{} waits for the scheduler, which has not acted on its latest change.",
                    job.metadata.name
                ),
                format!("Most likely no scheduler is leading. {CHECK_LEADERS}"),
            ];
        }
        JobState::Stuck if has_waits => "is stuck until someone acts".into(),
        JobState::UnderWay if has_waits => "is waiting".into(),
        JobState::Settled(how) if job.spec.stopped => format!("{how}; {} starts it", command("start", job)),
        _ => job_state::headline(job),
    };
    let mut lines = vec![format!("{} {state}.", job.metadata.name)];
    let groups = if job.spec.stopped { &[] } else { &job.status.groups[..] };
    for group in groups {
        lines.push(format!("Group {}: {}", group.name, job_state::progress(job, group)));
        // After a failure the old instances are meant to stay.
        let has_failed = group.waits.iter().any(|wait| wait.reason == WaitReason::RolloutFailed);
        let waits = group
            .waits
            .iter()
            .filter(|wait| !has_failed || wait.reason != WaitReason::Updating);
        lines.extend(waits.map(|wait| format!("{DETAIL}{}", wait.message)));
    }
    let has = |reason| {
        job.status
            .groups
            .iter()
            .flat_map(|group| &group.waits)
            .any(|wait| wait.reason == reason)
    };
    if job.status.controls.paused && !has(WaitReason::Paused) {
        lines.push(format!("Updates are paused until {}.", command("rollout resume", job)));
    }
    let is_halted = |group: &GroupStatus| {
        group
            .inputs
            .as_ref()
            .is_some_and(|inputs| inputs.state == RolloutState::Failed)
            && group
                .rollout
                .as_ref()
                .is_none_or(|rollout| rollout.state == RolloutState::Complete)
    };
    if job.status.groups.iter().any(is_halted) {
        lines.push(format!(
            "Mend the secret or config map, or try again with {}.",
            command("rollout restart", job)
        ));
    } else if has(WaitReason::RolloutFailed) && job.metadata.generation > 1 {
        let [undo, again] = ["rollout undo", "rollout restart"].map(|verb| command(verb, job));
        lines.push(format!(
            "Apply a new version, go back with {undo}, or try again with {again}."
        ));
    } else if has(WaitReason::RolloutFailed) || has(WaitReason::Failed) {
        let verb = if job.spec.r#type.is_batch() {
            "run"
        } else {
            "rollout restart"
        };
        lines.push(format!(
            "Apply a new version, or try again with {}.",
            command(verb, job)
        ));
    }
    if let Some(wait) = job_state::blocking_wait(job) {
        lines.push(format!(
            "`orchctl logs {} -n {}` may say more.",
            wait.allocation, job.metadata.namespace
        ));
    }
    lines
}

/// Whether its status has more instances than are alive.
pub fn is_count_stale(job: &Job, allocations: &[Allocation]) -> bool {
    let alive = allocations.iter().filter(|one| !one.status.phase.is_finished()).count();
    job.status
        .groups
        .iter()
        .map(|group| group.placed as usize)
        .sum::<usize>()
        > alive
}

pub fn is_launcher_behind(job: &Job) -> bool {
    job.spec.periodic.is_some()
        && job.status.launches.as_ref().is_none_or(|launches| {
            (launches.generation, launches.run) != (job.metadata.generation, job.status.controls.run)
                || launches.next.is_some_and(|next| Time::now().since(next) > PATIENCE)
        })
}

fn launches(job: &Job, periodic: &Periodic, related: &[Job], lines: &mut Vec<String>) {
    lines.extend(job_state::next_launch(job).map(|next| format!("Next launch: {next}")));
    match last_launch(job) {
        None => lines.push("It has not launched yet.".into()),
        Some(name) => {
            let last = find(related, name);
            lines.push(format!(
                "Last launch: {name} {}",
                last.map_or("is gone".into(), job_state::headline)
            ));
            let is_active = last.is_some_and(|last| JobState::of(last) == JobState::UnderWay);
            if is_active && periodic.overlap == Overlap::Forbid {
                lines.push("Launches are skipped until that one ends, since `overlap` is `forbid`.".into());
                let is_idle = last.is_some_and(|last| last.status.idle_since.is_some());
                if is_idle {
                    lines.push("It gives way if none of its work runs for 10m, or if the job is changed.".into());
                }
            }
        }
    }
    if is_launcher_behind(job) {
        lines.push(format!(
            "The periodic controller is behind, so most likely none is leading. {CHECK_LEADERS}"
        ));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_failed_rollout_gets_only_advice_that_can_be_followed() {
        let summary_at = |generation: u64| {
            let waits = json!([
                {"reason": "RolloutFailed", "message": "it crashed"},
                {"reason": "Updating", "message": "old has yet to be replaced"},
            ]);
            let job = json!({
                "apiVersion": "orch.dev/v1", "kind": "Job",
                "metadata": {"name": "web", "namespace": "default", "generation": generation},
                "status": {"observedGeneration": generation, "groups": [{"name": "main", "waits": waits}]},
            });
            summary(&serde_json::from_value(job).unwrap()).join("\n")
        };
        let first = summary_at(1);
        let second = summary_at(2);
        assert!(
            first.contains("rollout restart web") && !first.contains("undo"),
            "{first}"
        );
        assert!(
            second.contains("rollout undo web") && !second.contains("yet to be replaced"),
            "{second}"
        );
    }
}
