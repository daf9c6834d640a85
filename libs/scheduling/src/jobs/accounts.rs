//! Puts into words what is the matter with an allocation or a change.

use orch_api::{Allocation, InputRollout, Job, TaskState, TaskStatus};

/// The allocation's name, what is the matter with it, and the cause if there is one.
pub(super) fn account(allocation: &Allocation, what: &str, cause: &str) -> String {
    let colon = if cause.is_empty() { "" } else { ": " };
    format!("{} on {} {what}{colon}{cause:.500}", allocation.metadata.name, allocation.spec.node_name)
}

/// With what it or its tasks have to say. A task that has done its work is no trouble.
pub(super) fn own_account(allocation: &Allocation, what: &str) -> String {
    let status = &allocation.status;
    let is_done = |task: &&TaskStatus| (task.state, task.exit_code) == (TaskState::Ended, Some(0));
    let tasks = status.tasks.iter().filter(|task| !is_done(task));
    let mut messages = std::iter::once(&status.message).chain(tasks.map(|task| &task.message));
    account(allocation, what, messages.find(|message| !message.is_empty()).map_or("", String::as_str))
}

pub(super) fn account_of_failure(allocation: &Allocation) -> String {
    match allocation.crash_loop() {
        _ if allocation.status.phase.is_finished() => own_account(allocation, "failed"),
        Some(crashes) => account(allocation, "keeps crashing", &crashes.to_string()),
        None => own_account(allocation, "did not become healthy or stay so"),
    }
}

pub(super) fn named(InputRollout { unproven, .. }: &InputRollout) -> String {
    let more = if unproven.len() > 3 { format!(" and {} more", unproven.len() - 3) } else { String::new() };
    match &unproven[..unproven.len().min(3)] {
        [] => "its inputs".into(),
        first => first.join(", ") + &more,
    }
}

pub(super) fn halt_of(inputs: &InputRollout) -> String {
    format!("the change to {} is halted: {}", named(inputs), inputs.message)
}

pub(super) fn command(job: &Job, verb: &str) -> String {
    format!("`orchctl rollout {verb} {} -n {}`", job.metadata.name, job.metadata.namespace)
}
