//! What one task reads from the cluster: `envFrom`, templates and its registry's credentials.
//!
//! A runner makes a [`TaskInputs`] for each task that needs one. It calls `prepare` before every start, and `changed`
//! for as long as the task runs, also after adopting it. When the allocation has ended, it calls [`erase_all`].
//!
//! A running task keeps the secrets and config maps that it has until `take` is called, in its allocation's turn.

mod environment;
mod erasure;
mod functions;
mod memory;
mod registry;
mod rendering;
mod roster;
mod secrets_folder;
mod sources;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Input, OnChange, Task, Text, Uid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

pub(crate) use self::erasure::{erase_all, may_read_secrets};
pub(crate) use self::registry::registry_credentials;
use self::rendering::{Obstacle, Rendering};
pub(crate) use self::secrets_folder::unmount_all_secrets;
pub(crate) use self::sources::Sources;
use crate::agent::Agent;
use crate::confined::Confined;

/// How long a task that has run before waits for the API, before it starts with what it had.
const PATIENCE: Duration = Duration::from_secs(1);
/// Changes that come together are rendered together.
const SETTLING: Duration = Duration::from_millis(100);
const WRITE_RETRY_DELAY: Duration = Duration::from_secs(5);

/// The task whose inputs are wanted.
pub(crate) struct Subject {
    /// The cluster that placed it. No other is asked.
    pub cluster_id: Uid,
    pub namespace: Text,
    pub is_batch: bool,
    pub task: Task,
    pub folder: Confined,
    /// What `env "NAME"` reads: the `ORCH_` variables and the task's `env`, with `${...}` replaced.
    pub environment: BTreeMap<String, String>,
}

/// What a task is given besides its files. Either map may hold secrets.
#[derive(Default)]
pub(crate) struct Variables {
    /// From `envFrom`. The task's own `env` overrides these.
    pub inherited: BTreeMap<String, String>,
    /// From templates with `env: true`. These override the task's `env`.
    pub rendered: BTreeMap<String, String>,
    /// The secrets and config maps that all of it comes from, if those are the latest.
    pub seen: Option<Vec<Input>>,
}

pub(crate) enum Notice {
    /// The files have been written. The actions are the runner's, which then calls `acted`.
    Changed(Vec<Change>),
    /// Why something is not brought up to date. The task keeps what it has; this is for an event.
    Stale(String),
    /// With the longest wait that may come before it asks for a turn.
    Standing(Standing, Duration),
}

/// How what a task has compares with what it would be given now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Standing {
    /// The secrets and config maps that this goes by.
    pub seen: Vec<Input>,
    /// They differ, so it needs a turn.
    pub is_outdated: bool,
    /// Why some of it cannot be made from them.
    pub failure: String,
}

pub(crate) struct Change {
    /// A template's destination, or `envFrom`.
    pub what: String,
    pub on_change: OnChange,
}

/// Why a task cannot start. No message holds a secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum InputError {
    #[error("{0}")]
    Unusable(String),
    #[error("cannot write {path}")]
    Write { path: String, source: io::Error },
    #[error("the rendering of templates broke off")]
    Interrupted,
}

pub(crate) struct TaskInputs {
    /// Held by the thread that renders, so a call that is cancelled loses nothing.
    rendering: Arc<Mutex<Rendering>>,
}

impl TaskInputs {
    /// A task for which this is false costs nothing here.
    pub(crate) fn is_needed(task: &Task) -> bool {
        !task.templates.is_empty() || !task.env_from.is_empty()
    }

    pub(crate) fn new(agent: Arc<Agent>, subject: Subject) -> Self {
        Self { rendering: Arc::new(Mutex::new(Rendering::new(agent, subject))) }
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
        let (patient_until, deadline) = (Instant::now() + PATIENCE, limit.map(|limit| Instant::now() + limit));
        loop {
            let is_patient = Instant::now() < patient_until;
            let obstacle = match self.work(move |rendering| rendering.start(is_patient, keeps)).await?? {
                Ok(variables) => return Ok(variables),
                Err(obstacle) => obstacle,
            };
            let mut rendering = self.rendering.lock().await;
            match obstacle {
                Obstacle::Broken(cause) => return Err(InputError::Unusable(cause)),
                Obstacle::Loading(_) if is_patient => drop(timeout_at(patient_until, rendering.news()).await),
                Obstacle::Missing(reason) | Obstacle::MissingKey(reason) if let Some(deadline) = deadline => {
                    waiting(reason.clone());
                    let gave_up = |_| InputError::Unusable(format!("gave up {reason}"));
                    timeout_at(deadline, rendering.news()).await.map_err(gave_up)?;
                }
                Obstacle::Loading(reason) | Obstacle::Missing(reason) | Obstacle::MissingKey(reason) => {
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
        (rendering.is_taking, rendering.is_due) = (true, true);
    }

    /// Whether `changed` has told all that there is to tell, and nothing is still to be taken.
    pub(crate) async fn is_idle(&self) -> bool {
        self.rendering.lock().await.is_idle()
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
        tokio::task::spawn_blocking(move || work(&mut rendering)).await.map_err(|_| InputError::Interrupted)
    }
}
