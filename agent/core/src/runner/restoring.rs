//! Goes on from the record: after a restart of the agent, and after a panic.

use std::collections::HashMap;

use orch_api::EventType;

use super::state::{Activity, State};
use super::{assigning, checks};
use crate::attempt::{Attempt, TaskId};
use crate::clock::Now;
use crate::record::clock::follow_clock;
use crate::record::resume::{prepare_again, resume};
use crate::record::{Record, TaskRecord};

/// Takes the allocation's attempts out of `found`.
pub(super) fn restore(
    state: &mut State,
    found: &mut HashMap<TaskId, Attempt>,
    runtime_id: impl Fn(&TaskId) -> Option<String>,
    now: Now,
) {
    let before = state.record.clone();
    let machine = &state.machine;
    // Containers outlast a restart of the container that the agent runs in.
    let has_survived = |(index, task): (_, &TaskRecord)| {
        !task.status.container.is_empty() && found.contains_key(&before.attempt_id(index))
    };
    let is_other_boot = before.boot != machine.boot;
    let is_other_table = !before.process_table.is_empty() && before.process_table != machine.process_table;
    state.has_rebooted = is_other_boot || (is_other_table && !before.tasks.iter().enumerate().any(has_survived));

    let record = &mut state.record;
    if is_other_boot {
        record.booted_at = None;
    }
    follow_clock(record, now.booted_at);
    record.health.resume(now.wall);
    let replaceable = state
        .workload
        .as_ref()
        .is_none_or(|workload| workload.rules().replaceable);
    resume(record, found, &machine.boot, replaceable);
    record.process_table.clone_from(&machine.process_table);
    if state.has_rebooted
        && let Some(workload) = &state.workload
    {
        prepare_again(record, workload.group());
    }
    note_runtime_ids(record, runtime_id);
    // The times of its health are not stored, so they are no reason to save.
    if (Record {
        health: before.health.clone(),
        ..record.clone()
    }) != before
        && !before.finished
    {
        state.save();
    }
}

pub(super) fn note_runtime_ids(record: &mut Record, runtime_id: impl Fn(&TaskId) -> Option<String>) {
    for task in Vec::from_iter(record.running()) {
        if let Some(id) = runtime_id(&record.attempt_id(task)) {
            record.tasks[task].status.container = id;
        }
    }
}

/// Goes on as a restarted agent would. Its tasks run on, and so do the launches of `launching`.
pub(super) fn start_over(state: &mut State, launching: &[usize]) {
    state.event(
        EventType::Warning,
        "Panicked",
        "the agent hit a bug over this allocation; its log has the cause",
    );
    for task in 0..state.activities.len() {
        if !(matches!(state.activities[task], Activity::Launching { .. }) && launching.contains(&task)) {
            state.cancel_activity(task);
        }
        state.record.tasks[task].resume_stop();
    }
    checks::cancel_checks(state);
    checks::cancel_port_probes(state);
    checks::cancel_plugin_probes(state);
    assigning::cancel_prefetching(state);
    state.pending = None;
    super::traffic::start_over(state);
    // The save that it waits for may be what panicked.
    state.save();
}
