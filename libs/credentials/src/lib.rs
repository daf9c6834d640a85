//! Bearer tokens, and the cryptography of every TLS connection.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use orch_api::Token;
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

#[derive(Debug, thiserror::Error)]
#[error("the system gives no random numbers")]
pub struct NoRandomness;

/// A bearer token for the Token of this name, and the `hash` to store in that. The client makes it, so that a server
/// sees only the hash until the token is used.
pub fn new_bearer(name: &str) -> Result<(String, String), NoRandomness> {
    let mut secret = [0; 32];
    SystemRandom::new().fill(&mut secret).map_err(|_| NoRandomness)?;
    let bearer = Token::bearer(name, &URL_SAFE_NO_PAD.encode(secret));
    let hash = hash_of(bearer.as_bytes());
    Ok((bearer, hash))
}

/// What is stored in place of a secret.
pub fn hash_of(secret: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, secret)))
}

/// The ciphers that orch uses, at both ends of a connection.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but needs only a C compiler to build"
)]
pub fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
    // A client prepares a key for the first, which is the cheapest.
    let kx_groups = vec![X25519, SECP256R1, SECP384R1];
    Arc::new(rustls::crypto::CryptoProvider {
        kx_groups,
        ..rustls::crypto::ring::default_provider()
    })
}
