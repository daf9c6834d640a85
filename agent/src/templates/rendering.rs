//! Brings one task's files up to date, as its tracker says. All but `news` blocks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::FutureExt;
use orch_agent_core::inputs::{Blocker, InputTracker, InputUpdate, Notice, SavedInputs, StartInputs};
use orch_api::TaskVault;
use tokio::sync::watch;

use super::functions::Evaluation;
use super::secrets_folder::{SECRETS, is_among_secrets, move_to_memory};
use super::sources::{Reading, Source, Sources};
use super::subject::{InputError, Subject, Variables};
use super::vault::{self, VaultReader};
use super::{environment, files, saved};
use crate::causes::chain;
use crate::vault::Holder;

type Subscriptions = HashMap<Source, watch::Receiver<Reading>>;

pub(super) struct Rendering {
    sources: Arc<Sources>,
    subject: Arc<Subject>,
    subscriptions: Subscriptions,
    vault: Option<Holder>,
    pub tracker: InputTracker,
    pub is_due: bool,
    pub has_failed_to_write: bool,
}

impl Rendering {
    pub(super) fn new(sources: Arc<Sources>, subject: Arc<Subject>, vault: Option<Holder>) -> Self {
        Self {
            sources,
            vault,
            tracker: InputTracker::new(subject.is_batch),
            subject,
            subscriptions: HashMap::new(),
            is_due: true,
            has_failed_to_write: false,
        }
    }

    /// Waits until something that the last evaluation read has changed. Cancel-safe.
    pub(super) async fn news(&mut self) {
        let of_cluster = self
            .subscriptions
            .values_mut()
            .map(|readings| readings.changed().boxed());
        let of_vault = self.vault.iter_mut().map(|holder| holder.changed().boxed());
        let changes = Vec::from_iter(of_cluster.chain(of_vault));
        if changes.is_empty() || futures::future::select_all(changes).await.0.is_err() {
            std::future::pending().await
        }
    }

    /// Writes all that a start needs.
    pub(super) fn start(&mut self, is_patient: bool, keeps: bool) -> Result<Result<Variables, Blocker>, InputError> {
        self.is_due = true;
        self.recall();
        let Subject { task, folder, .. } = &*self.subject;
        let required = BTreeSet::new();
        let reader = evaluation(
            &self.sources,
            &self.subject,
            &mut self.subscriptions,
            self.vault.as_mut(),
            &self.tracker,
            &required,
        );
        let StartInputs { inputs, seen } = match self.tracker.for_start(reader, task, is_patient, keeps) {
            Ok(start) => start,
            Err(blocker) => return Ok(Err(blocker)),
        };
        if inputs.has_secrets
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
        let mut variables = Variables {
            seen,
            ..Variables::default()
        };
        if let Some(spec) = self.vault.as_ref().and_then(Holder::spec) {
            variables.inherited = vault::variables(&self.subject, &spec)?;
        }
        variables.inherited.extend(inputs.inherited.clone());
        if task.vault.as_ref().is_some_and(TaskVault::sets_variable)
            && let Some(token) = inputs.results.last()
        {
            variables
                .inherited
                .insert("VAULT_TOKEN".into(), String::from_utf8_lossy(&token.0).into());
        }
        for (template, result) in task.templates.iter().zip(&inputs.results) {
            files::write(&self.subject, template, result, inputs.has_secrets)?;
            if template.env {
                variables
                    .rendered
                    .extend(environment::parse(&result.0).map_err(InputError::Unusable)?);
            }
        }
        if self.tracker.saved() != Some(&inputs) {
            store(&self.subject, &inputs)?;
        }
        self.tracker.started(inputs);
        Ok(Ok(variables))
    }

    /// Updates what a running task has.
    pub(super) fn refresh(&mut self) {
        self.is_due = false;
        self.recall();
        let subject = &self.subject;
        let required = self
            .tracker
            .saved()
            .map(|saved| saved.found.clone())
            .unwrap_or_default();
        let reader = evaluation(
            &self.sources,
            subject,
            &mut self.subscriptions,
            self.vault.as_mut(),
            &self.tracker,
            &required,
        );
        let write = |update: InputUpdate| write(subject, update).map_err(|error| chain(&error));
        self.has_failed_to_write = !self.tracker.refresh(reader, &subject.task, write);
    }

    pub(super) fn take_notice(&mut self) -> Option<Notice> {
        self.tracker.take_notice(&self.subject.task)
    }

    pub(super) fn acted(&mut self) {
        if let Some(inputs) = self.tracker.acted(&self.subject.task) {
            let _ = store(&self.subject, inputs);
        }
    }

    fn recall(&mut self) {
        let Subject { task, folder, .. } = &*self.subject;
        self.tracker.recall(task, || saved::load(folder, task.templates.len()));
    }
}

/// No default may stand in for the objects in `required`.
fn evaluation<'a>(
    sources: &'a Arc<Sources>,
    subject: &'a Subject,
    subscriptions: &'a mut Subscriptions,
    vault: Option<&'a mut Holder>,
    tracker: &InputTracker,
    required: &'a BTreeSet<String>,
) -> Evaluation<'a> {
    Evaluation {
        sources,
        subject,
        subscriptions,
        read: HashMap::new(),
        required,
        found: BTreeSet::new(),
        vault: vault.map(VaultReader::new),
        has_secrets: tracker.saved().is_some_and(|saved| saved.has_secrets),
    }
}

fn write(subject: &Subject, InputUpdate { templates, inputs }: InputUpdate) -> Result<(), InputError> {
    for index in templates {
        files::write(
            subject,
            &subject.task.templates[index],
            &inputs.results[index],
            inputs.has_secrets,
        )?;
    }
    store(subject, inputs)
}

fn store(subject: &Subject, inputs: &SavedInputs) -> Result<(), InputError> {
    saved::store(inputs, &subject.folder).map_err(|source| InputError::Write {
        path: "the record of the task's inputs".into(),
        source,
    })
}
