//! Revoking the cluster's own credentials, and following the rotation of its keys.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Binary, CredentialsStatus, KeyNumbers};

/// GET a [`Report`] here, or POST a [`Change`], which is answered with a [`Renewal`].
pub const CREDENTIALS_PATH: &str = "/apis/orch.dev/v1/clusters/cluster/credentials";
/// GET the caller's own [`Renewal`] here.
pub const RENEWAL_PATH: &str = "/apis/orch.dev/v1/renewal";

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    RevokeAdmin,
    RevokeControllers,
    /// Retires the keys before these, which must be in use.
    Retire {
        before: KeyNumbers,
        /// Even if running members or nodes still depend on them.
        #[serde(default)]
        force: bool,
    },
}

/// What a kubeconfig of the caller should hold now.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Renewal {
    /// The certificate of the CA in use, as DER.
    pub authority: Binary,
    /// Only for the administrator, and for whoever holds the root key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub credentials: CredentialsStatus,
    /// What keeps the cluster from keys that some server has.
    pub obstacles: Vec<String>,
    pub behind: Vec<Straggler>,
}

/// A member or a node that has not moved to the keys in use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Straggler {
    /// Such as `node/a`.
    pub name: String,
    pub keys: KeyNumbers,
    /// One that is live keeps the old keys from being retired.
    pub is_live: bool,
    pub advice: String,
}

/// The CA that an agent is to trust from now on.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Succession {
    /// As DER.
    pub authority: Binary,
    /// The hashes of the cluster's earlier CAs.
    pub earlier: Vec<String>,
}
