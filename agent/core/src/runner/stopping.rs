//! The stop sequence of a task, and its exit.

use orch_api::EventType::{Normal, Warning};
use orch_api::{Span, Time};

use super::action::Call;
use super::event::CallError;
use super::observed::Observed;
use super::operation::{Operation, OperationId};
use super::state::{Activity, Pending, State};
use crate::attempt::{Exit, StopPolicy};
use crate::record::stop::{StopPurpose, StopStage};

pub(super) fn begin_stop(state: &mut State, task: usize, purpose: StopPurpose, now: Time) {
    if !state.record.tasks[task].is_up() {
        return;
    }
    state.record.begin_stop(task, purpose.clone(), now);
    match purpose {
        // Its reason is stored already.
        StopPurpose::End => return state.task_event(task, Normal, "Stopping", "is being stopped"),
        StopPurpose::Restart => state.task_event(task, Normal, "Restarting", "is being restarted on request"),
        StopPurpose::Failure(reason) => state.task_event(task, Warning, "Restarting", &reason),
    }
    state.save();
}

fn policy(state: &State, task: usize) -> orch_api::StopPolicy {
    state
        .workload
        .as_ref()
        .map(|workload| workload.task(task).stop.clone())
        .unwrap_or_default()
}

/// Takes the stop sequence to its next stage. An error says why that must be tried again.
pub(super) fn advance(state: &mut State, task: usize, observed: &Observed) -> Result<(), String> {
    let attempt = state.record.attempt_id(task);
    let policy = policy(state, task);
    let stage = state.record.tasks[task].stop.as_ref().map(|stop| stop.stage);
    match (stage, state.workload.clone()) {
        (Some(StopStage::Leaving), _) => enter(
            state,
            task,
            StopStage::DelayingUntil(observed.now.wall + policy.delay.0),
        ),
        (Some(StopStage::DelayingUntil(_)), Some(workload)) if !policy.command.is_empty() => {
            state.task_event(task, Normal, "StopCommand", "runs its stop command");
            state.begin(
                OperationId::Task(task),
                Operation::RunStopCommand { task, attempt },
                &workload,
            );
            state.activities[task] = Activity::RunningStopCommand;
            enter(state, task, StopStage::Commanding);
        }
        _ => {
            if let Some(cause) = state.call_failure.take() {
                return Err(cause);
            }
            let policy = StopPolicy::of(&policy, observed.stop_signal(&attempt));
            state.call(Call::Stop { attempt, policy }, Pending::Stop { task });
        }
    }
    Ok(())
}

fn enter(state: &mut State, task: usize, stage: StopStage) {
    if let Some(stop) = &mut state.record.tasks[task].stop {
        stop.stage = stage;
        stop.is_unannounced &= stage != StopStage::Commanding;
    }
    // So that a restart of the agent repeats neither of these.
    if stage == StopStage::Commanding || policy(state, task).delay > Span::default() {
        state.save_in_background();
    }
}

pub(super) fn stop_command_ended(state: &mut State, task: usize, outcome: Result<(), String>) {
    if let Err(cause) = outcome {
        state.event(
            Warning,
            "StopCommandFailed",
            format!("task {}: {cause}", state.record.tasks[task].status.name),
        );
    }
    if let Some(stop) = state.record.tasks[task]
        .stop
        .as_mut()
        .filter(|stop| stop.stage == StopStage::Commanding)
    {
        stop.stage = StopStage::Signalling;
    }
}

pub(super) fn stop_answered(state: &mut State, task: usize, outcome: Result<(), CallError>) {
    if let Some(stop) = &mut state.record.tasks[task].stop {
        stop.is_unannounced &= matches!(outcome, Err(CallError::NotRunning));
    }
    match outcome {
        Ok(()) | Err(CallError::NotRunning) => enter(state, task, StopStage::Signalled),
        Err(error) => state.call_failure = Some(format!("cannot stop a task: {error}")),
    }
}

pub(super) fn collect_exits(state: &mut State, observed: &Observed) {
    let Some(workload) = state.workload.clone() else { return };
    for task in Vec::from_iter(state.record.running()) {
        let id = state.record.attempt_id(task);
        let Some(exit) = observed.attempt(&id).and_then(|attempt| attempt.exit) else {
            continue;
        };
        // Whatever ran was cut short.
        let exit = Exit {
            is_unseen: exit.is_unseen && !state.has_rebooted,
            ..exit
        };
        let was_asked = state.record.tasks[task].stop.is_some();
        state.record.exited(task, &exit, workload.rules());
        state.cancel_activity(task);
        if exit.out_of_memory {
            state.failure_event(task, "OutOfMemory");
        } else if was_asked || state.record.tasks[task].succeeded {
            let message = state.record.tasks[task].status.message.clone();
            state.task_event(task, Normal, "Exited", &message);
        } else {
            state.failure_event(task, "Exited");
        }
        state.spent.push(id);
        state.save();
    }
}

/// Call this while the cluster shows the allocation, so that what is stopped can start again.
pub(super) fn restart_the_abandoned(state: &mut State, observed: &Observed) {
    if state.record.ending.is_some() {
        return;
    }
    for abandoned in observed.attempts.iter().filter(|attempt| attempt.info.is_abandoned) {
        let is_it = |task: &usize| state.record.tasks[*task].is_up() && state.record.attempt_id(*task) == abandoned.id;
        let Some(task) = (0..state.record.tasks.len()).find(is_it) else {
            continue;
        };
        state.task_event(
            task,
            Warning,
            "Restarting",
            "has lost its supervisor, and is being restarted",
        );
        state.record.begin_stop(task, StopPurpose::Restart, observed.now.wall);
        state.save();
    }
}
