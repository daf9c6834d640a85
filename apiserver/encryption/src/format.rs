//! How Secrets and their keys are stored.
//!
//! A Secret is the byte [`FORMAT`], the id of its data key as a big-endian 32-bit number, and its sealed JSON.

use bytes::Bytes;
use orch_state::DataKeys;

use crate::cipher::{Key, Random};

pub(crate) const FORMAT: u8 = 1;

/// A fence that changes with the active key, so that nothing is sealed with a key that is on its way out.
pub(crate) const ACTIVE_KEY: &str = "_active-key";

pub(crate) fn wrapped_name(id: u32) -> String {
    format!("data key {id}")
}

/// With the active key.
pub(crate) fn seal_secret(keys: &DataKeys, name: &str, plain: &[u8], random: Random) -> Option<Bytes> {
    let (id, key) = keys.0.last_key_value()?;
    Some(
        [
            &[FORMAT][..],
            &id.to_be_bytes(),
            &Key(key.clone()).seal(name, plain, random)?,
        ]
        .concat()
        .into(),
    )
}

pub(crate) fn wrapping_key<'a>(wrapping_keys: &'a [Key], id: &str) -> Result<&'a Key, String> {
    let found = wrapping_keys.iter().find(|key| key.id() == id);
    found.ok_or_else(|| format!("the root key file lacks the wrapping key {id}; use the file that has it"))
}
