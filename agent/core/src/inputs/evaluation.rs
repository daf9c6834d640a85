//! Evaluates all of one task's inputs, and says which results it gets now and which only with a grant.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orch_api::{Binary, Bug, ChangeAction, Input, OnChange, Task, TaskVault, Template};

use super::saved::{SavedInputs, Values};

/// Of all of a task's templates, which the agent keeps in memory.
const LARGEST_RESULTS: usize = 4 << 20;

/// Reads what the node knows of secrets, config maps and services, for one evaluation.
pub trait InputReader {
    /// The variables of `envFrom`.
    fn inherit(&mut self) -> Result<BTreeMap<String, String>, Blocker>;

    /// The template's result, and the values that it has read. Those in `kept` stand in for the cluster's, except
    /// for one that is about to stop working.
    fn render(
        &mut self,
        template: &Template,
        inherited: &BTreeMap<String, String>,
        kept: &Values,
    ) -> Result<(Binary, Values), Blocker>;

    /// With `is_whole`, nothing was blocked, so what was not read is no longer needed.
    fn finish(self, is_whole: bool) -> ObjectsRead;
}

/// The secrets and config maps of one evaluation.
#[derive(Default)]
pub struct ObjectsRead {
    pub seen: Vec<Input>,
    /// As in [`SavedInputs`].
    pub found: BTreeSet<String>,
    pub has_secrets: bool,
    /// What keeps failing at Vault, though the task has all that it needs for now.
    pub vault_trouble: Option<String>,
}

/// Why there is no new result, in words for the user.
pub enum Blocker {
    /// The API has not answered yet.
    Loading(String),
    Missing(String),
    MissingKey(String),
    Broken(String),
}

impl Blocker {
    /// None if it only takes time.
    pub(super) fn problem(&self) -> Option<&str> {
        match self {
            Self::Loading(_) => None,
            Self::Missing(reason) | Self::MissingKey(reason) | Self::Broken(reason) => Some(reason),
        }
    }
}

/// What one evaluation came to. In both, each part that met a blocker is as it was.
pub(super) struct Rendered {
    /// From all that the cluster now has.
    pub latest: SavedInputs,
    /// From the secrets and config maps that the task has, and the present services.
    pub kept: SavedInputs,
    /// The templates that in `kept` have had to give up a value. They cannot wait for a grant.
    pub lapsed: BTreeSet<usize>,
    pub blockers: Vec<Blocker>,
    /// The first that concerns Vault, or else as in [`ObjectsRead`].
    pub vault_trouble: Option<String>,
    pub seen: Vec<Input>,
}

/// `saved` is what the task has.
pub(super) fn render_all(mut reader: impl InputReader, task: &Task, saved: Option<&SavedInputs>) -> Rendered {
    let mut latest = saved.cloned().unwrap_or_default();
    let mut blockers = Vec::new();
    match reader.inherit() {
        Ok(variables) => latest.inherited = variables,
        // A template that reads these through `env` must not fail for want of them.
        Err(blocker) if saved.is_none() => {
            return Rendered {
                kept: latest.clone(),
                latest,
                lapsed: BTreeSet::new(),
                blockers: vec![blocker],
                vault_trouble: None,
                seen: reader.finish(false).seen,
            };
        }
        Err(blocker) => blockers.push(blocker),
    }
    latest.results.resize(task.templates.len(), Binary::default());
    let mut kept = saved.cloned();
    let none = Values::new();
    let mut lapsed = BTreeSet::new();
    let mut vault_trouble = None;
    for (index, template) in task.templates.iter().enumerate() {
        let reads_vault = task.vault.is_some() && template.data.contains("vault");
        let may_change_alone = reads_vault || template.data.contains("service");
        let mut render = |into: &mut SavedInputs, values: &Values| {
            let (result, values) = reader.render(template, &into.inherited, values)?;
            let others: usize = into.results[..index].iter().map(|result| result.0.len()).sum();
            if others + result.0.len() > LARGEST_RESULTS {
                return Err(Blocker::Broken(
                    "the templates' results are larger than 4Mi in all".into(),
                ));
            }
            into.results[index] = result;
            into.values.remove(&index);
            into.values
                .extend((may_change_alone && !values.is_empty()).then_some((index, values)));
            Ok(())
        };
        if let Err(blocker) = render(&mut latest, &none) {
            if reads_vault && vault_trouble.is_none() {
                vault_trouble = blocker.problem().map(String::from);
            }
            blockers.push(blocker);
        }
        if may_change_alone && let Some(kept) = &mut kept {
            let values = kept.values.get(&index).cloned().unwrap_or_default();
            // What keeps this from rendering is told of the other, or is mended when the task has a grant.
            let _ = render(kept, &values);
            let mut now = kept.values.get(&index).into_iter().flatten();
            if now.any(|(path, value)| values.get(path).is_some_and(|had| had != value)) {
                lapsed.insert(index);
            }
        }
    }
    let mut read = reader.finish(blockers.is_empty());
    if blockers.is_empty() {
        latest.found.clear();
    }
    latest.found.append(&mut read.found);
    latest.has_secrets |= read.has_secrets;
    let mut kept = kept.unwrap_or_else(|| latest.clone());
    kept.has_secrets = latest.has_secrets;
    Rendered {
        latest,
        kept,
        lapsed,
        blockers,
        vault_trouble: vault_trouble.or(read.vault_trouble),
        seen: read.seen,
    }
}

/// Leaves in `latest` what a running task is given with a grant, and in `kept` what it is given before. If they then
/// differ, it returns the shortest splay among the parts that do.
pub(super) fn defer_changes(
    task: &Task,
    is_batch: bool,
    old: &SavedInputs,
    latest: &mut SavedInputs,
    kept: &mut SavedInputs,
    lapsed: &BTreeSet<usize>,
) -> Option<Duration> {
    // Half-done batch work would be done again, so a restart is only for a template that asks for one.
    if is_batch && !Bug::BatchRestartsForInputs.is_planted() {
        latest.inherited.clone_from(&old.inherited);
    }
    let mut splay = (latest.inherited != kept.inherited).then_some(Duration::ZERO);
    for (
        index,
        Template {
            on_change, destination, ..
        },
    ) in task.templates.iter().enumerate()
    {
        match on_change {
            OnChange { action: None, .. } if is_batch => {
                latest.copy_result(index, old);
                kept.copy_result(index, old);
            }
            // Most tasks never use their token, so its file changes at once, and a restart for it waits for a grant.
            _ if lapsed.contains(&index) && destination == TaskVault::TOKEN_FILE => {}
            _ if lapsed.contains(&index) => kept.is_urgent |= kept.results[index] != old.results[index],
            _ if on_change.action() == ChangeAction::Restart => kept.copy_result(index, old),
            _ if on_change.at_once || is_batch => kept.copy_result(index, latest),
            _ => {}
        }
        if latest.results[index] != kept.results[index] {
            splay = splay.into_iter().chain([on_change.splay.0]).min();
        }
    }
    latest.is_urgent = kept.is_urgent;
    splay
}
