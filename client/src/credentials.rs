//! Makes a user's credential. The secret is made here, so that a server sees only its hash until it is used.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use orch_api::Token;
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::json;

use crate::{ClientError, Config};

/// A bearer token for the Token of this name, and the `hash` to store in that.
pub fn new_bearer(name: &str) -> Result<(String, String), ClientError> {
    let mut secret = [0; 32];
    let filled = SystemRandom::new().fill(&mut secret);
    filled.map_err(|_| ClientError::Configuration("the system gives no random numbers".into()))?;
    let bearer = Token::bearer(name, &URL_SAFE_NO_PAD.encode(secret));
    let hash = hash_of(bearer.as_bytes());
    Ok((bearer, hash))
}

/// What is stored in place of a secret.
pub fn hash_of(secret: &[u8]) -> String {
    digest(&SHA256, secret).as_ref().iter().fold(String::from("sha256:"), |text, byte| text + &format!("{byte:02x}"))
}

impl Config {
    /// The text of a kubeconfig for one user of this cluster.
    pub fn kubeconfig(&self, user: &str, token: &str, namespace: &str) -> String {
        // 48 bytes make a line of 64 characters.
        let lines: Vec<_> = self.authority_der.chunks(48).map(|line| STANDARD.encode(line)).collect();
        let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"));
        let server = self.servers.first().map(ToString::to_string);
        // In JSON, which is YAML too, since kubectl would read a bare name such as `no` as a boolean.
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "orch", "cluster": {"server": server, "certificate-authority-data": STANDARD.encode(pem)}}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": user, "context": {"cluster": "orch", "user": user, "namespace": namespace}}],
            "current-context": user,
        });
        format!("{document:#}\n")
    }
}
