//! Encryption at rest: Secrets are sealed on their way into the store, and opened on their way into the state.
//!
//! A stored Secret is the byte [`FORMAT`], the id of its data key as a big-endian 32-bit number, and its sealed JSON.

mod cipher;
mod rotation;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use orch_api::{Keyring, Kind, ObjectKey, Reason, ResourceVersion, Status, Time};

pub use self::cipher::{Key, Random};
use crate::state::kind_of;
use crate::{Admitted, State, StoredChange, UnreadableRecord, gate};

const FORMAT: u8 = 1;
/// A fence that changes with the active key, so that nothing is sealed with a key that is on its way out.
const ACTIVE_KEY: &str = "_active-key";

/// What one server holds that the store does not.
#[derive(Clone)]
pub struct Vault {
    /// From the root key file, newest first.
    pub wrapping_keys: Vec<Key>,
    pub random: Random,
}

/// The keys of a Keyring, unwrapped. The last is the active one.
#[derive(Clone, Default)]
pub(crate) struct DataKeys(Arc<BTreeMap<u32, Key>>);

/// The part of the state that only the vault uses.
#[derive(Clone, Default)]
pub(crate) struct Seals {
    keys: DataKeys,
    key_of_secret: BTreeMap<ObjectKey, u32>,
}

/// What reading a record revealed besides its object.
#[derive(Clone)]
pub(crate) enum Seal {
    Keys(DataKeys),
    SealedWith(u32),
}

impl Seals {
    pub(crate) fn note(&mut self, kind: Kind, key: &ObjectKey, seal: Option<Seal>) {
        match seal {
            Some(Seal::Keys(keys)) => self.keys = keys,
            Some(Seal::SealedWith(id)) => drop(self.key_of_secret.insert(key.clone(), id)),
            None if kind == Kind::Secret => drop(self.key_of_secret.remove(key)),
            None if kind == Kind::Keyring => self.keys = DataKeys::default(),
            None => {}
        }
    }
}

impl Vault {
    /// Encrypts what an admitted transaction would store. Every transaction must pass through here.
    pub fn seal(&self, state: &State, admitted: &mut Admitted, now: Time) -> Result<(), Status> {
        for index in 0..admitted.operations.len() {
            let (name, Some(plain)) = &admitted.operations[index] else { continue };
            let sealed = match kind_of(name) {
                Some(Kind::Secret) => {
                    let sealed = self.seal_secret(&state.seals.keys, name, plain).ok_or_else(|| gate::no_key(state))?;
                    admitted.depend_on_fence(state, ACTIVE_KEY);
                    sealed
                }
                Some(Kind::Keyring) => rotation::complete(self, state, &plain.clone(), admitted, now)?,
                _ => continue,
            };
            admitted.operations[index].1 = Some(sealed);
        }
        Ok(())
    }

    fn seal_secret(&self, keys: &DataKeys, name: &str, plain: &[u8]) -> Option<Bytes> {
        let (id, key) = keys.0.last_key_value()?;
        Some([&[FORMAT][..], &id.to_be_bytes(), &key.seal(name, plain, self.random)?].concat().into())
    }

    fn wrapping_key(&self, id: &str) -> Result<&Key, String> {
        let found = self.wrapping_keys.iter().find(|key| key.id() == id);
        found.ok_or_else(|| format!("the root key file lacks the wrapping key {id}; use the file that has it"))
    }

    fn unwrap(&self, keyring: &Keyring) -> Result<DataKeys, String> {
        let unwrap = |data_key: &orch_api::DataKey| {
            let wrapping_key = self.wrapping_key(&keyring.status.wrapping_key)?;
            let bytes = wrapping_key.open(&wrapped_name(data_key.id), &data_key.wrapped.0);
            let key = bytes.and_then(|bytes| Key::from_bytes(&bytes));
            Ok((data_key.id, key.ok_or_else(|| format!("the key {} is damaged", data_key.id))?))
        };
        keyring.status.keys.iter().map(unwrap).collect::<Result<_, String>>().map(|keys| DataKeys(Arc::new(keys)))
    }
}

fn wrapped_name(id: u32) -> String {
    format!("data key {id}")
}

fn failure(cause: impl Into<String>) -> Status {
    Status::new(Reason::InternalError, cause)
}

/// Decodes records in the order of the store's keys or of its history. In both, a Keyring precedes its Secrets.
#[derive(Clone, Default)]
pub struct RecordReader(DataKeys);

impl RecordReader {
    /// For the changes that follow `state`.
    pub fn after(state: &State) -> Self {
        Self(state.seals.keys.clone())
    }

    /// `value` is None for a deletion.
    pub fn decode(
        &mut self,
        vault: &Vault,
        name: &str,
        value: Option<&[u8]>,
        version: ResourceVersion,
    ) -> Result<StoredChange, UnreadableRecord> {
        let unreadable = |cause: String| UnreadableRecord::new(name, cause);
        match (kind_of(name), value) {
            (Some(Kind::Keyring), Some(json)) => {
                let keyring = serde_json::from_slice(json).map_err(|error| unreadable(error.to_string()))?;
                self.0 = vault.unwrap(&keyring).map_err(unreadable)?;
                Ok(StoredChange::decode(name, value, version)?.with(Seal::Keys(self.0.clone())))
            }
            (Some(Kind::Secret), Some(stored)) => {
                let parts = stored.strip_prefix(&[FORMAT]).and_then(<[u8]>::split_first_chunk);
                let (id, sealed) = parts.ok_or_else(|| unreadable("its format is unknown".into()))?;
                let id = u32::from_be_bytes(*id);
                let key = self.0.0.get(&id).ok_or_else(|| unreadable(format!("the keyring has no key {id}")))?;
                let plain = key.open(name, sealed).ok_or_else(|| unreadable("it was altered or moved".into()))?;
                Ok(StoredChange::decode(name, Some(&plain), version)?.with(Seal::SealedWith(id)))
            }
            _ => StoredChange::decode(name, value, version),
        }
    }
}
