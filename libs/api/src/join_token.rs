//! The token with which an agent joins a cluster.

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What an agent needs to join: the authority to trust, and a credential that can only enrol.
#[derive(Clone)]
pub struct JoinToken {
    pub authority_der: Vec<u8>,
    pub bearer: String,
}

/// The answer to a GET of `clusters/cluster/join-token`, and to a POST there, which rotates it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct JoinTokenReply {
    pub token: String,
}

#[derive(Debug, thiserror::Error)]
#[error("this is not a join token; copy the whole of the file join-token from a server's data folder")]
pub struct MalformedJoinToken;

impl JoinToken {
    const PREFIX: &str = "orch-join-1:";

    pub fn encode(&self) -> String {
        format!(
            "{}{}:{}",
            Self::PREFIX,
            URL_SAFE_NO_PAD.encode(&self.authority_der),
            self.bearer
        )
    }
}

impl FromStr for JoinToken {
    type Err = MalformedJoinToken;

    fn from_str(text: &str) -> Result<Self, MalformedJoinToken> {
        // Editors and terminals add byte-order marks and line breaks to a long token.
        let text: String = text.split_whitespace().collect();
        let text = orch_text::decode(text.as_bytes()).map_err(|_| MalformedJoinToken)?;
        let parts = text.strip_prefix(Self::PREFIX).and_then(|rest| rest.split_once(':'));
        let (authority, bearer) = parts.ok_or(MalformedJoinToken)?;
        let authority_der = URL_SAFE_NO_PAD.decode(authority).map_err(|_| MalformedJoinToken)?;
        Ok(Self {
            authority_der,
            bearer: bearer.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_outlasts_an_editor() {
        let text = JoinToken {
            authority_der: vec![7; 90],
            bearer: "secret".into(),
        }
        .encode();
        let (head, tail) = text.split_at(80);
        let token: JoinToken = format!("\u{feff}{head}\r\n{tail}\r\n").parse().unwrap();
        assert_eq!(token.encode(), text);
    }
}
