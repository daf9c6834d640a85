//! Decides which results a task is given and when, and what its runner must hear of that.

use std::collections::BTreeSet;
use std::time::Duration;

use orch_api::{ChangeAction, Input, OnChange, Span, Task};

use super::evaluation::{Blocker, InputReader, Rendered, defer_changes, render_all};
use super::saved::SavedInputs;
use crate::record::InputStatus;

const ENV_FROM: &str = "envFrom";

pub enum Notice {
    /// The files have been written. The actions are the caller's, which then calls `acted`.
    Changed(Vec<InputChange>),
    /// Why something is not brought up to date. The task keeps what it has; this is for an event.
    Stale(String),
    Compared(Comparison),
}

pub struct Comparison {
    pub status: InputStatus,
    /// The longest wait that may come before it asks for a grant.
    pub splay: Duration,
}

pub struct InputChange {
    /// A template's destination, or `envFrom`.
    pub what: String,
    pub on_change: OnChange,
}

/// For one task, from the preparation of a start until it ends.
#[derive(Default)]
pub struct InputTracker {
    is_batch: bool,
    saved: Option<SavedInputs>,
    /// The pending changes that the runner has not heard of.
    unreported: BTreeSet<String>,
    problem: Option<String>,
    is_problem_reported: bool,
    /// Until it is reported.
    comparison: Option<Comparison>,
    /// The next evaluation that has heard from the API gives the task all that is new.
    is_updating: bool,
}

/// What a task is to start with. Write all of it, store it, and pass it to [`InputTracker::started`].
pub struct StartInputs {
    pub inputs: SavedInputs,
    /// The secrets and config maps that it comes from, if those are the latest.
    pub seen: Option<Vec<Input>>,
}

/// What a running task is to have from now on.
pub struct InputUpdate<'a> {
    /// The templates whose files must be written, before `inputs` is stored.
    pub templates: Vec<usize>,
    pub inputs: &'a SavedInputs,
}

impl InputTracker {
    pub fn new(is_batch: bool) -> Self {
        Self {
            is_batch,
            ..Self::default()
        }
    }

    /// What the task has.
    pub fn saved(&self) -> Option<&SavedInputs> {
        self.saved.as_ref()
    }

    /// Call this before each evaluation. `load` gives what was last stored for the task.
    pub fn recall(&mut self, task: &Task, load: impl FnOnce() -> Option<SavedInputs>) {
        if self.saved.is_none() {
            self.saved = load();
            // The task could have written anything there.
            let known = task
                .templates
                .iter()
                .map(|template| &*template.destination)
                .chain([ENV_FROM]);
            let is_pending = |what: &&str| self.saved.as_ref().is_some_and(|saved| saved.pending.contains(*what));
            self.unreported = known.filter(is_pending).map(String::from).collect();
        }
    }

    /// While `is_patient`, an answer that is on its way is not passed over. With `keeps`, the task gets the secrets and
    /// config maps that it had.
    pub fn for_start(
        &self,
        reader: impl InputReader,
        task: &Task,
        is_patient: bool,
        keeps: bool,
    ) -> Result<StartInputs, Blocker> {
        let Rendered {
            latest,
            kept,
            mut blockers,
            seen,
            ..
        } = render_all(reader, task, self.saved());
        let loading = blockers
            .iter()
            .position(|blocker| matches!(blocker, Blocker::Loading(_)));
        if !blockers.is_empty() && (self.saved.is_none() || (is_patient && loading.is_some())) {
            let broken = blockers
                .iter()
                .position(|blocker| matches!(blocker, Blocker::Broken(_)));
            let worst = if self.saved.is_none() {
                broken.or(loading)
            } else {
                loading
            };
            return Err(blockers.swap_remove(worst.unwrap_or(0)));
        }
        let mut inputs = if keeps { kept } else { latest };
        inputs.pending.clear();
        inputs.is_urgent = false;
        Ok(StartInputs {
            inputs,
            seen: (!keeps && !self.is_batch).then_some(seen),
        })
    }

    pub fn started(&mut self, inputs: SavedInputs) {
        self.saved = Some(inputs);
        self.unreported.clear();
    }

    /// Has the next [`Self::refresh`] that has heard from the API give the task all that is new.
    pub fn take_all(&mut self) {
        self.is_updating = true;
    }

    /// Compares what a running task has with what it would be given now. `write` is called if that is to change.
    /// Returns false if it failed.
    pub fn refresh(
        &mut self,
        reader: impl InputReader,
        task: &Task,
        write: impl FnOnce(InputUpdate) -> Result<(), String>,
    ) -> bool {
        let Rendered {
            mut latest,
            mut kept,
            lapsed,
            blockers,
            vault_trouble,
            seen,
        } = render_all(reader, task, self.saved());
        let is_loading = blockers.iter().any(|blocker| matches!(blocker, Blocker::Loading(_)));
        let splay = self
            .saved()
            .and_then(|old| defer_changes(task, self.is_batch, old, &mut latest, &mut kept, &lapsed));
        let takes = self.is_updating && !is_loading;
        let new = if takes || splay.is_none() { latest } else { kept };
        // With nothing to fall back on, only a whole result will do.
        let outcome = if self.saved.is_some() || blockers.is_empty() {
            self.update(task, new, write)
        } else {
            Ok(())
        };
        let is_written = outcome.is_ok();
        let has_taken = takes && is_written;
        if has_taken {
            self.is_updating = false;
        }
        if !is_loading {
            self.compare(seen, &blockers, vault_trouble, if has_taken { None } else { splay });
        }
        let blocker = blockers.iter().find_map(Blocker::problem).map(String::from);
        let problem = outcome.err().or(blocker);
        if problem != self.problem {
            self.problem = problem;
            self.is_problem_reported = false;
        }
        is_written
    }

    fn compare(
        &mut self,
        seen: Vec<Input>,
        blockers: &[Blocker],
        vault_trouble: Option<String>,
        splay: Option<Duration>,
    ) {
        // One that was deleted is no change, and fails no rollout.
        let failure = blockers.iter().find_map(|blocker| match blocker {
            Blocker::MissingKey(cause) | Blocker::Broken(cause) => Some(cause.clone()),
            _ => None,
        });
        let (seen, failure) = if self.is_batch {
            Default::default()
        } else {
            (seen, failure)
        };
        let status = InputStatus {
            seen,
            is_outdated: splay.is_some(),
            failure: failure.unwrap_or_default(),
            vault_trouble: vault_trouble.unwrap_or_default(),
        };
        self.comparison = Some(Comparison {
            status,
            splay: splay.unwrap_or_default(),
        });
    }

    fn update(
        &mut self,
        task: &Task,
        mut new: SavedInputs,
        write: impl FnOnce(InputUpdate) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut changed = BTreeSet::new();
        let mut templates = Vec::new();
        for (index, (template, result)) in task.templates.iter().zip(&new.results).enumerate() {
            let old = self.saved().and_then(|old| old.results.get(index));
            if old != Some(result) {
                templates.push(index);
                changed.extend(old.map(|_| template.destination.clone()));
            }
        }
        if self.saved().is_some_and(|old| old.inherited != new.inherited) {
            changed.insert(ENV_FROM.into());
        }
        new.pending.extend(changed.iter().cloned());
        if self.saved() != Some(&new) {
            write(InputUpdate {
                templates,
                inputs: &new,
            })?;
            self.saved = Some(new);
        }
        self.unreported.append(&mut changed);
        Ok(())
    }

    /// Whether all has been told, and nothing is still to be taken.
    pub fn is_idle(&self) -> bool {
        !self.is_updating && self.unreported.is_empty() && self.comparison.is_none()
    }

    pub fn take_notice(&mut self, task: &Task) -> Option<Notice> {
        if self.unreported.is_empty() {
            if let Some(comparison) = self.comparison.take() {
                return Some(Notice::Compared(comparison));
            }
            let is_told = std::mem::replace(&mut self.is_problem_reported, true);
            return if is_told {
                None
            } else {
                self.problem.clone().map(Notice::Stale)
            };
        }
        let is_urgent = self.saved().is_some_and(|saved| saved.is_urgent);
        let describe = |what: String| {
            let mut on_change = on_change_of(task, &what);
            if is_urgent {
                on_change.at_once = true;
                on_change.splay = Span::default();
            }
            InputChange { what, on_change }
        };
        Some(Notice::Changed(
            std::mem::take(&mut self.unreported).into_iter().map(describe).collect(),
        ))
    }

    /// The actions for all changes told so far are done, or stored. Returns what to store of that. If storing fails, a
    /// restarted agent at worst repeats an action. A restart stays pending until the task starts, as the agent may lose
    /// its record of it.
    pub fn acted(&mut self, task: &Task) -> Option<&SavedInputs> {
        let saved = self.saved.as_mut()?;
        let is_open = |what: &String| {
            self.unreported.contains(what) || on_change_of(task, what).action() == ChangeAction::Restart
        };
        let done = saved.pending.extract_if(.., |what| !is_open(what)).count();
        saved.is_urgent &= !saved.pending.is_empty();
        (done > 0).then_some(saved)
    }
}

fn on_change_of(task: &Task, what: &str) -> OnChange {
    let template = task.templates.iter().find(|template| template.destination == what);
    template.map(|template| template.on_change.clone()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_restart_stays_pending_on_disk_and_a_signal_does_not() {
        let signal = json!({"action": "signal", "signal": "SIGHUP"});
        let templates = json!([{"destination": "a"}, {"destination": "b", "onChange": signal}]);
        let task: Task = serde_json::from_value(json!({"templates": templates})).unwrap();
        let mut tracker = InputTracker::new(false);
        let pending = ["a", "b", ENV_FROM].map(String::from).into();
        tracker.recall(&task, || {
            Some(SavedInputs {
                pending,
                ..SavedInputs::default()
            })
        });
        assert!(matches!(tracker.take_notice(&task), Some(Notice::Changed(changes)) if changes.len() == 3));
        assert_eq!(Vec::from_iter(&tracker.acted(&task).unwrap().pending), ["a", ENV_FROM]);
    }
}
