//! How the holder of a token gets a link that signs a browser in to the console.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

/// POST here for a [`SignInLink`].
pub const LINKS_PATH: &str = "/apis/orch.dev/v1/sign-in-links";

/// It works once, on any server of the cluster, and gives the rights of whoever asked for it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignInLink {
    /// With its query.
    pub path: String,
    pub expires_at: Time,
    /// Whether this server also has the console without TLS for the caller's machine, as `orch dev` does.
    #[serde(default)]
    pub plain_http: bool,
}

impl SignInLink {
    /// `server` is the URL of the server that was asked.
    pub fn url(&self, server: &str) -> String {
        let origin = if self.plain_http {
            server.replacen("https:", "http:", 1)
        } else {
            server.into()
        };
        origin + &self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<SignInLink>("link")
            .assert_compatible("sign-in-link");
    }
}
