//! Brings the keys into line with a written Keyring, and moves some Secrets to its active key in the same transaction.
//! All progress is thus in the store, and a crash at any point leaves every Secret readable.

use std::collections::BTreeMap;

use bytes::Bytes;
use orch_api::{Binary, DataKey, Keyring, Kind, Reason, Status, Time};
use orch_state::{Admitted, State, store_key, unknown};

use crate::cipher::{Key, Random};
use crate::format::{ACTIVE_KEY, seal_secret, wrapped_name, wrapping_key};

/// With one more Secret of the largest size, a write stays within the store's limits.
const SECRETS_PER_WRITE: usize = 24;
const BYTES_PER_WRITE: usize = 256 << 10;

/// Returns the Keyring to store.
pub(crate) fn complete(
    wrapping_keys: &[Key],
    random: Random,
    state: &State,
    mut keyring: Keyring,
    admitted: &mut Admitted,
    now: Time,
) -> Result<Bytes, Status> {
    let before = state.object::<Keyring>(&Keyring::key()).unwrap_or_default().status;
    let active = keyring.status.active_key;
    let no_randomness = || failure("the system has no random numbers");
    let mut keys = BTreeMap::clone(&state.encryption.keys.0);
    let mut remaining = BTreeMap::<u32, u64>::new();
    for id in state.encryption.key_of_secret.values().filter(|id| **id != active) {
        *remaining.entry(*id).or_default() += 1;
    }
    if active == before.active_key {
        move_secrets(random, state, active, &mut remaining, admitted).ok_or_else(no_randomness)?;
        // This state holds the write that fenced the older keys off, so their counts can only have fallen.
        keys.retain(|id, _| *id == active || remaining.get(id).is_some_and(|count| *count > 0));
    } else {
        keys.insert(active, Key::generate(random).ok_or_else(no_randomness)?.0);
        admitted.move_fence(ACTIVE_KEY, &active.to_string());
    }
    keyring.status.keys.clear();
    for (id, key) in keys {
        let wrapping = wrapping_key(wrapping_keys, &keyring.status.wrapping_key).map_err(failure)?;
        let wrapped = wrapping
            .seal(&wrapped_name(id), &*key, random)
            .ok_or_else(no_randomness)?;
        keyring.status.keys.push(DataKey {
            id,
            created_at: before
                .keys
                .iter()
                .find(|old| old.id == id)
                .map_or(now, |old| old.created_at),
            wrapped: Binary(wrapped),
            remaining: remaining.get(&id).copied().unwrap_or_default(),
        });
    }
    unknown::encode_over(
        &keyring.into(),
        state.get(Kind::Keyring, &Keyring::key()).map(|entry| &**entry),
    )
}

/// A Secret that is edited meanwhile fails the condition on it, and the write is decided again without it.
fn move_secrets(
    random: Random,
    state: &State,
    active: u32,
    remaining: &mut BTreeMap<u32, u64>,
    admitted: &mut Admitted,
) -> Option<()> {
    let mut bytes = 0;
    for (key, id) in state
        .encryption
        .key_of_secret
        .iter()
        .filter(|(_, id)| **id != active)
        .take(SECRETS_PER_WRITE)
    {
        let name = store_key(Kind::Secret, key);
        let entry = state.get(Kind::Secret, key)?;
        if bytes > BYTES_PER_WRITE || admitted.conditions.contains_key(&name) {
            continue;
        }
        bytes += entry.json.len();
        admitted.operations.push((
            name.clone(),
            Some(seal_secret(&state.encryption.keys, &name, &entry.json, random)?),
        ));
        admitted.conditions.insert(name, Some(entry.version));
        *remaining.get_mut(id)? -= 1;
    }
    Some(())
}

fn failure(cause: impl Into<String>) -> Status {
    Status::new(Reason::InternalError, cause)
}
