//! Brings into the record what the cluster now assigns: a stop, another job version, or one to prepare for.

use std::sync::Arc;

use orch_api::{Phase, Prefetch};

use super::action::Action;
use super::checks;
use super::observed::Observed;
use super::operation::{Operation, OperationId};
use super::state::{Activity, Prefetching, Removal, State};
use crate::assignment::Assignment;
use crate::record::TaskRecord;
use crate::text::shorten;
use crate::version::Fetch;
use crate::workload::Workload;

pub(super) fn take_assignment(state: &mut State, assignment: &Assignment) {
    if state.record.finished {
        return;
    }
    let is_adopted = assignment.cluster_id != state.record.assignment.cluster_id;
    if state.record.assignment != *assignment {
        state.record.assignment = assignment.clone();
    }
    if let (Some(reason), None) = (&assignment.stop, &state.record.ending) {
        state.end(Phase::Stopped, reason.clone());
    } else if is_adopted {
        state.save();
    }
}

/// Moves to the version that the cluster names, once that is here. Returns why it is not, if fetching fails.
pub(super) fn take_version(state: &mut State, observed: &Observed) -> Option<String> {
    let key = state.record.assignment.version_key();
    let is_being_removed = state.removal == Removal::FolderIsGone && observed.cluster.is_absent;
    if state.record.ending.is_some()
        || is_being_removed
        || state
            .workload
            .as_ref()
            .is_some_and(|workload| workload.version.key == key)
    {
        return None;
    }
    if state.fetching != key {
        state.fetching = key.clone();
        state.act(Action::FetchVersion { key, known: None });
        return None;
    }
    let version = match &observed.version {
        Fetch::UnderWay => return None,
        Fetch::Failed(cause) => return Some(cause.clone()),
        Fetch::Done(version) => version.clone(),
    };
    match (
        Workload::new(&state.machine, &state.record.assignment, version),
        state.workload.clone(),
    ) {
        (Some(new), Some(old)) if new.group().runs_like(old.group()) => update_in_place(state, &old, new, observed),
        // What runs is never made to pass for something else.
        (_, Some(_)) => {}
        (Some(new), None) => take_first_version(state, new, observed),
        (None, None) => {
            let cause = format!(
                "the job version {} has no group {}",
                key.object, state.record.assignment.spec.group
            );
            state.end(Phase::Failed, cause);
        }
    }
    None
}

fn take_first_version(state: &mut State, workload: Arc<Workload>, observed: &Observed) {
    let tasks = &workload.group().tasks;
    let record = &mut state.record;
    if record.tasks.len() != tasks.len() {
        record.tasks = tasks
            .iter()
            .map(|task| TaskRecord::new(&task.name, task.lifecycle))
            .collect();
        for task in &mut record.tasks {
            task.crashes = record
                .assignment
                .spec
                .crashes
                .clone()
                .filter(|it| it.task == task.status.name);
        }
        record.health.begin(observed.now.wall);
        state.activities = tasks.iter().map(|_| Activity::Idle).collect();
    }
    adopt(state, workload);
}

fn update_in_place(state: &mut State, old: &Workload, new: Arc<Workload>, observed: &Observed) {
    let is_up = state.record.is_up();
    state.record.health.carry_over(old.group(), new.group(), is_up);
    checks::cancel_checks(state);
    checks::cancel_port_probes(state);
    if !new.group().serves_like(old.group()) {
        state.spec_error = new
            .scope(observed.node.clone(), observed.address(), None)
            .check(&new.assignment, new.group())
            .err();
    }
    // Inputs come only from the cluster that has the allocation.
    if new.assignment.cluster_id != old.assignment.cluster_id {
        for task in 0..state.activities.len() {
            if !matches!(
                state.activities[task],
                Activity::RunningStopCommand | Activity::Launching { .. }
            ) {
                state.cancel_activity(task);
            }
        }
    }
    adopt(state, new);
}

fn adopt(state: &mut State, workload: Arc<Workload>) {
    state.record.version = Some(workload.version.key.clone());
    state.workload = Some(workload);
    state.save();
}

/// One that is in doubt, and of which the node has no trace, may come from a snapshot, and have a later copy on
/// another node. Only the scheduler can rule that out, so the slot goes back to it.
pub(super) fn decline_if_overtaken(state: &mut State) {
    let never_runs_twice = state
        .workload
        .as_ref()
        .is_some_and(|workload| workload.group().never_runs_twice());
    if state.record.awaits_confirmation && state.record.is_new() && never_runs_twice {
        state.end(Phase::Stopped, "its node has no record of it".into());
    }
}

pub(super) fn align_prefetching(state: &mut State, workload: &Arc<Workload>) {
    let assignment = &state.record.assignment;
    let (Some(version), None) = (assignment.next_version_key(), &state.record.ending) else {
        return cancel_prefetching(state);
    };
    let images = assignment.spec.next_images.clone();
    if state
        .prefetching
        .as_ref()
        .is_none_or(|under_way| under_way.version != version || under_way.images != images)
    {
        let operation = Operation::Prefetch {
            version: version.clone(),
            images: images.clone(),
        };
        state.begin(OperationId::Prefetch, operation, workload);
        state.prefetching = Some(Box::new(Prefetching {
            version,
            images,
            outcome: None,
        }));
    }
}

pub(super) fn cancel_prefetching(state: &mut State) {
    if state.prefetching.take().is_some() {
        state.act(Action::Cancel(OperationId::Prefetch));
    }
}

pub(super) fn prefetched(state: &mut State, Prefetch { version, failure }: Prefetch) {
    if let Some(under_way) = &mut state.prefetching {
        under_way.outcome = Some(Prefetch {
            version,
            failure: shorten(&failure),
        });
    }
}
