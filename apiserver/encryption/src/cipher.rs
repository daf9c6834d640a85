//! AES-256-GCM with a random nonce, which stands in front of the ciphertext.

use orch_state::KeyBytes;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use zeroize::Zeroizing;

/// Fills the buffer with bytes that nobody can guess, and returns whether it could.
pub type Random = fn(&mut [u8]) -> bool;

/// 256 bits, wiped when dropped.
#[derive(Clone)]
pub struct Key(pub(crate) KeyBytes);

impl Key {
    pub fn generate(random: Random) -> Option<Self> {
        let mut bytes = Zeroizing::new([0; 32]);
        random(&mut *bytes).then_some(Self(bytes))
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self(Zeroizing::new(bytes.try_into().ok()?)))
    }

    pub fn expose(&self) -> &[u8] {
        &*self.0
    }

    /// Names the key without giving it away.
    pub fn id(&self) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, self.expose());
        hex::encode(&digest.as_ref()[..6])
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&AES_256_GCM, self.expose()).ok().map(LessSafeKey::new)
    }

    /// The result opens only under the same `name`.
    pub(crate) fn seal(&self, name: &str, plain: &[u8], random: Random) -> Option<Vec<u8>> {
        let mut nonce = [0; NONCE_LEN];
        if !random(&mut nonce) {
            return None;
        }
        let mut sealed = [&nonce, plain].concat();
        let unique = Nonce::assume_unique_for_key(nonce);
        let text = &mut sealed[NONCE_LEN..];
        let tag = self
            .cipher()?
            .seal_in_place_separate_tag(unique, Aad::from(name), text)
            .ok()?;
        sealed.extend(tag.as_ref());
        Some(sealed)
    }

    pub(crate) fn open(&self, name: &str, sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (nonce, text) = sealed.split_first_chunk()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let mut plain = Zeroizing::new(text.to_vec());
        let length = self
            .cipher()?
            .open_in_place(nonce, Aad::from(name), &mut plain)
            .ok()?
            .len();
        plain.truncate(length);
        Some(plain)
    }
}
