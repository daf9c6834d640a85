//! Evaluates all of one task's inputs, and says which results it gets now and which only with a grant.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Binary, ChangeAction, Input, OnChange, Template};
use tokio::sync::watch;

use super::functions::Evaluation;
use super::saved::{SavedInputs, Values};
use super::sources::{Reading, Source, Sources};
use super::subject::{Blocker, Subject};

/// Of all of a task's templates, which the agent keeps in memory.
const LARGEST_RESULTS: usize = 4 << 20;

/// What one evaluation came to. In both, each part that met a blocker is as it was.
pub(super) struct Rendered {
    /// From all that the cluster now has.
    pub latest: SavedInputs,
    /// From the secrets and config maps that the task has, and the present services.
    pub kept: SavedInputs,
    pub blockers: Vec<Blocker>,
    pub seen: Vec<Input>,
}

/// `saved` is what the task has. No default may stand in for the objects in `required`.
pub(super) fn render_all(
    sources: &Arc<Sources>,
    subject: &Subject,
    subscriptions: &mut HashMap<Source, watch::Receiver<Reading>>,
    saved: Option<&SavedInputs>,
    required: &BTreeSet<String>,
) -> Rendered {
    let mut latest = saved.cloned().unwrap_or_default();
    let mut blockers = Vec::new();

    let mut evaluation = Evaluation {
        sources,
        subject,
        subscriptions,
        read: HashMap::new(),
        required,
        found: BTreeSet::new(),
        has_secrets: latest.has_secrets,
    };
    match evaluation.inherit() {
        Ok(variables) => latest.inherited = variables,
        // A template that reads these through `env` must not fail for want of them.
        Err(blocker) if saved.is_none() => {
            return Rendered {
                kept: latest.clone(),
                latest,
                blockers: vec![blocker],
                seen: evaluation.seen(),
            };
        }
        Err(blocker) => blockers.push(blocker),
    }
    latest.results.resize(subject.task.templates.len(), Binary::default());
    let mut kept = saved.cloned();
    let none = Values::new();
    for (index, template) in subject.task.templates.iter().enumerate() {
        let reads_services = template.data.contains("service");
        let mut render = |into: &mut SavedInputs, values: &Values| {
            let (result, values) = evaluation.render(template, &into.inherited, values)?;
            let others: usize = into.results[..index].iter().map(|result| result.0.len()).sum();
            if others + result.0.len() > LARGEST_RESULTS {
                return Err(Blocker::Broken(
                    "the templates' results are larger than 4Mi in all".into(),
                ));
            }
            into.results[index] = result;
            into.values.remove(&index);
            into.values
                .extend((reads_services && !values.is_empty()).then_some((index, values)));
            Ok(())
        };
        blockers.extend(render(&mut latest, &none).err());
        if reads_services && let Some(kept) = &mut kept {
            let values = kept.values.get(&index).cloned().unwrap_or_default();
            // What keeps this from rendering is told of the other, or is mended when the task has a grant.
            let _ = render(kept, &values);
        }
    }
    if blockers.is_empty() {
        evaluation.release_the_rest();
        latest.found.clear();
    }
    latest.found.append(&mut evaluation.found);
    latest.has_secrets = evaluation.has_secrets;
    let mut kept = kept.unwrap_or_else(|| latest.clone());
    kept.has_secrets = evaluation.has_secrets;
    Rendered {
        latest,
        kept,
        blockers,
        seen: evaluation.seen(),
    }
}

/// Leaves in `latest` what a running task is given with a grant, and in `kept` what it is given before. If they then
/// differ, it returns the shortest splay among the parts that do.
pub(super) fn defer_changes(
    subject: &Subject,
    old: &SavedInputs,
    latest: &mut SavedInputs,
    kept: &mut SavedInputs,
) -> Option<Duration> {
    let Subject { task, is_batch, .. } = subject;
    // Half-done batch work would be done again, so a restart is only for a template that asks for one.
    if *is_batch {
        latest.inherited.clone_from(&old.inherited);
    }
    let mut splay = (latest.inherited != kept.inherited).then_some(Duration::ZERO);
    for (index, Template { on_change, .. }) in task.templates.iter().enumerate() {
        match on_change {
            OnChange { action: None, .. } if *is_batch => {
                latest.copy_result(index, old);
                kept.copy_result(index, old);
            }
            _ if on_change.action() == ChangeAction::Restart => kept.copy_result(index, old),
            _ if on_change.at_once || *is_batch => kept.copy_result(index, latest),
            _ => {}
        }
        if latest.results[index] != kept.results[index] {
            splay = splay.into_iter().chain([on_change.splay.0]).min();
        }
    }
    splay
}
