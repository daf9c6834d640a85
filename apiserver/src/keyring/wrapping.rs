//! Changes to the wrapping keys of a root key file.

use std::path::Path;

use orch_encryption::Key;

use crate::trust::{RootKey, RootKeyError, system_random};

/// Makes the identity of a new cluster. Fails if the file exists.
pub fn create_root_key(path: &Path) -> Result<(), RootKeyError> {
    if path.symlink_metadata().is_ok() {
        return Err(RootKeyError::Exists(path.into()));
    }
    RootKey::generate(path).map(drop)
}

/// Adds a key, which the cluster moves to once every server has it. Returns its id.
pub fn add_wrapping_key(path: &Path) -> Result<String, RootKeyError> {
    let key = Key::generate(system_random).ok_or(RootKeyError::NoRandomness)?;
    RootKey::edit_wrapping_keys(path, |keys| {
        keys.insert(0, key.clone());
        Ok(key.id())
    })
}

/// Removes all keys but the newest, which must be the one `in_use`. Returns how many went.
pub fn prune_wrapping_keys(path: &Path, in_use: &str) -> Result<usize, RootKeyError> {
    RootKey::edit_wrapping_keys(path, |keys| match keys.first().map(Key::id) {
        Some(newest) if newest == in_use => Ok(keys.drain(1..).count()),
        _ => Err(RootKeyError::StillInUse(in_use.into())),
    })
}
