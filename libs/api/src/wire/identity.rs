//! How a node gets the identities of its tasks, and how the keys that sign them are changed.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Span, Text, Uid};

/// GET the issuer's description here, with no credentials.
pub const OPENID_CONFIGURATION_PATH: &str = "/.well-known/openid-configuration";
/// GET the issuer's public keys here, with no credentials.
pub const JWKS_PATH: &str = "/.well-known/jwks.json";

/// POST to `allocations/NAME/identity` for an [`IdentityGrant`]. The stored job says what the token is good for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IdentityRequest {
    pub allocation: Uid,
    #[schemars(with = "String")]
    pub task: Text,
    pub purpose: IdentityPurpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum IdentityPurpose {
    /// What the task's `identity` asks for.
    Task,
    /// The login of a task that has `vault`.
    Vault,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IdentityGrant {
    /// A JWT.
    pub token: String,
    /// From when it was issued, so that the node needs no clock that agrees.
    pub lifetime: Span,
}

impl fmt::Debug for IdentityGrant {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "a token for {}", self.lifetime)
    }
}

/// POST to `keyrings/keyring/signing` for the changed Keyring. To repeat one changes nothing more.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum SigningChange {
    /// Publishes a new key, unless one waits already, or the newest is not the one that it `follows`.
    Rotate {
        /// Empty if there is none. The first key signs at once.
        follows: String,
        signs_after: Span,
    },
    /// Stops publishing and accepting a key at once. If it signs, another takes over.
    Withdraw { id: String },
}
