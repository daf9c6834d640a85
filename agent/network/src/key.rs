//! WireGuard's keys.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use boringtun::x25519::{PublicKey, StaticSecret};
use ring::rand::SystemRandom;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PrivateKey(pub(crate) [u8; 32]);

impl PrivateKey {
    pub fn random() -> io::Result<Self> {
        let bytes =
            ring::rand::generate(&SystemRandom::new()).map_err(|_| io::Error::other("there is no randomness"))?;
        Ok(Self(bytes.expose()))
    }

    /// In Base64.
    pub fn public(self) -> String {
        BASE64_STANDARD.encode(PublicKey::from(&StaticSecret::from(self.0)))
    }
}

pub(crate) fn decode_public(text: &str) -> Option<[u8; 32]> {
    BASE64_STANDARD.decode(text).ok()?.try_into().ok()
}
