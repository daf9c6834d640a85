use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::key::{Algorithm, Jwk};

/// Enough for some hundreds of groups.
const LONGEST: usize = 32 << 10;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum JwtError {
    #[error("the token is not a JWT")]
    Malformed,
    #[error("the token is longer than {LONGEST} bytes")]
    TooLong,
    #[error("the token's algorithm {0:?} is not accepted")]
    Algorithm(String),
    #[error("the token needs an extension that is not supported")]
    Extension,
    #[error("the token is signed with a key that its issuer does not publish")]
    UnknownKey,
    #[error("the token's signature is wrong")]
    Signature,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub alg: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kid: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub typ: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub crit: Vec<String>,
}

/// Nothing in it may be believed before [`Jwt::verify`] has passed.
pub struct Jwt<'a> {
    pub header: Header,
    pub claims: Map<String, Value>,
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Result<Self, JwtError> {
        if token.len() > LONGEST {
            return Err(JwtError::TooLong);
        }
        let parts = || {
            let (signed, signature) = token.rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            Some(Self {
                header: decode(header)?,
                claims: decode(claims)?,
                signed,
                signature: URL_SAFE_NO_PAD.decode(signature).ok()?,
            })
        };
        parts().ok_or(JwtError::Malformed)
    }

    /// Checks the signature, and no claim.
    pub fn verify(&self, keys: &[Jwk]) -> Result<(), JwtError> {
        let Header { alg, kid, crit, .. } = &self.header;
        let algorithm = Algorithm::named(alg).ok_or_else(|| JwtError::Algorithm(format!("{alg:.20}")))?;
        if !crit.is_empty() {
            return Err(JwtError::Extension);
        }
        let is_named = |key: &&Jwk| (kid.is_empty() || key.kid == *kid) && matches!(key.r#use.as_str(), "" | "sig");
        let mut named = keys.iter().filter(is_named).peekable();
        named.peek().ok_or(JwtError::UnknownKey)?;
        let is_signed = named
            .filter(|key| key.alg.is_empty() || key.alg == *alg)
            .any(|key| key.has_signed(algorithm, self.signed.as_bytes(), &self.signature));
        is_signed.then_some(()).ok_or(JwtError::Signature)
    }

    pub fn text(&self, claim: &str) -> Option<&str> {
        self.claims.get(claim)?.as_str()
    }

    /// A claim such as `aud`, which may be one string or a list of them.
    pub fn texts(&self, claim: &str) -> Vec<&str> {
        match self.claims.get(claim) {
            Some(Value::Array(list)) => list.iter().filter_map(Value::as_str).collect(),
            other => other.and_then(Value::as_str).into_iter().collect(),
        }
    }

    /// A claim such as `exp`, in whole seconds since 1970.
    pub fn seconds(&self, claim: &str) -> Option<u64> {
        self.claims.get(claim)?.as_f64().map(|seconds| seconds as u64)
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}

/// `sign` gives the signature of a message, by the header's algorithm.
pub fn encode<E>(
    header: &Header,
    claims: &impl Serialize,
    sign: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
) -> Result<String, E> {
    let signed = [json!(header), json!(claims)]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let signature = URL_SAFE_NO_PAD.encode(sign(signed.as_bytes())?);
    Ok(format!("{signed}.{signature}"))
}

#[cfg(test)]
mod tests {
    use ring::signature::{Ed25519KeyPair, KeyPair};

    use super::*;

    #[test]
    fn only_the_named_key_and_its_own_algorithm_verify_a_token() {
        let pair = |seed| Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap();
        let keys = [Jwk {
            kty: "OKP".into(),
            crv: "Ed25519".into(),
            kid: "one".into(),
            x: URL_SAFE_NO_PAD.encode(pair(1).public_key()),
            ..Jwk::default()
        }];
        for (alg, kid, seed, expected) in [
            ("EdDSA", "one", 1, Ok(())),
            ("EdDSA", "", 1, Ok(())),
            ("EdDSA", "one", 2, Err(JwtError::Signature)),
            ("EdDSA", "two", 1, Err(JwtError::UnknownKey)),
            ("RS256", "one", 1, Err(JwtError::Signature)),
            ("HS256", "one", 1, Err(JwtError::Algorithm("HS256".into()))),
            ("none", "one", 1, Err(JwtError::Algorithm("none".into()))),
        ] {
            let header = Header {
                alg: alg.into(),
                kid: kid.into(),
                ..Header::default()
            };
            let sign = |message: &[u8]| Ok::<_, ()>(pair(seed).sign(message).as_ref().into());
            let token = encode(&header, &json!({"aud": "orch"}), sign).unwrap();
            let jwt = Jwt::parse(&token).unwrap();
            assert_eq!(
                (jwt.verify(&keys), jwt.texts("aud")),
                (expected, vec!["orch"]),
                "{alg} {kid}"
            );
        }
    }
}
