//! AES-256-GCM with a random nonce, which stands in front of the ciphertext.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use zeroize::Zeroizing;

/// Fills the buffer with bytes that nobody can guess, and returns whether it could.
pub type Random = fn(&mut [u8]) -> bool;

/// 256 bits, wiped when dropped.
#[derive(Clone)]
pub struct Key(Zeroizing<[u8; 32]>);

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
        digest.as_ref()[..6].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&AES_256_GCM, self.expose()).ok().map(LessSafeKey::new)
    }

    /// The result opens only under the same `name`.
    pub(super) fn seal(&self, name: &str, plain: &[u8], random: Random) -> Option<Vec<u8>> {
        let mut nonce = [0; NONCE_LEN];
        random(&mut nonce).then_some(())?;
        let mut sealed = [&nonce, plain].concat();
        let (unique, text) = (Nonce::assume_unique_for_key(nonce), &mut sealed[NONCE_LEN..]);
        let tag = self.cipher()?.seal_in_place_separate_tag(unique, Aad::from(name), text).ok()?;
        sealed.extend(tag.as_ref());
        Some(sealed)
    }

    pub(super) fn open(&self, name: &str, sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (nonce, text) = sealed.split_first_chunk()?;
        let (nonce, mut plain) = (Nonce::assume_unique_for_key(*nonce), Zeroizing::new(text.to_vec()));
        let length = self.cipher()?.open_in_place(nonce, Aad::from(name), &mut plain).ok()?.len();
        plain.truncate(length);
        Some(plain)
    }
}
