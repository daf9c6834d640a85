//! Encrypts Secrets on their way into the store.

use orch_api::{Keyring, Kind, Reason, Status, Time};
use orch_state::{Admitted, NO_KEYRING_CONTROLLER, State, kind_of, version_obstacle};

use crate::cipher::{Key, Random};
use crate::format::{ACTIVE_KEY, seal_secret};
use crate::rotation;

/// What one server has, and the store does not.
#[derive(Clone)]
pub struct Encryptor {
    /// From the root key file, newest first.
    pub wrapping_keys: Vec<Key>,
    pub random: Random,
}

impl Encryptor {
    /// Encrypts what an admitted transaction would store. Every transaction must pass through here.
    pub fn seal(&self, state: &State, admitted: &mut Admitted, now: Time) -> Result<(), Status> {
        for index in 0..admitted.operations.len() {
            let (name, Some(plain)) = &admitted.operations[index] else {
                continue;
            };
            let sealed = match kind_of(name) {
                Some(Kind::Secret) => {
                    let sealed =
                        seal_secret(&state.encryption.keys, name, plain, self.random).ok_or_else(|| no_key(state))?;
                    admitted.depend_on_fence(state, ACTIVE_KEY);
                    sealed
                }
                Some(Kind::Keyring) => {
                    let unreadable = |error: serde_json::Error| Status::new(Reason::InternalError, error.to_string());
                    let mut keyring: Keyring = serde_json::from_slice(plain).map_err(unreadable)?;
                    self.rewrap_signing_keys(&mut keyring.status)?;
                    rotation::complete(&self.wrapping_keys, self.random, state, keyring, admitted, now)?
                }
                _ => continue,
            };
            admitted.operations[index].1 = Some(sealed);
        }
        Ok(())
    }
}

fn no_key(state: &State) -> Status {
    let cause = version_obstacle(state, Kind::Keyring.info().since).map_or_else(
        || format!("there is no key; {NO_KEYRING_CONTROLLER}"),
        |obstacle| format!("the keyring needs {obstacle}"),
    );
    Status::new(Reason::NoKey, format!("secrets cannot be stored yet: {cause}"))
}
