//! Secrets and rotations amid the faults, and what must hold of them.

use std::collections::BTreeMap;

use orch_api::wire::Write;
use orch_api::{Binary, Identity, Keyring, Kind, Object, ObjectKey, ObjectMeta, Secret, Text};
use orch_encryption::RecordReader;
use orch_state::State;

use crate::network::separately;
use crate::store::{Commit, ENCRYPTOR, Store};
use crate::violation::{Violation, require};
use crate::world::World;

/// Each secret holds a count of its edits.
fn edits(secret: &Secret) -> usize {
    secret.data.get("edits").map_or(0, |value| value.0.len())
}

/// Goes through a server, whose view of the keys may be behind.
pub(crate) fn use_secrets(world: &mut World) {
    let state = &world.store.state;
    let random = &mut world.environment.random;
    let write = match state.object::<Keyring>(&Keyring::key()) {
        Some(mut keyring) if random.u8(..6) == 0 => {
            keyring.spec.wanted_key = keyring.status.active_key + 1;
            Write::update(&keyring)
        }
        _ => {
            let key = ObjectKey::new("default", &format!("secret{}", random.u8(..4)));
            let stored = state.object::<Secret>(&key);
            let mut secret = stored.clone().unwrap_or(Secret {
                metadata: ObjectMeta::named(key),
                ..Secret::default()
            });
            secret.data.insert("edits".into(), Binary(vec![0; edits(&secret) + 1]));
            if stored.is_some() {
                Write::update(&secret)
            } else {
                Write::create(&secret)
            }
        }
    };
    let server = random.usize(..world.servers.len());
    world.network.send(
        &world.servers,
        server,
        Identity::Admin,
        separately(vec![write]),
        world.environment.now,
    );
}

#[derive(Default)]
pub(crate) struct KeyringChecks {
    edits: BTreeMap<Text, usize>,
    epoch_start: usize,
}

impl KeyringChecks {
    pub(crate) fn check(&mut self, store: &Store, commit: &Commit) -> Result<(), Violation> {
        if std::mem::replace(&mut self.epoch_start, store.epoch_start) != store.epoch_start {
            self.edits.clear();
        }
        for object in commit.changes.iter().map(orch_client::Change::object) {
            match object {
                Object::Keyring(_) => check_readable(store)?,
                Object::Secret(secret) if store.state.get(Kind::Secret, &secret.metadata.key()).is_some() => {
                    let before = self.edits.insert(secret.metadata.name.clone(), edits(secret));
                    require(before <= Some(edits(secret)), || {
                        format!("an edit of {} was lost", secret.metadata.name)
                    })?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// A server that started now could open every secret.
fn check_readable(store: &Store) -> Result<(), Violation> {
    let mut reader = RecordReader::default();
    let mut sealed = store
        .records
        .iter()
        .filter(|(key, _)| key.starts_with("keyrings/") || key.starts_with("secrets/"));
    sealed
        .try_for_each(|(key, value)| {
            reader
                .decode(&ENCRYPTOR, key, Some(value), store.state.version)
                .map(drop)
        })
        .map_err(|error| error.to_string())
}

pub(crate) fn check_settled(state: &State) -> Result<(), Violation> {
    let keyring = state.object::<Keyring>(&Keyring::key()).unwrap_or_default();
    require(keyring.status.active_key > 0 && !keyring.is_rotating(), || {
        format!("the keyring is {:?}", keyring.status)
    })
}
