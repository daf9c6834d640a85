use crate::kinds::prelude::*;
use crate::{Binary, SigningKeys};

object! {
    /// The keys that seal Secrets in the store, and those that sign workload identities. There is one, once the cluster's version allows it.
    pub struct Keyring {
        pub spec: KeyringSpec,
        pub status: KeyringStatus,
    }
}

fields! {
    pub struct KeyringSpec {
        /// Asks for a new key while this is above `status.activeKey`.
        pub wanted_key: u32,
    }

    /// The `keyring` controller sets all but the keys, and with each such write the API server brings those into line.
    pub struct KeyringStatus {
        /// The key that seals new writes; 0 until there is one.
        pub active_key: u32 = 0,
        /// The key of the root key file that wraps the keys.
        pub wrapping_key: String,
        /// Counts the writes that ask for more Secrets to move to the active key.
        pub passes: u64,
        /// The active key, and older ones for as long as a Secret needs them.
        pub keys: Vec<DataKey>,
        #[schemars(extend("x-since" = V0_2))]
        pub signing: SigningKeys,
    }

    pub struct DataKey {
        pub id: u32,
        pub created_at: Time,
        /// The key itself, encrypted with the wrapping key.
        pub wrapped: Binary,
        /// For an older key, how many Secrets still needed it after the last pass.
        pub remaining: u64,
    }
}

impl Keyring {
    pub const NAME: &str = "keyring";

    pub fn key() -> ObjectKey {
        ObjectKey::global(Self::NAME)
    }

    /// Whether a new key is still to be made, or an old one to be retired.
    pub fn is_rotating(&self) -> bool {
        self.spec.wanted_key > self.status.active_key || self.status.keys.len() > 1
    }
}

impl Definition for Keyring {
    fn cells(&self, _: Time) -> Vec<String> {
        let KeyringStatus {
            active_key,
            keys,
            wrapping_key,
            ..
        } = &self.status;
        vec![active_key.to_string(), keys.len().to_string(), wrapping_key.clone()]
    }

    fn validate(&self, problems: &mut Problems) {
        problems.require(self.metadata.name == Self::NAME, "metadata.name", "must be \"keyring\"");
        let is_next = self.spec.wanted_key <= self.status.active_key.saturating_add(1);
        problems.require(is_next, "spec.wantedKey", "can be at most one above the active key");
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        let step = self.status.active_key.checked_sub(old.status.active_key);
        problems.require(matches!(step, Some(0 | 1)), "status.activeKey", "can only rise by one");
    }
}
