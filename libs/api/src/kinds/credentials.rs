//! What a cluster records of its own credentials: which keys of the root key file count, and what it has revoked.

use crate::kinds::prelude::*;

fields! {
    /// Only API servers write it, and none of it goes back, even in a restore.
    pub struct CredentialsStatus {
        /// The key that signs tokens.
        pub token_key: KeyRotation,
        /// The certificate authority.
        pub authority: KeyRotation,
        /// The administrator's kubeconfigs from before this are refused.
        pub admin_revoked_at: Option<Time>,
        /// The controllers' kubeconfigs from before this are refused.
        pub controllers_revoked_at: Option<Time>,
    }

    /// Keys are numbered from 0, in the order in which they were added to the root key file.
    pub struct KeyRotation {
        /// The key that signs.
        pub active: u32,
        /// Tells that key from another of its number. Empty for key 0.
        pub id: String,
        /// Keys before this one are retired.
        pub oldest: u32,
    }

    /// The keys that a credential was made with.
    #[derive(Copy)]
    pub struct KeyNumbers {
        pub token_key: u32,
        pub authority: u32,
    }

    /// The keys that an API server has from its root key file, oldest first. Empty until either has been rotated.
    pub struct HeldKeys {
        pub token_keys: Vec<HeldKey>,
        pub authorities: Vec<HeldKey>,
    }

    pub struct HeldKey {
        pub number: u32 = 0,
        pub id: String,
    }
}

impl CredentialsStatus {
    pub fn active(&self) -> KeyNumbers {
        KeyNumbers {
            token_key: self.token_key.active,
            authority: self.authority.active,
        }
    }

    /// All that either of the two has rotated, retired or revoked.
    pub fn merged(&self, other: &Self) -> Self {
        Self {
            token_key: self.token_key.merged(&other.token_key),
            authority: self.authority.merged(&other.authority),
            admin_revoked_at: self.admin_revoked_at.max(other.admin_revoked_at),
            controllers_revoked_at: self.controllers_revoked_at.max(other.controllers_revoked_at),
        }
    }

    /// In words, a key in use that a server with these keys lacks.
    pub fn lacking_in(&self, held: &HeldKeys) -> Option<String> {
        [
            ("token key", &self.token_key, &held.token_keys),
            ("CA", &self.authority, &held.authorities),
        ]
        .into_iter()
        .find(|(_, rotation, held)| !rotation.is_among(held))
        .map(|(what, rotation, _)| format!("{what} {} ({})", rotation.active, rotation.id))
    }
}

impl KeyRotation {
    fn merged(&self, other: &Self) -> Self {
        let later = if other.active > self.active { other } else { self };
        Self {
            oldest: self.oldest.max(other.oldest),
            ..later.clone()
        }
    }

    /// Key 0 is settled by the store's pin, and a file that has retired it has a later one to offer.
    fn is_among(&self, held: &[HeldKey]) -> bool {
        self.active == 0 || held.iter().any(|key| key.number == self.active && key.id == self.id)
    }
}

impl KeyNumbers {
    pub fn is_behind(self, wanted: Self) -> bool {
        self.token_key < wanted.token_key || self.authority < wanted.authority
    }
}
