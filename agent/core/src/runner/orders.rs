//! Carries out what a user asks of the allocation.

use orch_api::{EventType, TaskState, Time};

use super::action::{Action, Call};
use super::event::{CallError, Order, OrderError, Request, RequestId};
use super::state::{Pending, Signalling, State};
use super::stopping;
use crate::record::TaskRecord;
use crate::record::stop::StopPurpose;

/// Takes the requests in their order, until one has to wait for a driver.
pub(super) fn take_requests(state: &mut State, now: Time) {
    while state.pending.is_none()
        && let Some(request) = state.requests.pop_front()
    {
        if let Err(error) = obey(state, &request, now) {
            state.act(Action::Answer {
                request: request.id,
                outcome: Err(error),
            });
        }
    }
}

fn obey(state: &mut State, request: &Request, now: Time) -> Result<(), OrderError> {
    let name = request.task.as_deref();
    let is_running = |task: &TaskRecord| task.is(TaskState::Running);
    match request.order {
        Order::Find => {
            let tasks = choose(&state.record.tasks, name, is_running)?;
            answer(state, request.id, &tasks);
        }
        Order::Signal(signal) => {
            let tasks = choose(&state.record.tasks, name, is_running)?;
            signal_next(
                state,
                Signalling {
                    request: request.id,
                    signal: signal.into(),
                    tasks,
                    done: 0,
                },
            );
        }
        Order::Restart if state.record.ending.is_some() => return Err(OrderError::Ending),
        Order::Restart => {
            let tasks = choose(&state.record.tasks, name, |task| is_running(task) || task.due.is_some())?;
            for &task in &tasks {
                stopping::begin_stop(state, task, StopPurpose::Restart, now);
                state.record.tasks[task].hasten(now);
            }
            answer(state, request.id, &tasks);
        }
    }
    Ok(())
}

fn answer(state: &mut State, request: RequestId, tasks: &[usize]) {
    let attempts = tasks.iter().map(|task| state.record.attempt_id(*task)).collect();
    state.act(Action::Answer {
        request,
        outcome: Ok(attempts),
    });
}

fn signal_next(state: &mut State, signalling: Signalling) {
    match signalling.tasks.get(signalling.done) {
        Some(&task) => {
            let call = Call::Signal {
                attempt: state.record.attempt_id(task),
                signal: signalling.signal,
            };
            state.call(call, Pending::Signal(signalling));
        }
        None => answer(state, signalling.request, &signalling.tasks),
    }
}

pub(super) fn signal_answered(state: &mut State, mut signalling: Signalling, outcome: Result<(), CallError>) {
    if let Err(error) = outcome {
        return state.act(Action::Answer {
            request: signalling.request,
            outcome: Err(error.into()),
        });
    }
    let words = format!("was sent {} on request", signalling.signal);
    state.task_event(
        signalling.tasks[signalling.done],
        EventType::Normal,
        "Signalled",
        &words,
    );
    signalling.done += 1;
    signal_next(state, signalling);
}

/// The named task, or the main tasks and sidecars. Never empty.
fn choose(
    tasks: &[TaskRecord],
    name: Option<&str>,
    is_fit: impl Fn(&TaskRecord) -> bool,
) -> Result<Vec<usize>, OrderError> {
    let is_meant = |task: &TaskRecord| name.map_or(task.is_lasting(), |name| task.status.name == name);
    let chosen: Vec<_> = (0..tasks.len())
        .filter(|index| is_meant(&tasks[*index]) && is_fit(&tasks[*index]))
        .collect();
    match name {
        _ if !chosen.is_empty() => Ok(chosen),
        None => Err(OrderError::NothingRunning),
        Some(name) if tasks.is_empty() || tasks.iter().any(is_meant) => Err(OrderError::TaskNotRunning(name.into())),
        Some(name) => Err(OrderError::UnknownTask(name.into())),
    }
}
