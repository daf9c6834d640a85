//! Gives back what an allocation had, one call at a time: when it finishes, and again before it is removed.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::EventType::Warning;
use orch_api::{Phase, Task, Time};

use super::action::{Action, Call, Erasure};
use super::event::CallError;
use super::observed::Observed;
use super::state::{Goal, Pending, Removal, State, TeardownStep};
use crate::record::step::Storage;

const REMOVAL_RETRY: Duration = Duration::from_secs(60);

/// For the tasks of a release that kept no list of what it rendered. It errs on the side of yes.
fn may_read_secrets(task: &Task) -> bool {
    task.env_from.iter().any(|source| !source.secret.is_empty())
        || task.templates.iter().any(|template| template.data.contains("secret"))
}

pub(super) fn begin(state: &mut State, goal: Goal, observed: &Observed) {
    let mut rendered = BTreeMap::new();
    if let Some(workload) = &state.workload {
        for task in workload.group().tasks.iter().filter(|task| may_read_secrets(task)) {
            let scope = workload.scope(observed.node.clone(), observed.address(), Some(task));
            let files = task
                .templates
                .iter()
                .map(|template| scope.fill_own_path(&template.destination));
            rendered.insert(task.name.to_string(), files.collect());
        }
    }
    let call = Call::EraseSecrets(Erasure::on(&state.machine, rendered));
    state.call(
        call,
        Pending::Teardown {
            step: TeardownStep::EraseSecrets,
            goal,
        },
    );
}

pub(super) fn answered(state: &mut State, step: TeardownStep, goal: Goal, outcome: Result<(), CallError>) {
    let remove_folder = Pending::Teardown {
        step: TeardownStep::RemoveFolder,
        goal,
    };
    match (step, goal, outcome) {
        (TeardownStep::EraseSecrets, _, outcome) => {
            // A task can leave what cannot be removed, and must not keep its allocation from finishing by that.
            if let Err(error) = outcome {
                state.event(Warning, "ReleaseFailed", format!("cannot erase its secrets: {error}"));
            }
            if goal != Goal::EraseSecrets {
                let has_plugins = !state.record.assignment.spec.csi_plugins.is_empty();
                state.call(
                    Call::Release { has_plugins },
                    Pending::Teardown {
                        step: TeardownStep::Release,
                        goal,
                    },
                );
            }
        }
        (TeardownStep::Release, Goal::Finish, Err(CallError::Unavailable(cause))) => {
            state.call_failure = Some(format!("cannot free its network: {cause}"));
        }
        (TeardownStep::Release, Goal::Finish, outcome) => {
            // It is tried again before the folder is removed.
            if let Err(error) = outcome {
                state.event(Warning, "ReleaseFailed", error.to_string());
            }
            // Before the finish, as that can be stored only once there is room.
            if state.is_evicted {
                state.call(Call::RemoveFolder, remove_folder)
            } else {
                finish(state)
            }
        }
        (TeardownStep::RemoveFolder, Goal::Finish, outcome) => {
            if let Err(error) = outcome {
                state.event(Warning, "ReleaseFailed", format!("cannot remove its files: {error}"));
            }
            finish(state);
        }
        (TeardownStep::Release, _, Ok(())) => state.call(Call::RemoveFolder, remove_folder),
        (TeardownStep::RemoveFolder, _, Ok(())) => state.removal = Removal::FolderIsGone,
        (TeardownStep::Release | TeardownStep::RemoveFolder, _, Err(error)) => {
            tracing::warn!("cannot remove the folder of {}: {error}", state.record.assignment.key);
            state.removal = Removal::Failed;
        }
        (TeardownStep::Forget, ..) => {}
    }
}

fn finish(state: &mut State) {
    state.record.finish();
    state.save();
    if let Some((Phase::Failed, cause)) = &state.record.ending {
        state.event(Warning, "Failed", cause.clone());
    }
}

/// Takes the removal one step further, and returns when to try again. The record goes after the folder, so that a
/// crash leaves no folder that nothing knows of.
pub(super) fn remove(state: &mut State, storage: Storage, observed: &Observed) -> Option<Time> {
    let retry_at = Some(observed.now.wall + REMOVAL_RETRY);
    match state.removal {
        Removal::NotBegun => begin(state, Goal::Remove, observed),
        Removal::Failed => {
            state.removal = Removal::NotBegun;
            return retry_at;
        }
        Removal::FolderIsGone if state.spent.is_empty() => {
            state.removal = Removal::NotBegun;
            state.act(Action::Retire);
            return retry_at;
        }
        Removal::FolderIsGone if storage == Storage::Stored => {
            let call = Call::Forget(std::mem::take(&mut state.spent));
            state.call(
                call,
                Pending::Teardown {
                    step: TeardownStep::Forget,
                    goal: Goal::Remove,
                },
            );
        }
        Removal::FolderIsGone => {}
    }
    None
}
