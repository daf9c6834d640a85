//! Brings a stored record up to date after a restart of the agent or the machine.

use std::collections::HashMap;

use orch_api::Lifecycle::{Poststop, Prestart};
use orch_api::{Bug, Group, TaskState};

use super::Record;
use crate::attempt::{Attempt, TaskId, task_id};
use crate::clock::time_of;

/// Takes the record's attempts out of `found`, which is what the drivers have. Their exits are then collected like any other.
pub(crate) fn resume(record: &mut Record, found: &mut HashMap<TaskId, Attempt>, boot: &str, replaceable: bool) {
    if record.finished {
        return;
    }
    let mut interrupted = record.boot != boot;
    for index in 0..record.tasks.len() {
        if record.tasks[index].is(TaskState::Ended) {
            continue;
        }
        // The record is older than its tasks if it has come from a backup.
        let task = &mut record.tasks[index];
        let later = found
            .values()
            .filter(|one| one.exit.is_none() && one.attempt > task.attempt);
        let later = later.filter(|one| one.id == task_id(record.assignment.uid, &task.status.name, one.attempt));
        if let Some(attempt) = later.map(|one| one.attempt).max() {
            task.attempt = attempt;
            task.status.state = TaskState::Waiting;
            task.stop = None;
        }
        match (
            found.remove(&record.attempt_id(index)),
            record.tasks[index].is(TaskState::Waiting),
        ) {
            (Some(process), true) => record.started(index, process.pid, time_of(process.started_at)),
            (None, true) => {
                // This attempt may have run, and written to the log, without its driver remembering it.
                let task = &mut record.tasks[index];
                task.attempt = task.attempt.wrapping_add(1);
                interrupted |= task.due.is_none() && task.lifecycle != Some(Poststop);
                // It may also have run well for days.
                task.exhausted = false;
            }
            (_, false) => record.tasks[index].resume_stop(),
        }
    }
    record.boot = boot.into();
    record.awaits_confirmation |= interrupted && !replaceable;
}

/// After a reboot, which has undone whatever the prestart tasks left in memory.
pub(crate) fn prepare_again(record: &mut Record, group: &Group) {
    if record.ending.is_some()
        || record
            .tasks
            .iter()
            .all(|task| task.lifecycle.is_some() || task.succeeded)
    {
        return;
    }
    for (task, spec) in record.tasks.iter_mut().zip(&group.tasks) {
        if task.lifecycle == Some(Prestart)
            && !spec.once
            && !Bug::RebootSkipsPrestart.is_planted()
            && std::mem::take(&mut task.succeeded)
        {
            task.wait(None, String::new());
        }
    }
}
