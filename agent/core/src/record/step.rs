//! What an allocation does next.

use std::time::Duration;

use orch_api::Lifecycle::{Poststart, Poststop, Prestart, Sidecar};
use orch_api::{Bug, Lifecycle, TaskState, Time};

use super::Record;
use super::stop::StopStage;
use super::task::TaskRecord;

/// For a poststop task, so that no allocation is kept from finishing.
pub(crate) const LONGEST_POSTSTOP: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub now: Time,
    pub storage: Storage,
    /// The cluster shows the very status that is true now. So it is reachable, can store, and has had its say.
    pub is_acknowledged: bool,
    /// No controller is there to replace it, if it failed.
    pub controllers_are_away: bool,
    /// The machine is shutting down.
    pub is_shutting_down: bool,
    /// The cluster shows none of its services.
    pub is_withdrawn: bool,
    /// While the service network or a proxy has yet to let go of it, how long a stop waits for that.
    pub drain_limit: Option<Duration>,
    /// The node now belongs to a cluster that did not place the allocation, and does not have it.
    pub is_disowned: bool,
    /// An allocation that this one replaces is still ending.
    pub has_predecessor: bool,
    /// The version that the cluster names is in force.
    pub has_version: bool,
    /// A bit for each task whose image, artifacts or templates are on their way.
    pub preparing: u64,
    /// Likewise, for each task whose start its driver has yet to answer.
    pub launching: u64,
    /// That of a batch group.
    pub timeout: Option<Duration>,
}

/// Whether the record's latest change is durable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Storage {
    Stored,
    UnderWay,
    Failing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    /// Prepare this task or, once it is prepared, start it.
    Start(usize),
    /// Begin the stop sequence of this task.
    BeginStop(usize),
    /// Take its stop sequence to the next stage.
    AdvanceStop(usize),
    /// This waiting task will not start.
    Abandon(usize),
    /// This poststop task may now start.
    AdmitPoststop(usize),
    /// The cluster has confirmed that it wants the allocation.
    Proceed,
    /// The cluster has granted it the taking of what has changed.
    ApplyGrant,
    /// The cluster knows that this task has no restarts left.
    Fail(usize),
    TimeOut,
    /// Stop every task, to start again after the next boot.
    Pause,
    /// The work of a batch allocation is done.
    Complete,
    /// The cluster whose confirmation it waits for is gone.
    GiveUp,
    Finish,
    /// Until something changes, or at most until this time.
    Wait(Option<Time>),
}

/// Whether the cluster may be told that the allocation has finished.
pub(crate) fn may_report_finish(record: &Record, storage: Storage) -> bool {
    // The cluster keeps its order to stop, and only its letting go of the allocation frees a disk that this filled.
    storage == Storage::Stored || (storage == Storage::Failing && record.assignment.stop.is_some())
}

pub(crate) fn decide(record: &Record, facts: Facts) -> Step {
    if record.finished {
        return Step::Wait(None);
    }
    if let Some(step) = for_allocation(record, facts) {
        return step;
    }
    let steps = (0..record.tasks.len()).filter_map(|index| match record.ending {
        None => while_wanted(record, index, facts),
        Some(_) => while_ending(record, index, facts),
    });
    let timing_out = match (&record.ending, record.first_start, facts.timeout) {
        (None, Some(start), Some(timeout)) => Some((start + timeout, Step::TimeOut)),
        _ => None,
    };
    match timing_out
        .into_iter()
        .chain(steps)
        .min_by_key(|(due, _)| facts.now.max(*due))
    {
        Some((due, step)) if due <= facts.now => step,
        later => Step::Wait(later.map(|(due, _)| due)),
    }
}

/// A step that concerns the whole allocation.
fn for_allocation(record: &Record, facts: Facts) -> Option<Step> {
    let all = |is_so: fn(&TaskRecord) -> bool| record.tasks.iter().all(is_so);
    let can_be_replaced =
        facts.is_acknowledged && (!facts.controllers_are_away || Bug::GivesUpWithoutControllers.is_planted());
    if record.ending.is_some() {
        all(|task| task.is(TaskState::Ended)).then_some(Step::Finish)
    } else if record.is_complete() {
        Some(Step::Complete)
    } else if facts.is_shutting_down {
        record.tasks.iter().any(TaskRecord::is_up).then_some(Step::Pause)
    } else if record.awaits_confirmation && facts.is_disowned && all(|task| !task.is(TaskState::Running)) {
        Some(Step::GiveUp)
    } else if can_be_replaced && let Some(index) = record.tasks.iter().position(|task| task.exhausted) {
        Some(Step::Fail(index))
    } else if record.awaits_confirmation && facts.is_acknowledged {
        Some(Step::Proceed)
    } else {
        let is_granted = record.assignment.spec.restart_grant > record.restart_done;
        // Health that is earned with the old checks says nothing of the new ones.
        (is_granted && facts.has_version && !record.tasks.is_empty()).then_some(Step::ApplyGrant)
    }
}

/// A task's next step, and when it is due.
fn while_wanted(record: &Record, index: usize, facts: Facts) -> Option<(Time, Step)> {
    let task = &record.tasks[index];
    if task.is(TaskState::Running) {
        return advance(record, index, facts);
    }
    let is_blocked = record.awaits_confirmation
        || facts.has_predecessor
        || facts.is_shutting_down
        || task.lifecycle == Some(Poststop);
    if task.is(TaskState::Ended) || is_blocked || !may_start(index, facts) || record.awaited_by(task).is_some() {
        return None;
    }
    // A time before the exit means that the clock was set back, which must not prolong the wait.
    let due = if task.status.finished_at <= Some(facts.now) {
        task.due
    } else {
        None
    };
    Some((due.unwrap_or(facts.now), Step::Start(index)))
}

fn while_ending(record: &Record, index: usize, facts: Facts) -> Option<(Time, Step)> {
    let task = &record.tasks[index];
    let have_ended = |lifecycles: &[Option<Lifecycle>]| {
        record
            .tasks
            .iter()
            .all(|task| task.is(TaskState::Ended) || !lifecycles.contains(&task.lifecycle))
    };
    let work_has_ended = have_ended(&[Some(Prestart), None, Some(Poststart)]);
    let now = |step| Some((facts.now, step));
    match (task.status.state, task.lifecycle) {
        (TaskState::Ended, _) => None,
        // It may be running.
        (TaskState::Waiting, _) if facts.launching & (1 << index) != 0 => None,
        (TaskState::Running, _) if task.stop.is_some() => advance(record, index, facts),
        (TaskState::Running, Some(Poststop)) => Some((task.deadline.unwrap_or(facts.now), Step::BeginStop(index))),
        (TaskState::Running, Some(Sidecar)) if !(work_has_ended && have_ended(&[Some(Poststop)])) => None,
        (TaskState::Running, _) => now(Step::BeginStop(index)),
        (TaskState::Waiting, Some(Poststop)) if !work_has_ended => None,
        // With nothing started there is nothing to clean up after; and only finishing may free a full disk.
        (TaskState::Waiting, Some(Poststop))
            if record.first_start.is_some() && !record.awaits_confirmation && facts.storage != Storage::Failing =>
        {
            match task.deadline {
                None => now(Step::AdmitPoststop(index)),
                Some(deadline) if facts.now < deadline && may_start(index, facts) => now(Step::Start(index)),
                Some(deadline) => Some((deadline, Step::Abandon(index))),
            }
        }
        (TaskState::Waiting, _) => now(Step::Abandon(index)),
    }
}

fn may_start(index: usize, facts: Facts) -> bool {
    facts.storage == Storage::Stored && (facts.preparing | facts.launching) & (1 << index) == 0
}

fn advance(record: &Record, index: usize, facts: Facts) -> Option<(Time, Step)> {
    let stop = record.tasks[index].stop.as_ref()?;
    // A sidecar serves the others for as long as they take to stop.
    let is_stopping = |(index, other): (usize, &TaskRecord)| {
        let is_next = facts.is_shutting_down && facts.launching & (1 << index) != 0;
        other.lifecycle != Some(Sidecar) && (other.stop.is_some() || is_next)
    };
    if record.tasks[index].lifecycle == Some(Sidecar)
        && stop.stage == StopStage::Leaving
        && record.tasks.iter().enumerate().any(is_stopping)
        && !Bug::SidecarStopsEarly.is_planted()
    {
        return None;
    }
    // The task is touched only once the reason is stored, unless stopping may be what frees a full disk.
    let may_touch = facts.storage == Storage::Stored || (facts.storage == Storage::Failing && record.ending.is_some());
    if !may_touch && stop.stage != StopStage::Leaving {
        return None;
    }
    Some((
        stop.due(facts.is_withdrawn, facts.drain_limit, facts.now)?,
        Step::AdvanceStop(index),
    ))
}
