//! Prepares a task, and starts it.

use std::sync::Arc;
use std::time::Duration;

use orch_api::{EventType, Health, Lifecycle, NodeProblem, Phase, ProblemReason, TaskState, Time};

use super::action::{Action, RunningTask};
use super::event::{LaunchOutcome, Preparation};
use super::observed::Observed;
use super::operation::{Launch, Operation, OperationId, Prepare};
use super::state::{Activity, Inventory, State};
use super::{inputs, traffic};
use crate::attempt::{Attempt, StopPolicy};
use crate::clock::{Now, time_of, timestamp_of};
use crate::network::Attachment;
use crate::record::step::Storage;
use crate::record::stop::StopPurpose;
use crate::record::{InputStatus, TaskRecord};
use crate::text::shorten;
use crate::workload::{Workload, has_inputs};

/// A start that its driver leaves unanswered for this long is better tried on another node.
const LONGEST_LAUNCH: Duration = Duration::from_secs(120);
/// For the answer to a start that is no longer wanted. With it, the task gets its stop sequence, and not a kill.
const LAST_PATIENCE: Duration = Duration::from_secs(10);

/// Prepares the task or, once it is prepared, launches it.
pub(super) fn start(state: &mut State, task: usize, observed: &Observed) {
    let Some(workload) = state.workload.clone() else {
        state.record.tasks[task].abandon();
        return state.end(Phase::Failed, "the node has lost its job version".into());
    };
    orch_api::trip("runner", &workload.assignment.spec.job);
    state.has_rebooted = false;
    match std::mem::take(&mut state.activities[task]) {
        Activity::Prepared(Ok(preparation)) => launch(state, &workload, task, preparation, observed),
        Activity::Prepared(Err(cause)) => failed_to_start(state, &workload, task, &cause, observed.now.wall),
        _ => prepare(state, &workload, task),
    }
}

fn prepare(state: &mut State, workload: &Arc<Workload>, task: usize) {
    let TaskRecord { status, image, .. } = &state.record.tasks[task];
    let prepare = Prepare {
        task,
        has_run: status.started_at.is_some(),
        is_told_to_stop: state.record.assignment.stop.is_some(),
        keeps_inputs: state.record.health.verdict == Health::Healthy && !workload.job_type().is_batch(),
        images: if image.is_empty() {
            state.record.assignment.spec.images.clone()
        } else {
            vec![image.clone()]
        },
    };
    state.begin(OperationId::Task(task), Operation::Prepare(prepare), workload);
    state.activities[task] = Activity::Preparing { progress: None };
}

fn launch(state: &mut State, workload: &Arc<Workload>, task: usize, prepared: Preparation, observed: &Observed) {
    traffic::expect_opening(state, workload, task, observed);
    let address = published_address(state, workload, task, observed);
    let record = &mut state.record.tasks[task];
    // A task that runs and says nothing of an input would pass for having its next change.
    if let Some(seen) = prepared.seen {
        record.inputs.status = InputStatus {
            seen,
            ..InputStatus::default()
        };
    }

    record.published_for = address.unwrap_or_default();
    let limit = record
        .deadline
        .map_or(Duration::MAX, |deadline| deadline.since(observed.now.wall));
    // Docker may never answer, and unlike a process, a container can be removed whatever has become of it.
    let patience = workload
        .capabilities(workload.task(task))
        .can_undo_start
        .then_some(LAST_PATIENCE);
    let launch = Launch {
        task,
        attempt: record.attempt,
        image: prepared.image,
        limit,
        patience,
    };
    state.begin(OperationId::Task(task), Operation::Launch(launch), workload);
    state.activities[task] = Activity::Launching {
        progress: None,
        began: observed.now.monotonic,
        is_called_off: false,
    };
}

pub(super) fn progressed(state: &mut State, task: usize, line: &str) {
    if let Activity::Preparing { progress } | Activity::Launching { progress, .. } = &mut state.activities[task] {
        *progress = Some(shorten(line));
    }
}

pub(super) fn prepared(state: &mut State, task: usize, outcome: Result<Preparation, String>) {
    if !matches!(state.activities[task], Activity::Preparing { .. }) {
        return;
    }
    // Once it runs, nothing else would tell a later agent what its tag stood for.
    if let Ok(Preparation { image, .. }) = &outcome
        && *image != state.record.tasks[task].image
    {
        state.record.tasks[task].image.clone_from(image);
        state.save();
    }
    state.activities[task] = Activity::Prepared(outcome);
}

pub(super) fn launched(state: &mut State, task: usize, outcome: LaunchOutcome, now: Now) {
    let (&Activity::Launching { began, .. }, Some(workload)) = (&state.activities[task], state.workload.clone()) else {
        return;
    };
    match outcome {
        LaunchOutcome::Started { attempt, runtime_id } => {
            // The clock may have been set since the driver read it.
            let earliest = now.wall - now.monotonic.saturating_sub(began);
            state
                .record
                .started(task, attempt.pid, time_of(attempt.started_at).clamp(earliest, now.wall));
            if let Some(id) = runtime_id {
                state.record.tasks[task].status.container = id;
            }
            let spec = workload.task(task);
            if workload.capabilities(spec).has_runtime_ids || has_inputs(spec) {
                state.save_in_background();
            }
            if has_inputs(spec) {
                inputs::follow(state, &workload, task);
            } else {
                state.cancel_activity(task);
            }
            state.task_event(
                task,
                EventType::Normal,
                "Started",
                &format!("started with pid {}", attempt.pid),
            );
        }
        LaunchOutcome::Failed(cause) => failed_to_start(state, &workload, task, &cause, now.wall),
        LaunchOutcome::GivenUp => state.cancel_activity(task),
    }
}

fn failed_to_start(state: &mut State, workload: &Workload, task: usize, cause: &str, now: Time) {
    state.activities[task] = Activity::Idle;
    state.act(Action::Cancel(OperationId::Task(task)));
    state.record.failed_to_start(task, cause, workload.rules(), now);
    state.save();
    state.failure_event(task, "FailedToStart");
}

pub(super) fn call_off_unwanted_launches(state: &mut State) {
    if state.record.ending.is_none() {
        return;
    }
    for task in 0..state.activities.len() {
        if let Activity::Launching { is_called_off, .. } = &mut state.activities[task]
            && state.record.tasks[task].lifecycle != Some(Lifecycle::Poststop)
            && !std::mem::replace(is_called_off, true)
        {
            state.act(Action::CallOffLaunch { task });
        }
    }
}

/// What a preparation or a launch is doing, or waiting for.
pub(super) fn progress(state: &State) -> Option<String> {
    state
        .activities
        .iter()
        .zip(&state.record.tasks)
        .find_map(|(activity, task)| match activity {
            Activity::Preparing { progress: Some(line) }
            | Activity::Launching {
                progress: Some(line), ..
            } => Some(format!("task {}: {line}", task.status.name)),
            _ => None,
        })
}

/// Whether a fault of the node keeps a task from starting. It goes by the problems that the cluster shows, as only
/// then is the successor sure to go elsewhere.
pub(super) fn is_stranded(state: &State, storage: Storage, observed: &Observed) -> bool {
    let (Some(workload), None) = (&state.workload, &state.record.ending) else {
        return false;
    };
    let has_worked = |task: &TaskRecord| task.lifecycle.is_none() && (task.succeeded || task.is_up());
    if workload.job_type().is_batch() && state.record.tasks.iter().any(has_worked) {
        return false;
    }
    state.record.tasks.iter().enumerate().any(|(index, task)| {
        let is_in_the_way = |problem: &NodeProblem| {
            if problem.is(ProblemReason::DiskPressure) {
                storage == Storage::Failing && problem.driver.is_empty()
            } else {
                problem.driver == workload.task(index).driver().as_str()
            }
        };
        let is_overdue = match state.activities[index] {
            Activity::Launching { began, .. } => observed.now.monotonic >= began + LONGEST_LAUNCH,
            _ => false,
        };
        let is_to_start = task.lifecycle != Some(Lifecycle::Poststop) && !task.is(TaskState::Ended) && !task.is_up();
        is_to_start && (is_overdue || observed.cluster.node_problems.iter().any(is_in_the_way))
    })
}

/// What a task is tied to for as long as it runs: the advertised address, if Docker publishes its ports there, or
/// its allocation's place on the service network.
fn published_address(state: &State, workload: &Workload, index: usize, observed: &Observed) -> Option<String> {
    let task = workload.task(index);
    if !workload.group().isolates_network_of(task) {
        return None;
    }
    if let Some(Attachment {
        address: Some(address),
        generation,
    }) = observed.network
    {
        // A container's driver sees to it when the namespace is replaced.
        let generation = if task.driver().isolates_network() {
            0
        } else {
            generation
        };
        return Some(format!("{address} {generation}"));
    }
    let is_published = task.driver().isolates_network()
        && workload.group().ports.iter().any(|port| port.host_network.is_empty())
        && state.machine.publish_on.is_none();
    if is_published {
        observed.node.attribute("node.address").map(String::from)
    } else {
        None
    }
}

/// Restarts the tasks whose ports are on an address that the node's services no longer name.
pub(super) fn follow_address(state: &mut State, observed: &Observed) {
    let (Some(workload), None) = (state.workload.clone(), &state.record.ending) else {
        return;
    };
    for index in 0..state.record.tasks.len() {
        let task = &state.record.tasks[index];
        if task.is_up()
            && !task.published_for.is_empty()
            && let Some(address) = published_address(state, &workload, index, observed)
            && !address.is_empty()
            && address != task.published_for
        {
            let words = if observed.address().is_some() {
                "has lost the network of its group, and is being restarted"
            } else {
                "is being restarted on the node's new address"
            };
            state.task_event(index, EventType::Normal, "Restarting", words);
            state.record.begin_stop(index, StopPurpose::Restart, observed.now.wall);
            state.save();
        }
    }
}

/// Keeps the machine's inventory true of the tasks that run.
pub(super) fn align_inventory(state: &mut State, observed: &Observed) {
    let record = &state.record;
    let attempts = record.running().map(|task| record.attempt_id(task)).collect();
    let inventory = Some(Inventory {
        cluster_id: record.assignment.cluster_id,
        attempts,
    });
    if state.inventory == inventory {
        return;
    }
    let describe = |task: usize| {
        let workload = state.workload.clone()?;
        let TaskRecord { status, attempt, .. } = &record.tasks[task];
        let id = record.attempt_id(task);
        let stop = StopPolicy::of(&workload.task(task).stop, observed.stop_signal(&id));
        let started_at = timestamp_of(status.started_at.unwrap_or_default());
        let attempt = Attempt {
            id,
            attempt: *attempt,
            pid: status.pid.unwrap_or(0),
            started_at,
            exit: None,
        };
        Some(RunningTask {
            workload,
            task,
            attempt,
            stop,
        })
    };
    let running = record.running().filter_map(describe).collect();
    state.act(Action::UpdateInventory {
        assignment: Box::new(record.assignment.clone()),
        running,
    });
    state.inventory = inventory;
}
