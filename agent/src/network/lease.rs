//! The node's subnet and its keys.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use orch_agent_core::network::Addresses;

use orch_api::wire::network::Claim;
use orch_api::{Cidr, Time};
use orch_network::PrivateKey;
use serde::{Deserialize, Serialize};

const KEY_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Lease {
    pub addresses: Option<Addresses>,
    key: Option<Key>,
    /// Until the cluster has it, the peers would not know it.
    next_key: Option<Key>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Key {
    private: PrivateKey,
    public: String,
    /// The cluster's `keyGeneration` when it was made.
    generation: u32,
    made_at: Time,
}

impl Lease {
    fn newest_key(&self) -> Option<&Key> {
        self.next_key.as_ref().or(self.key.as_ref())
    }

    pub(super) fn key_in_use(&self) -> Option<PrivateKey> {
        Some(self.key.as_ref()?.private)
    }

    pub(super) fn has_key_of(&self, generation: u32) -> bool {
        self.newest_key().is_some_and(|key| key.generation == generation)
    }

    /// It must last through reboots, so it goes by the wall clock. A step of that only moves one rotation.
    pub(super) fn has_old_key(&self) -> bool {
        self.newest_key()
            .is_some_and(|key| Time::now().since(key.made_at) > KEY_LIFETIME)
    }

    pub(super) fn begin_rotation(&mut self, generation: u32) -> io::Result<()> {
        let private = PrivateKey::random()?;
        self.next_key = Some(Key {
            private,
            public: private.public(),
            generation,
            made_at: Time::now(),
        });
        Ok(())
    }

    /// Returns whether that is the next key.
    pub(super) fn finish_rotation(&mut self, public: &str) -> bool {
        let Some(next) = self.next_key.take_if(|next| next.public == public) else {
            return false;
        };
        self.key = Some(next);
        true
    }

    /// `held` is its subnet, unless the range has changed since it got that.
    pub(super) fn claim(&self, held: Option<Cidr>, endpoint: SocketAddr) -> Option<Claim> {
        Some(Claim {
            held,
            endpoint,
            public_key: self.newest_key()?.public.clone(),
        })
    }
}
