//! The node's credential, as it is stored.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orch_api::wire::NodeCredential;
use orch_api::{NodeName, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::state::{StateError, Stored};

pub(super) const CREDENTIAL_SETTING: &str = "credential";

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Credential {
    pub name: NodeName,
    /// The CA certificate, as DER in base64.
    pub authority: String,
    pub renew_at: Time,
    pub issued: NodeCredential,
}

impl Credential {
    /// Whether its CA has replaced this one, which is given as `authority` is.
    pub(super) fn succeeds(&self, authority: &str) -> bool {
        let hash = orch_credentials::hash_of(&STANDARD.decode(authority).unwrap_or_default());
        let succession = self.issued.succession.as_ref();
        succession.is_some_and(|succession| succession.earlier.contains(&hash))
    }
}

/// The name that this data folder last enrolled under.
pub(crate) fn enrolled_name(stored: &Stored) -> Result<Option<NodeName>, StateError> {
    Ok(stored
        .setting::<Credential>(CREDENTIAL_SETTING)?
        .map(|credential| credential.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Credential>("credential")
            .assert_compatible("agent-credential");
    }
}
