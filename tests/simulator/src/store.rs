//! A model of the store: conditional transactions and an ordered log. It is the truth that invariants are checked on.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash};
use std::sync::LazyLock;
use std::time::Duration;

use orch_api::ResourceVersion;
use orch_client::Change;
use orch_encryption::{Encryptor, Key, RecordReader};
use orch_state::{Admitted, State, StoredChange};

/// Without real randomness, so that a seed replays. A record still opens only if the key that it names is there.
pub(crate) static ENCRYPTOR: LazyLock<Encryptor> = LazyLock::new(|| {
    let random = |bytes: &mut [u8]| {
        bytes.fill(7);
        true
    };
    Encryptor {
        wrapping_keys: Key::generate(random).into_iter().collect(),
        random,
    }
});

pub(crate) type Records = BTreeMap<String, Vec<u8>>;

pub(crate) struct Commit {
    pub(crate) at: Duration,
    pub(crate) version: ResourceVersion,
    pub(crate) stored: Vec<StoredChange>,
    pub(crate) changes: Vec<Change>,
}

#[derive(Default)]
pub(crate) struct Store {
    pub(crate) state: State,
    pub(crate) log: Vec<Commit>,
    pub(crate) stalled_until: Duration,
    /// Of every byte written and when, to show that a seed replays.
    pub(crate) digest: DefaultHasher,
    pub(crate) records: Records,
    /// How many commits lead up to the last restore. A watcher that is further back must list again.
    pub(crate) epoch_start: usize,
    /// A restore has gone back in time.
    pub(crate) has_lost_writes: bool,
    versions: BTreeMap<String, ResourceVersion>,
}

impl Store {
    /// None if a condition fails.
    pub(crate) fn commit(&mut self, admitted: &Admitted, now: Duration) -> Option<&Commit> {
        if admitted
            .conditions
            .iter()
            .any(|(key, version)| self.versions.get(key) != version.as_ref())
        {
            return None;
        }
        let mut stored = Vec::new();
        let mut changes = Vec::new();
        for (key, value) in &admitted.operations {
            (now, key, value).hash(&mut self.digest);
            self.state.version.0 += 1;
            let version = self.state.version;
            if let Some(value) = value {
                self.records.insert(key.clone(), value.to_vec());
                self.versions.insert(key.clone(), version)
            } else {
                self.records.remove(key);
                self.versions.remove(key)
            };
            let change = RecordReader::after(&self.state)
                .decode(&ENCRYPTOR, key, value.as_deref(), version)
                .expect("the rules write what they can read");
            stored.push(change.clone());
            if let Some(transition) = self.state.apply(change) {
                let object = transition.after.object().expect("it was just decoded");
                changes.push(if transition.deleted {
                    Change::Deleted(object)
                } else {
                    Change::Put(object)
                });
            }
        }
        self.log.push(Commit {
            at: now,
            version: self.state.version,
            stored,
            changes,
        });
        self.log.last()
    }
}
