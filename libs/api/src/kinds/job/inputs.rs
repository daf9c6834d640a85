//! What the agent fetches or renders for a task before it starts.

use crate::kinds::prelude::*;
use crate::{Scalar, Signal};

fields! {
    /// Each key of a Secret or a ConfigMap becomes a variable. It has one of the two.
    pub struct EnvSource {
        /// The name of a Secret in the job's namespace.
        pub secret: String,
        /// The name of a ConfigMap in the job's namespace.
        pub config_map: String,
    }

    /// A file to download.
    pub struct Artifact {
        /// Required. It starts with `http://` or `https://`, and is fetched once for each allocation.
        pub url: String,
        /// What the download must match: `sha256:HEX` or `sha512:HEX`. Default: it is not checked.
        pub checksum: String,
        /// In the task's folder: the file, or the folder to unpack into. Default: in `local/`.
        pub destination: String,
        /// Unpacks a tar, tar.gz or zip archive. Default false.
        pub unpack: bool,
        /// The permissions of a file that is not unpacked, in octal. Default "0644".
        pub mode: Scalar,
    }

    /// A file in Go template syntax. It is rendered again when something that it reads changes.
    pub struct Template {
        /// Required. A path in the task's folder, such as `local/app.conf` or `secrets/db.env`.
        pub destination: String,
        /// The text, in Go template syntax.
        pub data: String,
        /// Reads the result's `NAME=value` lines into the task's environment. Default false.
        pub env: bool,
        /// Permissions, in octal. Default "0644".
        pub mode: Scalar,
        /// The two strings around an action. Default `["{{", "}}"]`.
        pub delimiters: Vec<String>,
        pub on_change: OnChange,
    }

    /// What happens to a running task when a template's result changes.
    pub struct OnChange {
        /// `restart`, `signal`, `command` or `none`. Without it a service restarts, and a batch task keeps what it has.
        #[schemars(with = "ChangeAction")]
        pub action: Option<ChangeAction>,
        /// What the task is sent. Required with the action `signal`.
        pub signal: Option<Signal>,
        /// Runs in the task, for at most 60s. Required with the action `command`.
        pub command: Vec<String>,
        /// The longest random wait before the action. Default 0s.
        pub splay: Span,
        /// Takes a changed secret or config map without waiting for the instance's turn. Not with `restart`. Default
        /// false.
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
    /// Restarts the task.
    #[default]
    Restart,
    /// Sends the task `signal`. Not with `env: true`.
    Signal,
    /// Runs `command` in the task. Not with `env: true`.
    Command,
    /// Only writes the file.
    None,
}

/// The permission bits of a `mode` field; None if it is malformed.
pub fn file_mode(mode: &str) -> Option<u32> {
    let digits = if mode.is_empty() {
        "644"
    } else {
        mode.trim_start_matches("0o")
    };
    u32::from_str_radix(digits, 8).ok().filter(|bits| *bits <= 0o777)
}
