//! What the agent fetches or renders for a task before it starts.

use std::collections::BTreeSet;

use crate::kinds::prelude::*;
use crate::{Scalar, Signal, Task};

fields! {
    /// Each key of a Secret or a ConfigMap becomes a variable. It has one of the two.
    pub struct EnvSource {
        pub secret: String,
        pub config_map: String,
    }

    /// A file to download.
    pub struct Artifact {
        /// `http://` or `https://`.
        pub url: String,
        /// `sha256:HEX` or `sha512:HEX`.
        pub checksum: String,
        /// In the task's folder: the file, or the folder to unpack into. Default: in `local/`.
        pub destination: String,
        /// Unpacks a tar, tar.gz or zip archive.
        pub unpack: bool,
        /// The permissions of a file that is not unpacked, in octal. Default "0644".
        pub mode: Scalar,
    }

    /// A file in Go template syntax. It is rendered again when something that it reads changes.
    pub struct Template {
        /// In the task's folder, such as `local/app.conf` or `secrets/db.env`.
        pub destination: String,
        pub data: String,
        /// Reads the result's `NAME=value` lines into the task's environment.
        pub env: bool,
        /// Permissions, in octal. Default "0644".
        pub mode: Scalar,
        /// Two strings. Default `["{{", "}}"]`.
        pub delimiters: Vec<String>,
        pub on_change: OnChange,
    }

    /// What happens to a running task when a template's result changes.
    pub struct OnChange {
        /// `restart`, `signal`, `command` or `none`. Without it a service restarts, and a batch task keeps what it has.
        #[schemars(with = "ChangeAction")]
        pub action: Option<ChangeAction>,
        pub signal: Option<Signal>,
        /// Runs in the task.
        pub command: Vec<String>,
        /// The longest random wait before the action. Default 0s.
        pub splay: Span,
        /// Takes a changed secret or config map without waiting for the instance's turn. Not with `restart`.
        #[schemars(extend("x-since" = V0_2))]
        pub at_once: bool,
    }
}

impl OnChange {
    /// As a service takes it.
    pub fn action(&self) -> ChangeAction {
        self.action.unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ChangeAction {
    #[default]
    Restart,
    Signal,
    Command,
    None,
}

pub(super) fn validate(task: &Task, path: &str, problems: &mut Problems) {
    for (path, EnvSource { secret, config_map }) in problems.each(path, "envFrom", &task.env_from) {
        problems.one_of(&path, &[!secret.is_empty(), !config_map.is_empty()], "secret and configMap");
        for (field, name) in [("secret", secret), ("configMap", config_map)].into_iter().filter(|it| !it.1.is_empty()) {
            problems.name(format_args!("{path}.{field}"), name, 253, "-.");
        }
    }
    for (path, artifact) in problems.each(path, "artifacts", &task.artifacts) {
        let is_http = ["http://", "https://"].iter().any(|scheme| artifact.url.starts_with(scheme));
        problems.require(is_http, format_args!("{path}.url"), "must start with http:// or https://");
        let is_checksum = match artifact.checksum.split_once(':') {
            Some((hash, digits)) => {
                matches!((hash, digits.len()), ("sha256", 64) | ("sha512", 128))
                    && digits.chars().all(|c| c.is_ascii_hexdigit())
            }
            None => artifact.checksum.is_empty(),
        };
        problems.require(is_checksum, format_args!("{path}.checksum"), "must be sha256:HEX or sha512:HEX");
        problems.inner_path(format_args!("{path}.destination"), &artifact.destination);
        validate_mode(&artifact.mode, &path, problems);
        let is_used = artifact.mode.is_empty() || !artifact.unpack;
        problems.require(is_used, format_args!("{path}.mode"), "has no meaning with unpack");
    }
    let mut destinations = BTreeSet::new();
    for (path, template) in problems.each(path, "templates", &task.templates) {
        let field = format_args!("{path}.destination");
        problems.require(!template.destination.is_empty(), field, "is required");
        problems.require(destinations.insert(&template.destination), field, "is used twice");
        problems.inner_path(field, &template.destination);
        validate_mode(&template.mode, &path, problems);
        let is_pair = matches!(template.delimiters.len(), 0 | 2) && !template.delimiters.iter().any(String::is_empty);
        problems.require(is_pair, format_args!("{path}.delimiters"), "must be two strings");
        let (OnChange { signal, command, at_once, .. }, action) = (&template.on_change, template.on_change.action());
        let is_paced = !at_once || action != ChangeAction::Restart;
        problems.require(is_paced, format_args!("{path}.onChange.atOnce"), "has no meaning with the action restart");
        for (name, owner, is_given) in [
            ("signal", ChangeAction::Signal, signal.is_some()),
            ("command", ChangeAction::Command, !command.is_empty()),
        ] {
            let rule = format_args!("is required with the action {name}, and has no meaning with another");
            problems.require(is_given == (action == owner), format_args!("{path}.onChange.{name}"), rule);
        }
    }
}

/// The permission bits of a `mode` field; None if it is malformed.
pub fn file_mode(mode: &str) -> Option<u32> {
    let digits = if mode.is_empty() { "644" } else { mode.trim_start_matches("0o") };
    u32::from_str_radix(digits, 8).ok().filter(|bits| *bits <= 0o777)
}

fn validate_mode(mode: &str, path: &str, problems: &mut Problems) {
    problems.require(file_mode(mode).is_some(), format_args!("{path}.mode"), "must be octal, such as \"0600\"");
}
