//! How `orchctl login` signs someone in. The server speaks to the provider, so only it needs the client's secret.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// GET the [`Offer`] here, and POST a [`Step`]. Neither needs credentials.
pub const SIGN_ON_PATH: &str = "/apis/orch.dev/v1/sign-on";
/// Where the provider sends the browser, on a port of 127.0.0.1.
pub const CALLBACK_PATH: &str = "/callback";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    /// Those that people can sign in through.
    pub providers: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Step {
    /// Answered with an [`Invitation`].
    Begin { provider: String, port: u16 },
    /// Answered with [`IssuedTokens`]. `answer` is the query that the browser came back with.
    Finish { attempt: Attempt, answer: String },
    /// Answered with [`IssuedTokens`].
    Refresh { provider: String, refresh_token: String },
    /// Asks the provider to forget a refresh token. Answered with whether it offers that.
    Revoke { provider: String, refresh_token: String },
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Invitation {
    /// The provider's page to open.
    pub url: String,
    pub attempt: Attempt,
}

/// What is kept from the beginning of a sign-in to its end, by whoever signs in. No server remembers it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub provider: String,
    pub redirect_uri: String,
    pub state: String,
    pub nonce: String,
    /// PKCE's secret.
    pub verifier: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IssuedTokens {
    pub id_token: String,
    /// For how long the cluster takes it. The two ends need not agree on the time of day.
    pub lifetime_seconds: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refresh_token: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with_since::<Offer>("offer", "0.2.0")
            .with_since::<Step>("step", "0.2.0")
            .with_since::<Invitation>("invitation", "0.2.0")
            .with_since::<IssuedTokens>("tokens", "0.2.0")
            .assert_compatible("sign-on");
    }
}
