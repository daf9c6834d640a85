//! What an allocation does next.

use orch_api::{TaskState, Time};

use super::Record;

#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    pub now: Time,
    pub storage: Storage,
    /// The cluster shows the very status that is true now. So it is reachable, can store, and has had its say.
    pub echoed: bool,
    /// The node now belongs to a cluster that did not place the allocation, and does not have it.
    pub disowned: bool,
    /// An allocation that this one replaces is still ending.
    pub preceded: bool,
}

/// Whether the record's latest change is durable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Storage {
    Stored,
    UnderWay,
    Failing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Start(usize),
    /// Stop every task that runs, and wait.
    Stop,
    /// The cluster has confirmed that it wants the allocation.
    Proceed,
    /// The cluster knows that this task has no restarts left.
    Fail(usize),
    Finish,
    /// Until something changes, or at most until this time.
    Wait(Option<Time>),
}

/// Whether the cluster may be told that the allocation has finished.
pub(super) fn may_report_finish(record: &Record, storage: Storage) -> bool {
    // The cluster keeps its order to stop, and only its letting go of the allocation frees a disk that this filled.
    storage == Storage::Stored || (storage == Storage::Failing && record.assignment.stop.is_some())
}

pub(super) fn decide(record: &Record, facts: Facts) -> Step {
    let tasks = || record.tasks.iter().enumerate();
    if record.finished {
        return Step::Wait(None);
    }
    if record.ending.is_some() {
        return match (tasks().any(|(_, task)| task.is(TaskState::Running)), facts.storage) {
            (false, _) => Step::Finish,
            (true, Storage::UnderWay) => Step::Wait(None),
            // Stopping may be what frees a full disk.
            (true, Storage::Stored | Storage::Failing) => Step::Stop,
        };
    }
    if !record.tasks.is_empty() && tasks().all(|(_, task)| task.succeeded) {
        return Step::Finish;
    }
    // The word that it waits for can never come.
    if record.awaiting_word && facts.disowned && !tasks().any(|(_, task)| task.is(TaskState::Running)) {
        return Step::Finish;
    }
    if facts.echoed {
        if let Some((index, _)) = tasks().find(|(_, task)| task.exhausted) {
            return Step::Fail(index);
        }
        if record.awaiting_word {
            return Step::Proceed;
        }
    }
    if record.awaiting_word || facts.preceded || facts.storage != Storage::Stored {
        return Step::Wait(None);
    }
    match tasks().filter(|(_, task)| task.is(TaskState::Waiting)).min_by_key(|(_, task)| task.due) {
        None => Step::Wait(None),
        // A time before the exit means that the clock was set back, which must not prolong the wait.
        Some((_, task)) if task.due > Some(facts.now) && task.status.finished_at <= Some(facts.now) => {
            Step::Wait(task.due)
        }
        Some((index, _)) => Step::Start(index),
    }
}
