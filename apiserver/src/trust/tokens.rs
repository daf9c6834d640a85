//! Bearer tokens, signed with the root key: any server of the cluster can check one without the store.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use orch_api::{CredentialsStatus, HeldKey, Identity, KeyNumbers, Reason, Status, Time, V0_2};
use parking_lot::RwLock;
use ring::hmac;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::held::{Held, Numbered};
use super::vintage::{Vintage, retired, revoked_at};

const PREFIX: &str = "orch1.";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Claims {
    pub(crate) identity: Identity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expires_at: Option<Time>,
    /// The date of a join token. For others, the last revocation before they were made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dated: Option<Time>,
    /// The key that signed it, and the CA that its holder was given with it. None unless the token key signed it.
    #[serde(default = "first_keys", skip_serializing_if = "are_first_keys")]
    #[schemars(extend("x-since" = V0_2))]
    pub(crate) keys: Option<KeyNumbers>,
}

fn first_keys() -> Option<KeyNumbers> {
    Some(KeyNumbers::default())
}

fn are_first_keys(keys: &Option<KeyNumbers>) -> bool {
    *keys == first_keys()
}

impl Claims {
    pub(crate) fn lasting(identity: Identity) -> Self {
        Self {
            identity,
            expires_at: None,
            dated: None,
            keys: None,
        }
    }

    pub(crate) fn vintage(&self) -> Vintage {
        Vintage {
            dated: self.dated,
            keys: self.keys,
        }
    }

    /// Nothing vouches for them yet.
    fn read(token: &str) -> Option<Self> {
        let (signed, _) = token.rsplit_once('.')?;
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.strip_prefix(PREFIX)?).ok()?).ok()
    }
}

pub(crate) fn token_of(key: &Numbered<hmac::Key>, mut claims: Claims) -> String {
    claims.keys.get_or_insert_default().token_key = key.number;
    let claims = serde_json::json!(claims).to_string();
    let signed = format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(claims));
    let signature = hmac::sign(&key.key, signed.as_bytes());
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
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

pub(crate) struct Tokens {
    held: RwLock<Held<hmac::Key>>,
    status: watch::Receiver<CredentialsStatus>,
}

impl Tokens {
    pub(super) fn of(held: Held<hmac::Key>, status: watch::Receiver<CredentialsStatus>) -> Self {
        Self {
            held: held.into(),
            status,
        }
    }

    #[cfg(test)]
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        Self::of(tests::held(&[key]), watch::Sender::default().subscribe())
    }

    pub(super) fn follow(&self, file: &Held<hmac::Key>, is_stale: bool) {
        let mut held = self.held.write();
        *held = held.following(file, is_stale, &self.status.borrow().token_key);
    }

    pub(super) fn ids(&self) -> Vec<HeldKey> {
        self.held.read().ids()
    }

    fn active(&self) -> Arc<Numbered<hmac::Key>> {
        self.held.read().active(&self.status.borrow().token_key).clone()
    }

    pub(super) fn number_in_use(&self) -> u32 {
        self.active().number
    }

    pub(crate) fn issue(&self, identity: Identity, expires_at: Option<Time>) -> String {
        let status = self.status.borrow().clone();
        self.issue_as_of(&status, identity, expires_at)
    }

    pub(crate) fn issue_as_of(
        &self,
        status: &CredentialsStatus,
        identity: Identity,
        expires_at: Option<Time>,
    ) -> String {
        self.token(Claims {
            dated: revoked_at(status, &identity),
            keys: Some(status.active()),
            expires_at,
            ..Claims::lasting(identity)
        })
    }

    pub(crate) fn token(&self, claims: Claims) -> String {
        token_of(&self.active(), claims)
    }

    pub(crate) fn verify(&self, token: &str, now: Time) -> Result<Claims, Status> {
        match self.claims(token) {
            None if self.names_retired_key(token) => Err(retired()),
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

    /// Anyone can make a token that does.
    pub(super) fn names_retired_key(&self, token: &str) -> bool {
        let oldest = self.held.read().oldest().number;
        let oldest = oldest.max(self.status.borrow().token_key.oldest);
        oldest > 0 && Claims::read(token).is_some_and(|claims| claims.keys.unwrap_or_default().token_key < oldest)
    }

    fn claims(&self, token: &str) -> Option<Claims> {
        let (signed, signature) = token.rsplit_once('.')?;
        let number = self.signer_of(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?)?;
        let mut claims = Claims::read(token)?;
        claims.keys.get_or_insert_default().token_key = number;
        self.is_accepted(number).then_some(claims)
    }

    fn signer_of(&self, message: &[u8], signature: &[u8]) -> Option<u32> {
        let held = self.held.read();
        let signer = held
            .iter()
            .rfind(|it| hmac::verify(&it.key, message, signature).is_ok());
        signer.map(|key| key.number)
    }

    fn is_accepted(&self, number: u32) -> bool {
        number >= self.status.borrow().token_key.oldest
    }

    pub(crate) fn sign(&self, purpose: Purpose, content: &[u8]) -> Vec<u8> {
        hmac::sign(&self.active().key, &purpose.message(content))
            .as_ref()
            .into()
    }

    /// A retired key that is put back into the file vouches for its snapshots, and for nothing else.
    pub(crate) fn has_signed(&self, purpose: Purpose, content: &[u8], signature: &[u8]) -> bool {
        self.signer_of(&purpose.message(content), signature)
            .is_some_and(|number| matches!(purpose, Purpose::Snapshot) || self.is_accepted(number))
    }

    /// What is stored in place of a secret.
    pub(crate) fn hash_of(secret: &str) -> String {
        orch_credentials::hash_of(secret.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    pub(super) fn held(keys: &[&[u8; 32]]) -> Held<hmac::Key> {
        let numbered = |(number, key): (u32, &&[u8; 32])| Numbered {
            number,
            id: String::new(),
            key: hmac::Key::new(hmac::HMAC_SHA256, *key),
        };
        Held::new((0..).zip(keys).map(numbered).map(Arc::new)).unwrap()
    }

    #[test]
    fn a_retired_key_vouches_only_for_snapshots() {
        let status = watch::Sender::<CredentialsStatus>::default();
        let tokens = Tokens::of(held(&[&[1; 32], &[2; 32]]), status.subscribe());
        let now = Time::default();
        let old = tokens.issue(Identity::Admin, None);
        assert_eq!(old, Tokens::new(&[1; 32]).issue(Identity::Admin, None));
        let signatures = [Purpose::Snapshot, Purpose::Session].map(|purpose| (purpose, tokens.sign(purpose, b"")));
        let vouches = || {
            signatures
                .each_ref()
                .map(|(purpose, it)| tokens.has_signed(*purpose, b"", it))
        };

        status.send_modify(|status| status.token_key.active = 1);
        let new = tokens.issue(Identity::Admin, None);
        assert!(tokens.verify(&old, now).is_ok() && new != old);
        assert_eq!(vouches(), [true, true]);

        status.send_modify(|status| status.token_key.oldest = 1);
        assert_eq!(tokens.verify(&old, now).err(), Some(retired()));
        assert!(tokens.verify(&new, now).is_ok());
        assert_eq!(vouches(), [true, false]);
    }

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
