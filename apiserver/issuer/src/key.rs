//! RSA keys. ring signs with them, but cannot make one.

use orch_api::{Binary, Reason, SigningKey, Span, Status, Time};
use orch_encryption::{Encryptor, Random};
use orch_jwt::Header;
use ring::rand::SystemRandom;
use ring::rsa::{KeyPair, PublicKeyComponents};
use ring::signature::RSA_PKCS1_SHA256;
use rsa::pkcs1::EncodeRsaPrivateKey;
use rsa::rand_core::{TryCryptoRng, TryRng, utils};
use zeroize::Zeroizing;

use crate::claims::Claims;

/// The size that every verifier takes.
const BITS: usize = 2048;

/// A key that is not stored yet.
pub struct NewKey {
    /// PKCS #1.
    private: Zeroizing<Vec<u8>>,
    modulus: Vec<u8>,
}

impl NewKey {
    /// Keeps a core busy for up to a second or so.
    pub fn generate(random: Random) -> Result<Self, Status> {
        let key = rsa::PrivateKey::new(&mut Source(random), BITS).map_err(cannot("make a signing key"))?;
        let private = key.to_pkcs1_der().map_err(cannot("encode a signing key"))?.to_bytes();
        let pair = KeyPair::from_der(&private).map_err(cannot("use a new signing key"))?;
        let modulus = PublicKeyComponents::<Vec<u8>>::from(pair.public()).n;
        Ok(Self { private, modulus })
    }

    pub fn id(&self) -> String {
        hex::encode(&ring::digest::digest(&ring::digest::SHA256, &self.modulus).as_ref()[..8])
    }

    /// As it is stored. It signs from `now`.
    pub fn wrapped(&self, encryptor: &Encryptor, wrapping_key: &str, now: Time) -> Result<SigningKey, Status> {
        let mut key = SigningKey {
            id: self.id(),
            created_at: now,
            signs_from: now,
            longest_lifetime: Span::default(),
            modulus: Binary(self.modulus.clone()),
            ..SigningKey::default()
        };
        encryptor.wrap_signing_key(&mut key, &self.private, wrapping_key)?;
        Ok(key)
    }
}

/// A stored key, ready to sign.
pub struct Signer {
    id: String,
    pair: KeyPair,
}

impl Signer {
    pub fn open(key: &SigningKey, encryptor: &Encryptor) -> Result<Self, Status> {
        let private = encryptor.unwrap_signing_key(key)?;
        Ok(Self {
            id: key.id.clone(),
            pair: KeyPair::from_der(&private).map_err(cannot("use the signing key"))?,
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn sign(&self, claims: &Claims) -> Result<String, Status> {
        let header = Header {
            alg: "RS256".into(),
            kid: self.id.clone(),
            typ: "JWT".into(),
            ..Header::default()
        };
        orch_jwt::encode(&header, claims, |message| {
            let mut signature = vec![0; self.pair.public().modulus_len()];
            let signed = self
                .pair
                .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature);
            signed.map(|()| signature).map_err(cannot("sign a token"))
        })
    }
}

fn cannot<E: std::fmt::Display>(what: &'static str) -> impl Fn(E) -> Status {
    move |error| Status::new(Reason::InternalError, format!("cannot {what}: {error}"))
}

struct Source(Random);

impl TryRng for Source {
    type Error = std::io::Error;

    fn try_next_u32(&mut self) -> Result<u32, Self::Error> {
        utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Self::Error> {
        utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Self::Error> {
        self.0(bytes)
            .then_some(())
            .ok_or_else(|| std::io::Error::other("the system has no random numbers"))
    }
}

impl TryCryptoRng for Source {}
