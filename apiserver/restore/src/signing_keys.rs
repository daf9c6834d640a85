//! What a restore makes of the keys that sign workload identities.

use std::sync::OnceLock;

use bytes::Bytes;
use orch_api::{Keyring, Kind, Reason, ResourceVersion, SigningKeys, Status};
use orch_state::{Entry, State, store_key, unknown};

pub(crate) struct RestoredSigningKeys {
    live: SigningKeys,
    /// It waits until the end, so that a key which is withdrawn meanwhile stays so.
    keyring: OnceLock<Bytes>,
}

impl RestoredSigningKeys {
    pub(crate) fn over(live: &State) -> Self {
        Self {
            live: live
                .object::<Keyring>(&Keyring::key())
                .unwrap_or_default()
                .status
                .signing,
            keyring: OnceLock::new(),
        }
    }

    pub(crate) fn continuing(self, earlier: Self) -> Self {
        Self {
            keyring: earlier.keyring,
            ..self
        }
    }

    /// Whether the restored Keyring gains anything from the live one.
    pub(crate) fn has_live_keys(&self) -> bool {
        self.live != SigningKeys::default()
    }

    /// For the Keyring. Gives it back, unless [`Self::settle`] will.
    pub(crate) fn note(&self, value: Bytes) -> Option<Bytes> {
        if !self.has_live_keys() {
            return Some(value);
        }
        self.keyring.set(value).err()
    }

    pub(crate) fn settle(&self, is_same_cluster: bool) -> Option<Result<(String, Bytes), Status>> {
        let value = self.keyring.get()?;
        Some(
            self.merged(value, is_same_cluster)
                .map(|value| (store_key(Kind::Keyring, &Keyring::key()), value)),
        )
    }

    fn merged(&self, value: &[u8], is_same_cluster: bool) -> Result<Bytes, Status> {
        let unreadable = |error| Status::new(Reason::BadRequest, format!("the keyring is unreadable: {error}"));
        let stored = Entry::new(
            Kind::Keyring.read(value).map_err(unreadable)?,
            value,
            ResourceVersion::default(),
        );
        let mut keyring: Keyring = stored.decoded().unwrap_or_default();
        keyring.status.signing = keyring.status.signing.restored_over(&self.live, is_same_cluster);
        unknown::encode_over(&keyring.into(), Some(&stored))
    }
}
