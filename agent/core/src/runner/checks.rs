//! Has checks and probes repeated while their tasks run, and takes their results.

use std::sync::Arc;

use orch_api::EventType::{Normal, Warning};
use orch_api::Time;

use super::action::Action;
use super::check_monitor::CheckMonitor;
use super::operation::{Operation, OperationId};
use super::state::{RunningCheck, State};
use super::stopping;
use crate::record::stop::StopPurpose;
use crate::text::shorten;
use crate::workload::Workload;

/// Begins the checks whose tasks are up, and ends the others, whose results are no longer true.
pub(super) fn align_checks(state: &mut State, workload: &Arc<Workload>) {
    for (index, check) in workload.group().checks.iter().enumerate() {
        let record = &state.record;
        let tasks = || {
            record
                .tasks
                .iter()
                .enumerate()
                .filter(|(_, task)| task.is_checked_by(check))
        };
        let is_up = record.ending.is_none() && tasks().all(|(_, task)| task.is_up() || task.succeeded);
        // Of several tasks, the one that has done its work may be the one that answered.
        let is_over = tasks().any(|(_, task)| task.succeeded);
        let first = if is_over {
            None
        } else {
            tasks().next().map(|(task, _)| task)
        };
        match first {
            Some(_) if is_up && state.checks.contains_key(&check.name) => {}
            Some(task) if is_up => {
                let started_at = tasks()
                    .filter_map(|(_, task)| task.status.started_at)
                    .max()
                    .unwrap_or_default();
                let monitor = CheckMonitor::new(record.health.passing.contains(&check.name), started_at);
                let operation = Operation::Check {
                    check: index,
                    task,
                    attempt: record.attempt_id(task),
                    monitor,
                };
                state.begin(OperationId::Check(check.name.clone()), operation, workload);
                state.checks.insert(check.name.clone(), RunningCheck::default());
            }
            _ => {
                if state.checks.remove(&check.name).is_some() {
                    state.act(Action::Cancel(OperationId::Check(check.name.clone())));
                }
                // The check of a task that has done its work keeps its last result.
                if !is_up {
                    state.record.health.passing.remove(&check.name);
                }
            }
        }
    }
}

pub(super) fn cancel_checks(state: &mut State) {
    for name in std::mem::take(&mut state.checks).into_keys() {
        state.act(Action::Cancel(OperationId::Check(name)));
    }
}

pub(super) fn first_failure(state: &State) -> Option<String> {
    state
        .checks
        .iter()
        .find_map(|(name, check)| Some(format!("check {name} fails: {}", check.failure.as_ref()?)))
}

pub(super) fn checked(state: &mut State, name: String, outcome: Result<(), String>) {
    let Some(check) = state.checks.get_mut(&name) else {
        return;
    };
    let had_failed = check.failure.is_some();
    check.has_result = true;
    check.failure = outcome.as_ref().err().map(|cause| shorten(cause));
    if let Err(cause) = outcome {
        state.event(Warning, "CheckFailed", format!("check {name} fails: {cause}"));
        state.record.health.passing.remove(&name);
    } else {
        if had_failed {
            state.event(Normal, "CheckPassed", format!("check {name} passes"));
        }
        state.record.health.passing.insert(name);
    }
    state.save_in_background();
}

/// Restarts the tasks that the check is about.
pub(super) fn exhausted(state: &mut State, name: &str, cause: &str, now: Time) {
    let (Some(workload), true) = (state.workload.clone(), state.checks.contains_key(name)) else {
        return;
    };
    let Some(check) = workload.group().checks.iter().find(|check| check.name == name) else {
        return;
    };
    for task in 0..state.record.tasks.len() {
        if state.record.tasks[task].is_checked_by(check) {
            let reason = format!("failed its check {name}: {}", shorten(cause));
            stopping::begin_stop(state, task, StopPurpose::Failure(reason), now);
        }
    }
}

/// Call this while the allocation is ready.
pub(super) fn probe_new_ports(state: &mut State, workload: &Arc<Workload>) {
    for (service, old_port) in state.record.health.moved.clone() {
        if state.new_ports.insert(service.clone()) {
            state.begin(
                OperationId::NewPort(service.clone()),
                Operation::ProbeNewPort { service, old_port },
                workload,
            );
        }
    }
}

pub(super) fn cancel_port_probes(state: &mut State) {
    for service in std::mem::take(&mut state.new_ports) {
        state.act(Action::Cancel(OperationId::NewPort(service)));
    }
}

pub(super) fn new_port_answers(state: &mut State, service: String) {
    if state.new_ports.remove(&service) {
        state.record.health.moved.remove(&service);
        state.save();
        state.act(Action::Cancel(OperationId::NewPort(service)));
    }
}

/// Each attempt of a CSI plugin is probed for as long as it is up.
pub(super) fn align_plugin_probes(state: &mut State, workload: &Arc<Workload>) {
    for task in 0..state.record.tasks.len() {
        let record = &state.record.tasks[task];
        let wanted = (record.is_up() && workload.task(task).csi_plugin.is_some()).then_some(record.attempt);
        if state.plugins.get(&task) == wanted.as_ref() {
            continue;
        }
        if let Some(attempt) = wanted {
            state.plugins.insert(task, attempt);
            state.begin(OperationId::Plugin(task), Operation::ProbePlugin { task }, workload);
        } else {
            state.plugins.remove(&task);
            state.act(Action::Cancel(OperationId::Plugin(task)));
        }
    }
}

pub(super) fn cancel_plugin_probes(state: &mut State) {
    for task in std::mem::take(&mut state.plugins).into_keys() {
        state.act(Action::Cancel(OperationId::Plugin(task)));
    }
}
