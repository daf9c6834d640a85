//! Puts into words what is the matter with an allocation or a change.

use orch_api::{Allocation, InputRollout, Job, TaskState, TaskStatus};

/// The allocation's name, what is the matter with it, and the cause if there is one.
pub(crate) fn describe(allocation: &Allocation, what: &str, cause: &str) -> String {
    let colon = if cause.is_empty() { "" } else { ": " };
    format!(
        "{} on {} {what}{colon}{cause:.500}",
        allocation.metadata.name, allocation.spec.node_name
    )
}

/// With what it or its tasks have to say. A task that has done its work is no trouble.
pub(crate) fn describe_with_cause(allocation: &Allocation, what: &str) -> String {
    let status = &allocation.status;
    let is_done = |task: &&TaskStatus| (task.state, task.exit_code) == (TaskState::Ended, Some(0));
    let tasks = status.tasks.iter().filter(|task| !is_done(task));
    let mut messages = std::iter::once(&status.message).chain(tasks.map(|task| &task.message));
    describe(
        allocation,
        what,
        messages.find(|message| !message.is_empty()).map_or("", String::as_str),
    )
}

pub(crate) fn describe_failure(allocation: &Allocation) -> String {
    match allocation.crash_loop() {
        _ if allocation.status.phase.is_finished() => describe_with_cause(allocation, "failed"),
        Some(crashes) => describe(allocation, "keeps crashing", &crashes.to_string()),
        None => describe_with_cause(allocation, "did not become healthy or stay so"),
    }
}

pub(crate) fn input_names(InputRollout { unproven, .. }: &InputRollout) -> String {
    let more = if unproven.len() > 3 {
        format!(" and {} more", unproven.len() - 3)
    } else {
        String::new()
    };
    match &unproven[..unproven.len().min(3)] {
        [] => "its inputs".into(),
        first => first.join(", ") + &more,
    }
}

pub(crate) fn describe_halt(inputs: &InputRollout) -> String {
    format!("the change to {} is halted: {}", input_names(inputs), inputs.message)
}

pub(crate) fn rollout_command(job: &Job, verb: &str) -> String {
    format!(
        "`orchctl rollout {verb} {} -n {}`",
        job.metadata.name, job.metadata.namespace
    )
}
