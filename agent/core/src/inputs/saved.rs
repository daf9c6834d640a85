//! What a task was last given. With it, a restarted agent tells real changes from none, and starts the task again
//! while the API is away.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Binary, V0_2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a template read, by `KIND/NAME/KEY`, with None for a key that was absent. An empty `KEY` says that it read all.
pub type Values = BTreeMap<String, Option<Binary>>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SavedInputs {
    pub format: u32,
    /// The variables from `envFrom`.
    pub inherited: BTreeMap<String, String>,
    /// One for each template.
    pub results: Vec<Binary>,
    /// By their place, for the templates that also read services or Vault. Until the task has a grant, those keep
    /// these values while they follow the services, and the credentials that run out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub values: BTreeMap<usize, Values>,
    /// The secrets and config maps that went into this, so that no default replaces one that vanishes.
    pub found: BTreeSet<String>,
    /// The `InputChange::what` of those whose action is still to come.
    pub pending: BTreeSet<String>,
    /// Those actions wait for neither a splay nor a grant, as what the task had is about to stop working.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("x-since" = V0_2))]
    pub is_urgent: bool,
    /// It then lies in `secrets/`, and so does not outlast a reboot where that is in memory.
    #[serde(rename = "holdsSecrets")]
    pub has_secrets: bool,
}

impl SavedInputs {
    pub(super) fn copy_result(&mut self, index: usize, from: &Self) {
        self.results[index].clone_from(&from.results[index]);
        self.values.remove(&index);
        self.values
            .extend(from.values.get(&index).map(|values| (index, values.clone())));
    }
}
