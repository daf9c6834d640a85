//! What is particular to a task with an image.

use std::collections::BTreeMap;

use crate::kinds::prelude::*;
use crate::{Bytes, Scalar};

fields! {
    /// Settings for a task with an image.
    pub struct DockerOptions {
        /// When to pull the image: `ifMissing` (default), `always` or `never`.
        pub pull: PullPolicy,
        /// A Secret with `username` and `password`, or with `.dockerconfigjson`.
        pub pull_secret: String,
        /// Runs a privileged container. It takes a right, and the agent's `--allow-privileged`. Default false.
        pub privileged: bool,
        /// Linux capabilities, such as `NET_ADMIN`. They take the same as `privileged`.
        pub cap_add: Vec<String>,
        /// Devices of the node, each as `HOST_PATH[:CONTAINER_PATH[:PERMISSIONS]]`. They take the same as `privileged`.
        pub devices: Vec<String>,
        /// A runtime that the Docker engine knows. Default: Docker's.
        pub runtime: String,
        /// The size of `/dev/shm`. Default: Docker's.
        pub shm_size: Option<Bytes>,
        /// The container's labels. The prefix `orch.dev/` is the agent's.
        pub labels: BTreeMap<String, Scalar>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PullPolicy {
    /// Makes do with the node's copy if the registry does not say within 5s what the tag stands for.
    #[default]
    IfMissing,
    /// Fails where `ifMissing` would make do with the node's copy.
    Always,
    /// Uses only the node's copy.
    Never,
}

impl DockerOptions {
    pub(super) fn validate(&self, path: &str, problems: &mut Problems) {
        if !self.pull_secret.is_empty() {
            problems.name(format_args!("{path}.pullSecret"), &self.pull_secret, 253, "-.");
        }
        for device in self.devices.iter().filter(|device| !device.starts_with('/')) {
            problems.add(
                format_args!("{path}.devices"),
                format_args!("{device:?} must start with /"),
            );
        }
        for label in self.labels.keys().filter(|label| label.starts_with("orch.dev/")) {
            problems.add(
                format_args!("{path}.labels"),
                format_args!("{label:?} has a prefix that the agent uses"),
            );
        }
    }

    /// Whether a container could take over its node.
    pub fn is_privileged(&self) -> bool {
        // No `..`: a new field must be judged here.
        let Self {
            privileged,
            cap_add,
            devices,
            pull: _,
            pull_secret: _,
            runtime: _,
            shm_size: _,
            labels: _,
        } = self;
        *privileged || !cap_add.is_empty() || !devices.is_empty()
    }
}
