//! The keys that Secrets are encrypted with, and which Secret has which.

use std::collections::BTreeMap;
use std::sync::Arc;

use orch_api::{Kind, ObjectKey};
use zeroize::Zeroizing;

/// 256 bits, wiped when dropped.
pub type KeyBytes = Zeroizing<[u8; 32]>;

/// The keys of a Keyring by their ids, unwrapped. The last is the active one.
#[derive(Clone, Default)]
pub struct DataKeys(pub Arc<BTreeMap<u32, KeyBytes>>);

/// The part of the state that only encryption at rest uses.
#[derive(Clone, Default)]
pub struct KeyIndex {
    pub keys: DataKeys,
    pub key_of_secret: BTreeMap<ObjectKey, u32>,
}

/// What reading a record revealed besides its object.
#[derive(Clone)]
pub enum Decrypted {
    Keys(DataKeys),
    SealedWith(u32),
}

impl KeyIndex {
    pub(crate) fn note(&mut self, kind: Kind, key: &ObjectKey, decrypted: Option<Decrypted>) {
        match decrypted {
            Some(Decrypted::Keys(keys)) => self.keys = keys,
            Some(Decrypted::SealedWith(id)) => drop(self.key_of_secret.insert(key.clone(), id)),
            None if kind == Kind::Secret => drop(self.key_of_secret.remove(key)),
            None if kind == Kind::Keyring => self.keys = DataKeys::default(),
            None => {}
        }
    }
}
