//! An upgrade, secrets and rotations amid the faults, and what must hold of them.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{
    Binary, Cluster, Feature, Identity, Keyring, Kind, Member, Object, ObjectKey, ObjectMeta, Release, Secret, Text,
};
use orch_rules::{Key, RecordReader, State, Vault};

use crate::invariants::{Violation, require};
use crate::network::separately;
use crate::simulation::Simulation;
use crate::store::{Commit, Store, object_of};

/// Without real randomness, so that a seed replays. A record still opens only if the key that it names is there.
pub(crate) static VAULT: LazyLock<Vault> = LazyLock::new(|| {
    let random = |bytes: &mut [u8]| {
        bytes.fill(7);
        true
    };
    Vault { wrapping_keys: Key::generate(random).into_iter().collect(), version: Release::current(), random }
});

/// Each secret holds a count of its edits.
fn edits(secret: &Secret) -> usize {
    secret.data.get("edits").map_or(0, |value| value.0.len())
}

impl Simulation {
    /// An old server is upgraded when its time comes, or when the cluster has left it behind and it would exit.
    pub(crate) fn upgrade_servers(&mut self) {
        let now = self.environment.now;
        for server in &mut self.servers {
            let Some(due_at) = server.upgrade_at else { continue };
            if now >= due_at || has_keyring_feature(&self.store.state) {
                self.environment.trace(format_args!("{} is upgraded", server.member.metadata.name));
                server.upgrade_at = None;
                server.crash(server.faults.down.max(now + Duration::from_millis(500)), &mut self.environment);
            }
        }
    }

    /// Goes through a server, whose view of the keys may be behind.
    pub(crate) fn use_secrets(&mut self) {
        let (state, random) = (&self.store.state, &mut self.environment.random);
        let write = match state.object::<Keyring>(&Keyring::key()).filter(|_| random.u8(..6) == 0) {
            Some(mut keyring) => {
                keyring.spec.wanted_key = keyring.status.active_key + 1;
                Write::update(&keyring)
            }
            None => {
                let key = ObjectKey::new("default", &format!("secret{}", random.u8(..4)));
                let stored = state.object::<Secret>(&key);
                let mut secret =
                    stored.clone().unwrap_or(Secret { metadata: ObjectMeta::named(key), ..Secret::default() });
                secret.data.insert("edits".into(), Binary(vec![0; edits(&secret) + 1]));
                if stored.is_some() { Write::update(&secret) } else { Write::create(&secret) }
            }
        };
        let server = random.usize(..self.servers.len());
        self.network.send(&self.servers, server, Identity::Admin, separately(vec![write]), self.environment.now);
    }
}

fn has_keyring_feature(state: &State) -> bool {
    state.object::<Cluster>(&Cluster::key()).is_some_and(|cluster| cluster.has(Feature::Keyring))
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
        for object in commit.changes.iter().map(object_of) {
            match object {
                Object::Member(member) if member.spec.renewals <= 1 => check_gate(&store.state)?,
                Object::Cluster(_) => check_gate(&store.state)?,
                Object::Keyring(_) => check_gate(&store.state).and_then(|()| check_readable(store))?,
                Object::Secret(secret) if store.state.get(Kind::Secret, &secret.metadata.key()).is_some() => {
                    let before = self.edits.insert(secret.metadata.name.clone(), edits(secret));
                    require(before <= Some(edits(secret)), || format!("an edit of {} was lost", secret.metadata.name))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn check_gate(state: &State) -> Result<(), Violation> {
    let version = state.object::<Cluster>(&Cluster::key()).unwrap_or_default().status.version.unwrap_or_default();
    for member in state.objects::<Member>() {
        require(member.spec.version >= version, || format!("{} is older than the cluster", member.metadata.name))?;
    }
    require(state.count(Kind::Keyring) == 0 || version.has(Feature::Keyring), || "a key came before its version".into())
}

/// A server that started now could open every secret.
fn check_readable(store: &Store) -> Result<(), Violation> {
    let mut reader = RecordReader::default();
    let mut sealed =
        store.records.iter().filter(|(key, _)| key.starts_with("keyrings/") || key.starts_with("secrets/"));
    sealed
        .try_for_each(|(key, value)| reader.decode(&VAULT, key, Some(value), store.state.version).map(drop))
        .map_err(|error| error.to_string())
}

pub(crate) fn check_settled(state: &State) -> Result<(), Violation> {
    let keyring = state.object::<Keyring>(&Keyring::key()).unwrap_or_default();
    require(keyring.status.active_key > 0 && !keyring.is_rotating(), || format!("the keyring is {:?}", keyring.status))
}
