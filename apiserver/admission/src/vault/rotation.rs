//! Brings the keys into line with a written Keyring, and moves some Secrets to its active key in the same transaction.
//! All progress is thus in the store, and a crash at any point leaves every Secret readable.

use std::collections::BTreeMap;

use bytes::Bytes;
use orch_api::{Binary, DataKey, Keyring, Kind, Status, Time};

use super::{ACTIVE_KEY, Key, Vault, failure, wrapped_name};
use crate::state::store_key;
use crate::{Admitted, State, unknown};

/// With one more Secret of the largest size, a pass stays within the store's limits.
const SECRETS_PER_PASS: usize = 24;
const BYTES_PER_PASS: usize = 256 << 10;

/// Returns the Keyring to store.
pub(super) fn complete(
    vault: &Vault,
    state: &State,
    written: &[u8],
    admitted: &mut Admitted,
    now: Time,
) -> Result<Bytes, Status> {
    let mut keyring: Keyring = serde_json::from_slice(written).map_err(|error| failure(error.to_string()))?;
    let before = state.object::<Keyring>(&Keyring::key()).unwrap_or_default().status;
    let (active, no_randomness) = (keyring.status.active_key, || failure("the system has no random numbers"));
    let mut keys = BTreeMap::clone(&state.seals.keys.0);
    let mut remaining = BTreeMap::<u32, u64>::new();
    state
        .seals
        .key_of_secret
        .values()
        .filter(|id| **id != active)
        .for_each(|id| *remaining.entry(*id).or_default() += 1);
    if active == before.active_key {
        move_secrets(vault, state, active, &mut remaining, admitted).ok_or_else(no_randomness)?;
        // This state holds the write that fenced the older keys off, so their counts can only have fallen.
        keys.retain(|id, _| *id == active || remaining.get(id).is_some_and(|count| *count > 0));
    } else {
        keys.insert(active, Key::generate(vault.random).ok_or_else(no_randomness)?);
        admitted.move_fence(ACTIVE_KEY, &active.to_string());
    }
    keyring.status.keys.clear();
    for (id, key) in keys {
        let wrapping_key = vault.wrapping_key(&keyring.status.wrapping_key).map_err(failure)?;
        let wrapped = wrapping_key.seal(&wrapped_name(id), key.expose(), vault.random).ok_or_else(no_randomness)?;
        keyring.status.keys.push(DataKey {
            id,
            created_at: before.keys.iter().find(|old| old.id == id).map_or(now, |old| old.created_at),
            wrapped: Binary(wrapped),
            remaining: remaining.get(&id).copied().unwrap_or_default(),
        });
    }
    unknown::encode_over(&keyring.into(), state.get(Kind::Keyring, &Keyring::key()).map(|entry| &**entry))
}

/// A Secret that is edited meanwhile fails the condition on it, and the pass is decided again without it.
fn move_secrets(
    vault: &Vault,
    state: &State,
    active: u32,
    remaining: &mut BTreeMap<u32, u64>,
    admitted: &mut Admitted,
) -> Option<()> {
    let mut bytes = 0;
    for (key, id) in state.seals.key_of_secret.iter().filter(|(_, id)| **id != active).take(SECRETS_PER_PASS) {
        let (name, entry) = (store_key(Kind::Secret, key), state.get(Kind::Secret, key)?);
        if bytes > BYTES_PER_PASS || admitted.conditions.contains_key(&name) {
            continue;
        }
        bytes += entry.json.len();
        admitted.operations.push((name.clone(), Some(vault.seal_secret(&state.seals.keys, &name, &entry.json)?)));
        admitted.conditions.insert(name, Some(entry.version));
        *remaining.get_mut(id)? -= 1;
    }
    Some(())
}
