//! What is stored about the secrets and config maps that a task reads.

use orch_api::Input;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InputsRecord {
    #[serde(rename = "standing")]
    pub status: InputStatus,
    /// The cluster has granted the update, and the task has yet to be given the inputs or told of them.
    #[serde(rename = "isTaking")]
    pub is_updating: bool,
    /// Why telling it failed, in its last update.
    pub reload_failure: String,
}

/// How what a task has compares with what it would be given now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InputStatus {
    /// The secrets and config maps that this goes by.
    pub seen: Vec<Input>,
    /// They differ, so it needs a grant.
    pub is_outdated: bool,
    /// Why some of it cannot be made from them.
    pub failure: String,
    /// Why what it has from Vault is not being renewed or brought up to date.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub vault_trouble: String,
}
