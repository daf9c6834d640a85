//! What verifiers fetch.

use orch_api::wire::JWKS_PATH;
use orch_api::{SigningKey, SigningKeys, Time};
use orch_jwt::{Jwk, KeySet};
use serde_json::{Value, json};

/// OpenID Connect Discovery, as far as it is about checking tokens. Nobody signs in here.
pub fn openid_configuration(issuer: &str) -> Value {
    json!({
        "issuer": issuer,
        "jwks_uri": format!("{issuer}{JWKS_PATH}"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "claims_supported": ["aud", "exp", "iat", "iss", "jti", "nbf", "sub"],
    })
}

pub fn key_set(keys: &SigningKeys, now: Time) -> KeySet {
    KeySet {
        keys: keys.published(now).map(|(key, _)| public_key(key)).collect(),
    }
}

pub(crate) fn public_key(key: &SigningKey) -> Jwk {
    Jwk::rs256(&key.id, &key.modulus.0, &[1, 0, 1])
}
