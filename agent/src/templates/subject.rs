//! What a task's inputs are made from, and what comes of them.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use orch_agent_core::InputStatus;
use orch_api::{Input, OnChange, Task, Text, Uid};

use crate::confined::Confined;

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

/// What a task is given besides its files. Either map may have secrets.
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
    /// The files have been written. The actions are the caller's, which then calls `acted`.
    Changed(Vec<Change>),
    /// Why something is not brought up to date. The task keeps what it has; this is for an event.
    Stale(String),
    Compared(Comparison),
}

pub(crate) struct Comparison {
    pub status: InputStatus,
    /// The longest wait that may come before it asks for a grant.
    pub splay: Duration,
}

pub(crate) struct Change {
    /// A template's destination, or `envFrom`.
    pub what: String,
    pub on_change: OnChange,
}

/// Why a task cannot start. No message has a secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum InputError {
    #[error("{0}")]
    Unusable(String),
    #[error("cannot write {path}")]
    Write { path: String, source: io::Error },
    #[error("the rendering of templates broke off")]
    Interrupted,
}

/// Why there is no new result, in words for the user.
pub(super) enum Blocker {
    /// The API has not answered yet.
    Loading(String),
    Missing(String),
    MissingKey(String),
    Broken(String),
}
