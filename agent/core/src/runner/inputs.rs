//! Keeps each running task's inputs followed, and tells the operation that does so when it may act.

use std::sync::Arc;

use orch_api::{Bug, EventType, HealthCheck, Lifecycle, Time};

use super::action::Action;
use super::change_agenda::Cues;
use super::operation::{Operation, OperationId};
use super::state::{Activity, State};
use crate::record::{InputStatus, Record, TaskRecord};
use crate::text::shorten;
use crate::workload::{Workload, has_inputs};

/// Returns when a task will next become fit for a reload.
pub(super) fn align(state: &mut State, workload: &Arc<Workload>, now: Time) -> Option<Time> {
    let mut soonest = None;
    for task in 0..state.activities.len() {
        // It was started by an earlier agent, or for another cluster.
        let is_unwatched = state.record.tasks[task].is_up() && matches!(state.activities[task], Activity::Idle);
        if is_unwatched && has_inputs(workload.task(task)) {
            follow(state, workload, task);
        }
        let Activity::Following(old) = state.activities[task] else {
            continue;
        };
        let fit_at = fit_at(&state.record, workload, task, now);
        let cues = Cues {
            may_reload: old.may_reload || fit_at <= now || Bug::EarlySignal.is_planted(),
            grant: grant_for(&state.record, task),
        };
        if cues != old {
            state.activities[task] = Activity::Following(cues);
            state.act(Action::Cue { task, cues });
        }
        if !cues.may_reload {
            soonest = soonest.into_iter().chain([fit_at]).min();
        }
    }
    state.record.update_restart_request();
    soonest
}

/// A sidecar takes its inputs after the others, or it could be gone while they still drain.
fn grant_for(record: &Record, task: usize) -> Option<u32> {
    let is_sidecar = |task: &TaskRecord| task.lifecycle == Some(Lifecycle::Sidecar);
    let goes_first = |other: &TaskRecord| !is_sidecar(other) && other.is_up() && other.inputs.is_updating;
    let task = &record.tasks[task];
    let is_next = !is_sidecar(task) || !record.tasks.iter().any(goes_first);
    (task.inputs.is_updating && is_next).then_some(record.restart_done)
}

/// A signal kills a task that has yet to set up its handler. One that never gets ready may need the reload for that.
fn fit_at(record: &Record, workload: &Workload, task: usize, now: Time) -> Time {
    let group = workload.group();
    let task = &record.tasks[task];
    let is_ready = group.update.health_check == HealthCheck::Running
        || !record.health.failing(group).any(|check| task.is_checked_by(check));
    let wait = if is_ready {
        group.update.min_healthy_time
    } else {
        group.update.healthy_deadline
    };
    task.status.started_at.unwrap_or(now).min(now) + wait.0
}

pub(super) fn follow(state: &mut State, workload: &Arc<Workload>, task: usize) {
    let attempt = state.record.attempt_id(task);
    state.begin(
        OperationId::Task(task),
        Operation::FollowInputs { task, attempt },
        workload,
    );
    state.activities[task] = Activity::Following(Cues::default());
}

pub(super) fn compared(state: &mut State, task: usize, status: InputStatus) {
    let task = &mut state.record.tasks[task];
    if task.is_up() && task.inputs.status != status {
        task.inputs.status = InputStatus {
            failure: shorten(&status.failure),
            vault_trouble: shorten(&status.vault_trouble),
            ..status
        };
        state.save_in_background();
    }
}

pub(super) fn require_restart(state: &mut State, task: usize, at_once: bool, now: Time) {
    if !state.record.tasks[task].is_up() {
        return;
    }
    state.record.require_restart(task, at_once, now);
    state.save();
    if !state.record.tasks[task].is_up() {
        state.task_event(
            task,
            EventType::Normal,
            "Restarting",
            "is being restarted with its changed inputs",
        );
    }
}

pub(super) fn updated(state: &mut State, task: usize, failure: Option<String>) {
    let task = &mut state.record.tasks[task];
    if task.is_up() && std::mem::take(&mut task.inputs.is_updating) {
        task.inputs.reload_failure = failure.map(|cause| shorten(&cause)).unwrap_or_default();
        if let Some(workload) = &state.workload {
            state.record.health.reloaded(workload.group());
        }
        state.save();
    }
}
