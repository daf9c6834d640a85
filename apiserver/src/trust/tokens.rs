//! Bearer tokens, signed with the root key: any server of the cluster can check one without the store.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use orch_api::{Identity, Reason, Status, Time};
pub(super) use orch_credentials::hash_of as digest;
use ring::hmac;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const PREFIX: &str = "orch1.";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Claims {
    pub(crate) identity: Identity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expires_at: Option<Time>,
    /// The date of a join token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dated: Option<Time>,
}

/// What else the key signs. No message for one purpose can pass for another's, or for a token.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Snapshot,
    Receipt,
    SignInLink,
    Session,
    Form,
    SignOnAttempt,
}

impl Purpose {
    fn message(self, content: &[u8]) -> Vec<u8> {
        let label: &[u8] = match self {
            Self::Snapshot => b"snapshot\0",
            Self::Receipt => b"receipt\0",
            Self::SignInLink => b"sign-in link\0",
            Self::Session => b"session\0",
            Self::Form => b"form\0",
            Self::SignOnAttempt => b"sign-on attempt\0",
        };
        [label, content].concat()
    }
}

#[derive(Clone)]
pub(crate) struct Tokens(hmac::Key);

impl Tokens {
    pub(super) fn new(key: &[u8; 32]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key))
    }

    pub(crate) fn issue(&self, identity: Identity, expires_at: Option<Time>) -> String {
        self.token(&Claims {
            identity,
            expires_at,
            dated: None,
        })
    }

    pub(super) fn token(&self, claims: &Claims) -> String {
        let claims = serde_json::json!(claims).to_string();
        let signed = format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(claims));
        format!(
            "{signed}.{}",
            URL_SAFE_NO_PAD.encode(hmac::sign(&self.0, signed.as_bytes()))
        )
    }

    pub(crate) fn verify(&self, token: &str, now: Time) -> Result<Claims, Status> {
        match self.claims(token) {
            None => Err(Status::new(
                Reason::Unauthorized,
                "the token was not issued by this cluster",
            )),
            Some(Claims {
                expires_at: Some(expiry),
                ..
            }) if expiry <= now => Err(Status::new(
                Reason::Unauthorized,
                format!("the token expired at {expiry}"),
            )),
            Some(claims) => Ok(claims),
        }
    }

    fn claims(&self, token: &str) -> Option<Claims> {
        let (signed, signature) = token.rsplit_once('.')?;
        hmac::verify(&self.0, signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.strip_prefix(PREFIX)?).ok()?).ok()
    }

    pub(crate) fn sign(&self, purpose: Purpose, content: &[u8]) -> Vec<u8> {
        hmac::sign(&self.0, &purpose.message(content)).as_ref().into()
    }

    pub(crate) fn has_signed(&self, purpose: Purpose, content: &[u8], signature: &[u8]) -> bool {
        hmac::verify(&self.0, &purpose.message(content), signature).is_ok()
    }

    /// What is stored in place of a secret.
    pub(crate) fn hash_of(secret: &str) -> String {
        digest(secret.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_an_unaltered_unexpired_token_of_this_cluster_is_accepted() {
        let tokens = Tokens::new(&[1; 32]);
        let now = Time::default();
        let expiry = now + Duration::from_secs(1);
        let token = tokens.issue(Identity::Joiner, Some(expiry));
        assert_eq!(tokens.verify(&token, now).unwrap().identity, Identity::Joiner);
        assert!(tokens.verify(&token, expiry).is_err());

        let foreign = Tokens::new(&[2; 32]).issue(Identity::Admin, None);
        let spliced = format!(
            "{}.{}",
            foreign.rsplit_once('.').unwrap().0,
            token.rsplit_once('.').unwrap().1
        );
        for bad in [&foreign, &spliced, "", "orch1.."] {
            assert!(tokens.verify(bad, now).is_err(), "{bad}");
        }
    }

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Claims>("claims")
            .assert_compatible("token");
    }
}
