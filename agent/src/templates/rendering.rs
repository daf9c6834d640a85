//! Brings one task's files up to date, and works out what has changed. All but `news` blocks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use orch_agent_core::InputStatus;
use tokio::sync::watch;

use super::evaluation::{Rendered, defer_changes, render_all};
use super::saved::SavedInputs;
use super::secrets_folder::{SECRETS, is_among_secrets, move_to_memory};
use super::sources::{Reading, Source, Sources};
use super::subject::{Blocker, Change, Comparison, InputError, Notice, Subject, Variables};
use super::{environment, files};
use crate::causes::chain;

const ENV_FROM: &str = "envFrom";
pub(super) struct Rendering {
    sources: Arc<Sources>,
    subject: Subject,
    subscriptions: HashMap<Source, watch::Receiver<Reading>>,
    saved: Option<SavedInputs>,
    /// The pending changes that the runner has not heard of.
    unreported: BTreeSet<String>,
    problem: Option<String>,
    is_problem_reported: bool,
    /// Until it is reported.
    comparison: Option<Comparison>,
    /// The next evaluation that has heard from the API gives the task all that is new.
    pub is_updating: bool,
    pub is_due: bool,
    pub has_failed_to_write: bool,
}

impl Rendering {
    pub(super) fn new(sources: Arc<Sources>, subject: Subject) -> Self {
        Self {
            sources,
            subject,
            subscriptions: HashMap::new(),
            saved: None,
            unreported: BTreeSet::new(),
            problem: None,
            is_problem_reported: false,
            comparison: None,
            is_updating: false,
            is_due: true,
            has_failed_to_write: false,
        }
    }

    /// Waits until something that the last evaluation read has changed. Cancel-safe.
    pub(super) async fn news(&mut self) {
        let changes: Vec<_> = self
            .subscriptions
            .values_mut()
            .map(|readings| Box::pin(readings.changed()))
            .collect();
        if changes.is_empty() || futures::future::select_all(changes).await.0.is_err() {
            std::future::pending().await
        }
    }

    /// Writes all that a start needs. While `is_patient`, an answer that is on its way is not passed over.
    pub(super) fn start(&mut self, is_patient: bool, keeps: bool) -> Result<Result<Variables, Blocker>, InputError> {
        self.is_due = true;
        self.recall();
        let Rendered {
            latest,
            kept,
            mut blockers,
            seen,
        } = self.render(&BTreeSet::new());
        let mut new = if keeps { kept } else { latest };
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
            return Ok(Err(blockers.swap_remove(worst.unwrap_or(0))));
        }
        new.pending.clear();
        let Subject { task, folder, .. } = &self.subject;
        if new.has_secrets
            || task
                .templates
                .iter()
                .any(|template| is_among_secrets(&template.destination))
        {
            let failed = |source| InputError::Write {
                path: SECRETS.into(),
                source,
            };
            move_to_memory(folder, task).map_err(failed)?;
        }
        let seen = (!keeps && !self.subject.is_batch).then_some(seen);
        let mut variables = Variables {
            inherited: new.inherited.clone(),
            seen,
            ..Variables::default()
        };
        for (template, result) in task.templates.iter().zip(&new.results) {
            files::write(&self.subject, template, result, new.has_secrets)?;
            if template.env {
                variables
                    .rendered
                    .extend(environment::parse(&result.0).map_err(InputError::Unusable)?);
            }
        }
        self.remember(new)?;
        self.unreported.clear();
        Ok(Ok(variables))
    }

    /// Updates what a running task has.
    pub(super) fn refresh(&mut self) {
        self.is_due = false;
        self.recall();
        let required = self.saved.as_ref().map(|saved| saved.found.clone()).unwrap_or_default();
        let Rendered {
            mut latest,
            mut kept,
            blockers,
            seen,
        } = self.render(&required);
        let is_loading = blockers.iter().any(|blocker| matches!(blocker, Blocker::Loading(_)));
        let splay = self
            .saved
            .as_ref()
            .and_then(|old| defer_changes(&self.subject, old, &mut latest, &mut kept));
        let takes = self.is_updating && !is_loading;
        let new = if takes || splay.is_none() { latest } else { kept };
        // With nothing to fall back on, only a whole result will do.
        let outcome = if self.saved.is_some() || blockers.is_empty() {
            self.update(new)
        } else {
            Ok(())
        };
        self.has_failed_to_write = outcome.is_err();
        let has_taken = takes && outcome.is_ok();
        if has_taken {
            self.is_updating = false;
        }
        if !is_loading {
            // One that was deleted is no change, and fails no rollout.
            let failure = blockers.iter().find_map(|blocker| match blocker {
                Blocker::MissingKey(cause) | Blocker::Broken(cause) => Some(cause.clone()),
                _ => None,
            });
            let splay = if has_taken { None } else { splay };
            let (seen, failure) = if self.subject.is_batch {
                Default::default()
            } else {
                (seen, failure)
            };
            let status = InputStatus {
                seen,
                is_outdated: splay.is_some(),
                failure: failure.unwrap_or_default(),
            };
            self.comparison = Some(Comparison {
                status,
                splay: splay.unwrap_or_default(),
            });
        }
        let blocker = blockers.into_iter().find_map(|blocker| match blocker {
            Blocker::Loading(_) => None,
            Blocker::Missing(reason) | Blocker::MissingKey(reason) | Blocker::Broken(reason) => Some(reason),
        });
        let problem = outcome.err().map(|error| chain(&error)).or(blocker);
        if problem != self.problem {
            self.problem = problem;
            self.is_problem_reported = false;
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.is_updating && self.unreported.is_empty() && self.comparison.is_none()
    }

    fn update(&mut self, mut new: SavedInputs) -> Result<(), InputError> {
        let mut changed = BTreeSet::new();
        for (index, (template, result)) in self.subject.task.templates.iter().zip(&new.results).enumerate() {
            let old = self.saved.as_ref().and_then(|old| old.results.get(index));
            if old != Some(result) {
                files::write(&self.subject, template, result, new.has_secrets)?;
                changed.extend(old.map(|_| template.destination.clone()));
            }
        }
        if self.saved.as_ref().is_some_and(|old| old.inherited != new.inherited) {
            changed.insert(ENV_FROM.into());
        }
        new.pending.extend(changed.iter().cloned());
        self.remember(new)?;
        self.unreported.append(&mut changed);
        Ok(())
    }

    pub(super) fn take_notice(&mut self) -> Option<Notice> {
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
        let describe = |what: String| {
            let template = self
                .subject
                .task
                .templates
                .iter()
                .find(|template| template.destination == what);
            Change {
                on_change: template.map(|template| template.on_change.clone()).unwrap_or_default(),
                what,
            }
        };
        Some(Notice::Changed(
            std::mem::take(&mut self.unreported).into_iter().map(describe).collect(),
        ))
    }

    pub(super) fn acted(&mut self) {
        if let Some(mut saved) = self.saved.clone() {
            saved.pending.clone_from(&self.unreported);
            // At worst, a restarted agent repeats an action.
            let _ = self.remember(saved);
        }
    }

    fn render(&mut self, required: &BTreeSet<String>) -> Rendered {
        render_all(
            &self.sources,
            &self.subject,
            &mut self.subscriptions,
            self.saved.as_ref(),
            required,
        )
    }

    fn recall(&mut self) {
        if self.saved.is_none() {
            self.saved = SavedInputs::load(&self.subject.folder, self.subject.task.templates.len());
            // The task could have written anything there.
            let known = self
                .subject
                .task
                .templates
                .iter()
                .map(|template| &*template.destination)
                .chain([ENV_FROM]);
            let is_pending = |what: &&str| self.saved.as_ref().is_some_and(|saved| saved.pending.contains(*what));
            self.unreported = known.filter(is_pending).map(String::from).collect();
        }
    }

    fn remember(&mut self, new: SavedInputs) -> Result<(), InputError> {
        if self.saved.as_ref() != Some(&new) {
            let failed = |source| InputError::Write {
                path: "the record of the task's inputs".into(),
                source,
            };
            new.store(&self.subject.folder).map_err(failed)?;
            self.saved = Some(new);
        }
        Ok(())
    }
}
