//! The private parts of the keys that sign workload identities.

use orch_api::{Binary, KeyringStatus, Reason, SigningKey, Status};
use zeroize::Zeroizing;

use crate::encryptor::Encryptor;
use crate::format::wrapping_key;

impl Encryptor {
    pub fn wrap_signing_key(&self, key: &mut SigningKey, private: &[u8], wrapped_by: &str) -> Result<(), Status> {
        let wrapping = wrapping_key(&self.wrapping_keys, wrapped_by).map_err(failure)?;
        let wrapped = wrapping.seal(&wrapped_name(key), private, self.random);
        key.wrapped = Binary(wrapped.ok_or_else(|| failure("the system has no random numbers".into()))?);
        key.wrapped_by = wrapped_by.into();
        Ok(())
    }

    pub fn unwrap_signing_key(&self, key: &SigningKey) -> Result<Zeroizing<Vec<u8>>, Status> {
        let wrapping = wrapping_key(&self.wrapping_keys, &key.wrapped_by).map_err(failure)?;
        let damaged = || {
            failure(format!(
                "the signing key {0} is damaged; run `orchctl keyring withdraw {0}`",
                key.id
            ))
        };
        wrapping.open(&wrapped_name(key), &key.wrapped.0).ok_or_else(damaged)
    }

    /// Moves them to the keyring's wrapping key. One that does not open is left, so that it holds up nothing else.
    pub fn rewrap_signing_keys(&self, status: &mut KeyringStatus) -> Result<(), Status> {
        for key in &mut status.signing.keys {
            if key.wrapped_by != status.wrapping_key
                && let Ok(private) = self.unwrap_signing_key(key)
            {
                self.wrap_signing_key(key, &private, &status.wrapping_key)?;
            }
        }
        Ok(())
    }
}

fn wrapped_name(key: &SigningKey) -> String {
    format!("signing key {}", key.id)
}

fn failure(cause: String) -> Status {
    Status::new(Reason::InternalError, cause)
}
