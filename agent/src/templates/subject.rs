//! What a task's inputs are made from, and what comes of them.

use std::collections::BTreeMap;
use std::io;

use orch_api::{Input, Task};

use crate::confined::Confined;
use crate::identity::Claimant;

/// The task whose inputs are wanted.
pub(crate) struct Subject {
    pub claimant: Claimant,
    pub is_batch: bool,
    pub task: Task,
    pub folder: Confined,
    /// What `env "NAME"` reads: the `ORCH_` variables and the task's `env`, with `${...}` replaced.
    pub environment: BTreeMap<String, String>,
}

impl Subject {
    /// Where the task finds a file of its `secrets/`.
    pub(super) fn path_inside(&self, file: &str) -> String {
        let folder = self
            .environment
            .get("ORCH_SECRETS_DIR")
            .map_or("secrets", String::as_str);
        file.replacen("secrets", folder, 1)
    }
}

/// What a task is given besides its files. Either map may have secrets.
#[derive(Default)]
pub(crate) struct Variables {
    /// From `envFrom`, `vault` and `identity`. The task's own `env` overrides these.
    pub inherited: BTreeMap<String, String>,
    /// From templates with `env: true`. These override the task's `env`.
    pub rendered: BTreeMap<String, String>,
    /// The secrets and config maps that all of it comes from, if those are the latest.
    pub seen: Option<Vec<Input>>,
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
