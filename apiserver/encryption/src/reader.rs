//! Decrypts records on their way from the store into the state.

use std::sync::Arc;

use orch_api::{DataKey, Keyring, Kind, ResourceVersion};
use orch_state::{DataKeys, Decrypted, State, StoredChange, UnreadableRecord, kind_of};

use crate::cipher::Key;
use crate::encryptor::Encryptor;
use crate::format::{FORMAT, wrapped_name, wrapping_key};

/// Decodes records in the order of the store's keys or of its history. In both, a Keyring precedes its Secrets.
#[derive(Clone, Default)]
pub struct RecordReader(DataKeys);

impl RecordReader {
    /// For the changes that follow `state`.
    pub fn after(state: &State) -> Self {
        Self(state.encryption.keys.clone())
    }

    /// `value` is None for a deletion.
    pub fn decode(
        &mut self,
        encryptor: &Encryptor,
        name: &str,
        value: Option<&[u8]>,
        version: ResourceVersion,
    ) -> Result<StoredChange, UnreadableRecord> {
        let unreadable = |cause: String| UnreadableRecord::new(name, cause);
        match (kind_of(name), value) {
            (Some(Kind::Keyring), Some(json)) => {
                let keyring = serde_json::from_slice(json).map_err(|error| unreadable(error.to_string()))?;
                self.0 = unwrap_keys(encryptor, &keyring).map_err(unreadable)?;
                Ok(StoredChange::decode(name, value, version)?.with(Decrypted::Keys(self.0.clone())))
            }
            (Some(Kind::Secret), Some(stored)) => {
                let parts = stored.strip_prefix(&[FORMAT]).and_then(<[u8]>::split_first_chunk);
                let (id, sealed) = parts.ok_or_else(|| unreadable("its format is unknown".into()))?;
                let id = u32::from_be_bytes(*id);
                let key = self
                    .0
                    .0
                    .get(&id)
                    .ok_or_else(|| unreadable(format!("the keyring has no key {id}")))?;
                let plain = Key(key.clone())
                    .open(name, sealed)
                    .ok_or_else(|| unreadable("it was altered or moved".into()))?;
                Ok(StoredChange::decode(name, Some(&plain), version)?.with(Decrypted::SealedWith(id)))
            }
            _ => StoredChange::decode(name, value, version),
        }
    }
}

fn unwrap_keys(encryptor: &Encryptor, keyring: &Keyring) -> Result<DataKeys, String> {
    let unwrap = |data_key: &DataKey| {
        let wrapping = wrapping_key(&encryptor.wrapping_keys, &keyring.status.wrapping_key)?;
        let bytes = wrapping.open(&wrapped_name(data_key.id), &data_key.wrapped.0);
        let key = bytes.and_then(|bytes| Key::from_bytes(&bytes));
        Ok((
            data_key.id,
            key.ok_or_else(|| format!("the key {} is damaged", data_key.id))?.0,
        ))
    };
    keyring
        .status
        .keys
        .iter()
        .map(unwrap)
        .collect::<Result<_, String>>()
        .map(|keys| DataKeys(Arc::new(keys)))
}
