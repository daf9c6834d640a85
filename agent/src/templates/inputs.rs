//! The inputs of one task.
//!
//! `prepare` is called before every start, and `changed` for as long as the task runs, also after adopting it. A running
//! task keeps the secrets and config maps that it has until `take` is called, when its allocation has a grant.

use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::inputs::{Blocker, Notice};
use orch_api::TaskIdentity;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use super::identity::IdentityFile;
use super::rendering::Rendering;
use super::sources::Sources;
use super::subject::{InputError, Subject, Variables};
use crate::session::Sessions;
use crate::vault::Wallets;

/// How long a task that has run before waits for the API, before it starts with what it had.
const PATIENCE: Duration = Duration::from_secs(1);
/// Changes that come together are rendered together.
const SETTLING: Duration = Duration::from_millis(100);
const WRITE_RETRY_DELAY: Duration = Duration::from_secs(5);

pub(crate) struct TaskInputs {
    /// Locked by the thread that renders, so a call that is cancelled loses nothing.
    rendering: Arc<Mutex<Rendering>>,
    /// For whoever follows the task to take, and keep renewed.
    pub identity: Option<IdentityFile>,
    subject: Arc<Subject>,
}

impl TaskInputs {
    pub(crate) fn new(sources: Arc<Sources>, wallets: &Wallets, sessions: &Sessions, subject: Subject) -> Self {
        let vault = subject
            .task
            .vault
            .as_ref()
            .map(|vault| wallets.hold(&subject.claimant, &vault.role));
        let subject = Arc::new(subject);
        Self {
            rendering: Arc::new(Mutex::new(Rendering::new(sources, subject.clone(), vault))),
            identity: IdentityFile::of(&subject, sessions),
            subject,
        }
    }

    /// Writes the task's files, and returns its variables. While an input is missing it waits, and tells `waiting`
    /// why; a task that has run before gets what it last had instead. With `keeps`, it gets the secrets and config maps
    /// that it had in any case. With `limit`, what the cluster says is missing is waited for only so long. Cancel-safe.
    pub(crate) async fn prepare(
        &mut self,
        keeps: bool,
        limit: Option<Duration>,
        mut waiting: impl FnMut(String),
    ) -> Result<Variables, InputError> {
        let deadline = limit.map(|limit| Instant::now() + limit);
        let mut variables = self.render(keeps, deadline, &mut waiting).await?;
        // Last, or it could grow old while the task waits for something else.
        if let Some(identity) = &mut self.identity {
            identity.provide(deadline, waiting).await?;
        }
        if self
            .subject
            .task
            .identity
            .as_ref()
            .is_some_and(TaskIdentity::is_for_api)
        {
            let path = self.subject.path_inside(TaskIdentity::KUBECONFIG);
            for name in ["KUBECONFIG", "ORCH_KUBECONFIG"] {
                variables.inherited.entry(name.into()).or_insert_with(|| path.clone());
            }
        }
        Ok(variables)
    }

    async fn render(
        &self,
        keeps: bool,
        deadline: Option<Instant>,
        mut waiting: impl FnMut(String),
    ) -> Result<Variables, InputError> {
        let patient_until = Instant::now() + PATIENCE;
        loop {
            let is_patient = Instant::now() < patient_until;
            let blocker = match self.work(move |rendering| rendering.start(is_patient, keeps)).await?? {
                Ok(variables) => return Ok(variables),
                Err(blocker) => blocker,
            };
            let mut rendering = self.rendering.lock().await;
            match blocker {
                Blocker::Broken(cause) => return Err(InputError::Unusable(cause)),
                Blocker::Loading(_) if is_patient => drop(timeout_at(patient_until, rendering.news()).await),
                Blocker::Missing(reason) | Blocker::MissingKey(reason) if let Some(deadline) = deadline => {
                    waiting(reason.clone());
                    let gave_up = |_| InputError::Unusable(format!("gave up {reason}"));
                    timeout_at(deadline, rendering.news()).await.map_err(gave_up)?;
                }
                Blocker::Loading(reason) | Blocker::Missing(reason) | Blocker::MissingKey(reason) => {
                    waiting(reason);
                    rendering.news().await;
                }
            }
        }
    }

    /// Waits for something to tell. After a restart of the agent, that includes what changed meanwhile, and any change
    /// for which neither `acted` nor `prepare` was called. Cancel-safe.
    pub(crate) async fn changed(&mut self) -> Notice {
        loop {
            let mut rendering = self.rendering.lock().await;
            if let Some(notice) = rendering.take_notice() {
                return notice;
            }
            if !rendering.is_due {
                if rendering.has_failed_to_write {
                    sleep(WRITE_RETRY_DELAY).await;
                } else {
                    rendering.news().await;
                }
                rendering.is_due = true;
            }
            drop(rendering);
            sleep(SETTLING).await;
            if let Err(error) = self.work(Rendering::refresh).await {
                return Notice::Stale(error.to_string());
            }
        }
    }

    /// Has `changed` give the task all that is new, as soon as the API has answered.
    pub(crate) async fn take(&mut self) {
        let mut rendering = self.rendering.lock().await;
        rendering.tracker.take_all();
        rendering.is_due = true;
    }

    /// Whether `changed` has told all that there is to tell, and nothing is still to be taken.
    pub(crate) async fn is_idle(&self) -> bool {
        self.rendering.lock().await.tracker.is_idle()
    }

    /// Notes that the actions for all changes told so far are done, or stored.
    pub(crate) async fn acted(&mut self) {
        let _ = self.work(Rendering::acted).await;
    }

    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Rendering) -> T + Send + 'static,
    ) -> Result<T, InputError> {
        // Keeps a change that many tasks read from taking a thread for each.
        static THREADS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(4);
        let mut rendering = self.rendering.clone().lock_owned().await;
        let _permit = THREADS.acquire().await;
        tokio::task::spawn_blocking(move || work(&mut rendering))
            .await
            .map_err(|_| InputError::Interrupted)
    }
}
