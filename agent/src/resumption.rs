//! Takes up what earlier runs of the agent have left: stored allocations, their tasks, and tasks without a record.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use futures::StreamExt;
use orch_api::Uid;
use orch_supervisor::Task;

use crate::agent::Agent;
use crate::allocation::{Recovery, Runner};
use crate::drivers::{AllocationLabels, allocation_of};
use crate::error::chain;
use crate::folders::{Folders, is_another};
use crate::ledger::Assignment;
use crate::roll;
use crate::state::{State, StateError, Stored};

const HOME_SETTING: &str = "home";

/// Drops the allocations of a data folder that is a copy of another on this machine. They are that one's to run.
pub(crate) fn disown_if_copied(state: &State, stored: &mut Stored, data_dir: &Path) -> Result<(), StateError> {
    let (home, here) = (stored.setting::<String>(HOME_SETTING)?, data_dir.display().to_string());
    let state_in = |folder: &String| Folders::at(folder.into()).state();
    if let Some(original) = home.as_ref().filter(|home| is_another(&state_in(home), &state_in(&here))) {
        tracing::warn!("the data folder is a copy of {original}, so this agent leaves that one's tasks alone");
        stored.records.drain(..).for_each(|record| _ = state.remove(record.assignment.uid));
    }
    if home.as_ref() != Some(&here) {
        state.set(HOME_SETTING, &here);
    }
    Ok(())
}

/// When this returns, all that is known to run is in the ledger, so that the node's first report is whole.
pub(crate) async fn resume(agent: &Arc<Agent>, stored: Stored, found: Vec<Task>, roll: Vec<roll::Entry>) {
    let versions: HashMap<_, _> =
        stored.versions.into_iter().map(|version| (version.key.clone(), Arc::new(version))).collect();
    let mut found = found.into_iter().map(|task| (task.id.clone(), task)).collect();
    let runners = stored.records.into_iter().map(|record| {
        let version = record.version.as_ref().and_then(|key| versions.get(key)).cloned();
        Runner::restore(agent.clone(), record, version, &mut found)
    });
    // All are in the ledger before any runs, so that each finds the one that it must wait for.
    let runners: Vec<_> = runners.collect();
    let mut roll = roll.into_iter().map(|entry| (entry.assignment.uid, entry)).collect();
    let spare = recover(agent, found.into_values(), &mut roll);
    runners.into_iter().for_each(|runner| agent.spawn(runner.run()));
    for Task { id, pid, exit, .. } in spare {
        if exit.is_none() {
            tracing::warn!("the process {pid} ({id}) is no attempt that its allocation has, and is left running");
        } else {
            let forgetting = agent.clone();
            agent.spawn(async move { forgetting.drivers.forget(&id).await });
        }
    }
    let is_known = |uid| agent.ledger.book().finished(uid).is_some();
    for entry in roll.values().filter(|entry| !is_known(entry.assignment.uid)) {
        let _ = agent.roll.enter(&entry.assignment, Vec::new());
    }
    for uid in agent.folders.list().into_iter().filter(|uid| !is_known(*uid)) {
        close_folder(agent, uid).await;
    }
    agent.spawn(recover_containers(agent.clone()));
}

/// Puts the attempts of unknown allocations in the ledger, to await the cluster's word. Returns the others.
fn recover(agent: &Arc<Agent>, found: impl Iterator<Item = Task>, roll: &mut HashMap<Uid, roll::Entry>) -> Vec<Task> {
    let (mut by_allocation, mut spare) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    found.for_each(|task| by_allocation.entry(allocation_of(&task.id)).or_default().push(task));
    for (uid, attempts) in by_allocation {
        let mut book = agent.ledger.book();
        let Some(uid) = uid.filter(|uid| book.finished(*uid).is_none()) else {
            spare.extend(attempts);
            continue;
        };
        let (assignment, stops) = match roll.remove(&uid) {
            Some(entry) => (entry.assignment, entry.attempts.into_iter().map(|one| (one.task.id, one.stop)).collect()),
            None => {
                let running = attempts.iter().find(|attempt| attempt.exit.is_none());
                (guess_assignment(uid, agent.drivers.labels(uid, running.unwrap_or(&attempts[0]))), HashMap::new())
            }
        };
        tracing::warn!(
            "found tasks of {} ({uid}) without a record; they run on until the cluster has its say",
            assignment.key
        );
        let mailbox = book.admit_found(assignment.clone());
        agent.spawn(Recovery { agent: agent.clone(), mailbox, assignment, attempts, stops }.run());
    }
    spare
}

fn guess_assignment(uid: Uid, labels: AllocationLabels) -> Assignment {
    Assignment::guessed(uid, labels.cluster_id, |name| match name {
        "namespace" => labels.namespace.as_str().into(),
        "allocation" => labels.allocation.as_str().into(),
        "job" => labels.job.as_str().into(),
        _ => labels.group.as_str().into(),
    })
}

/// For an engine that answers only after the agent has started.
async fn recover_containers(agent: Arc<Agent>) {
    let mut answers = agent.drivers.late_attempts();
    while let Some(containers) = answers.next().await {
        let spare = recover(&agent, containers.into_iter().filter(|task| task.exit.is_none()), &mut HashMap::new());
        // An allocation that goes on meets them when it starts a task, or when it ends.
        for uid in spare.iter().filter_map(|task| allocation_of(&task.id)) {
            let has_finished = agent.ledger.book().finished(uid).is_some_and(|finished| finished.is_cancelled());
            if has_finished && let Err(error) = agent.drivers.release(uid).await {
                tracing::warn!("cannot remove a container of the finished allocation {uid}: {}", chain(&error));
            }
        }
    }
}

/// Of an allocation that has neither a record nor a task. The rest stays, as the cluster may want it started again.
async fn close_folder(agent: &Agent, uid: Uid) {
    let elsewhere = (!agent.machine.host.keep_rendered_secrets).then(HashMap::new);
    let erased = agent.folders.erase_secrets(uid, elsewhere).await.map_err(|error| chain(&error));
    if let Err(cause) = erased.and(agent.drivers.release(uid).await.map_err(|error| chain(&error))) {
        tracing::warn!("cannot erase what the unknown allocation {uid} has left: {cause}");
    }
}
