//! The phase and the message that a record shows.

use std::collections::BTreeSet;

use orch_api::{Input, Lifecycle, Phase, TaskState};

use super::Record;
use super::task::TaskRecord;
use crate::report::Report;

/// All that a stored record says of the status, for a reader that has no runner.
pub fn stored_report(record: &Record) -> Report {
    report(record, true, None)
}

/// The status, but for readiness, services and prefetching. `obstacle` says what outside the record delays it.
pub(crate) fn report(record: &Record, finish_is_stored: bool, obstacle: Option<&str>) -> Report {
    let has_started = |task: &TaskRecord| task.lifecycle.is_some() || task.status.started_at.is_some();
    let is_running = !record.tasks.is_empty() && record.tasks.iter().all(has_started);
    let phase = if is_running { Phase::Running } else { Phase::Pending };
    let (phase, message) = match (&record.ending, obstacle) {
        (Some(ending), _) if record.finished && finish_is_stored => ending.clone(),
        (_, Some(obstacle)) => (phase, obstacle.into()),
        _ => (phase, explain_wait(record).unwrap_or_default()),
    };
    let images = BTreeSet::from_iter(
        record
            .tasks
            .iter()
            .map(|task| &task.image)
            .filter(|image| !image.is_empty()),
    );
    Report {
        crashes: record.crashes().cloned().map(Box::new),
        images: images.into_iter().cloned().collect(),
        inputs: seen_inputs(record),
        input_failure: input_failure(record).unwrap_or_default(),
        vault_trouble: vault_trouble(record).unwrap_or_default(),
        outcome_unknown: record.outcome_unknown,
        phase,
        message,
        tasks: record.tasks.iter().map(|task| task.status.clone()).collect(),
        health: record.health.verdict,
        restart_request: record.restart_request,
        restart_done: record.restart_done,
        ..Report::default()
    }
}

fn explain_wait(record: &Record) -> Option<String> {
    let waiting = || record.tasks.iter().filter(|task| task.is(TaskState::Waiting));
    let running = |stage| {
        record
            .tasks
            .iter()
            .find(|task| task.lifecycle == Some(stage) && task.is(TaskState::Running))
    };
    match &record.ending {
        Some((Phase::Failed, cause)) => Some(format!("{cause}; stopping the other tasks")),
        // The order to stop is otherwise reason enough.
        Some(_) => Some(format!(
            "waiting for the poststop task {}",
            running(Lifecycle::Poststop)?.status.name
        )),
        None if record.awaits_confirmation => Some("waiting for the cluster to confirm that it is still wanted".into()),
        None => match waiting().find(|task| !task.status.message.is_empty()) {
            Some(TaskRecord { status, .. }) => Some(format!("task {} {}", status.name, status.message)),
            None => record
                .crash_loop()
                .map(|crashes| format!("it keeps crashing: {crashes}"))
                .or_else(|| {
                    let prestart = running(Lifecycle::Prestart).map(|task| &task.status.name);
                    prestart
                        .map(|name| format!("waiting for the prestart task {name}"))
                        .or(record.reload_failure())
                }),
        },
    }
}

/// What it waits for that is no trouble, and so gives way to any that there is.
pub(crate) fn remark(record: &Record) -> Option<String> {
    let mut tasks = record
        .tasks
        .iter()
        .filter(|task| task.is_up() && record.ending.is_none());
    let of_task = tasks.find_map(
        |TaskRecord {
             status,
             lifecycle,
             inputs,
             ..
         }| match lifecycle {
            Some(Lifecycle::Poststart) => Some(format!("waiting for the poststart task {}", status.name)),
            _ => inputs
                .is_updating
                .then(|| format!("task {} is taking its changed inputs", status.name)),
        },
    );
    let asks = record.restart_request > record.restart_done && record.ending.is_none();
    of_task.or_else(|| asks.then(|| "its inputs have changed; waiting for its turn to take them".into()))
}

/// What its tasks have seen. While they differ on an input, it is there twice.
fn seen_inputs(record: &Record) -> Vec<Input> {
    let mut seen = Vec::from_iter(readers(record).flat_map(|task| task.inputs.status.seen.iter().cloned()));
    seen.sort_by(|one, other| (&one.name, &one.revision).cmp(&(&other.name, &other.revision)));
    seen.dedup();
    seen
}

/// Why a task cannot be given what it has seen.
fn input_failure(record: &Record) -> Option<String> {
    let task = readers(record).find(|task| !task.inputs.status.failure.is_empty())?;
    Some(format!("task {}: {}", task.status.name, task.inputs.status.failure))
}

fn vault_trouble(record: &Record) -> Option<String> {
    let task = readers(record).find(|task| task.is_up() && !task.inputs.status.vault_trouble.is_empty())?;
    Some(format!(
        "task {}: {}",
        task.status.name, task.inputs.status.vault_trouble
    ))
}

fn readers(record: &Record) -> impl Iterator<Item = &TaskRecord> {
    record.tasks.iter().filter(|task| !task.is(TaskState::Ended))
}
