//! What is particular to a task with an image.

use std::collections::BTreeMap;

use crate::kinds::prelude::*;
use crate::{Bytes, Scalar};

fields! {
    pub struct DockerOptions {
        /// `ifMissing` (default), `always` or `never`.
        pub pull: PullPolicy,
        /// A Secret with `username` and `password`, or with `.dockerconfigjson`.
        pub pull_secret: String,
        pub privileged: bool,
        /// Linux capabilities, such as `NET_ADMIN`.
        pub cap_add: Vec<String>,
        /// Each is `HOST_PATH[:CONTAINER_PATH[:PERMISSIONS]]`.
        pub devices: Vec<String>,
        /// A runtime that the Docker engine knows.
        pub runtime: String,
        /// The size of `/dev/shm`.
        pub shm_size: Option<Bytes>,
        pub labels: BTreeMap<String, Scalar>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PullPolicy {
    #[default]
    IfMissing,
    Always,
    Never,
}

impl DockerOptions {
    pub(super) fn validate(&self, path: &str, problems: &mut Problems) {
        if !self.pull_secret.is_empty() {
            problems.name(format_args!("{path}.pullSecret"), &self.pull_secret, 253, "-.");
        }
        for device in self.devices.iter().filter(|device| !device.starts_with('/')) {
            problems.add(format_args!("{path}.devices"), format_args!("{device:?} must start with /"));
        }
        for label in self.labels.keys().filter(|label| label.starts_with("orch.dev/")) {
            problems.add(format_args!("{path}.labels"), format_args!("{label:?} has a prefix that the agent uses"));
        }
    }
}
