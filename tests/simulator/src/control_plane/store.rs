//! A model of the store: conditional transactions and an ordered log.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use orch_api::{Input, Kind, Object, ObjectKey, Resource, ResourceVersion};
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

pub(crate) type Records = BTreeMap<String, Bytes>;

#[derive(Clone)]
pub(crate) struct ObjectChange {
    /// As it now is or, if it was deleted, last was.
    pub(crate) object: Rc<Object>,
    pub(crate) before: Option<Rc<Object>>,
    pub(crate) is_deleted: bool,
}

impl ObjectChange {
    pub(crate) fn before<'a, R>(&'a self) -> Option<&'a R>
    where
        &'a R: TryFrom<&'a Object>,
    {
        self.before.as_deref()?.try_into().ok()
    }
}

#[derive(Clone)]
pub(crate) struct Commit {
    pub(crate) at: Duration,
    pub(crate) version: ResourceVersion,
    pub(crate) stored: Vec<StoredChange>,
    pub(crate) changes: Vec<ObjectChange>,
}

impl Commit {
    /// A renewal changes one key. A new term changes the lease's fence as well.
    pub(crate) fn is_renewal(&self) -> bool {
        let is_renewed = |change: &ObjectChange| {
            matches!(change.object.kind(), Kind::Lease | Kind::Member) && change.before.is_some() && !change.is_deleted
        };
        self.stored.len() == 1 && self.changes.iter().all(is_renewed)
    }
}

#[derive(Clone)]
pub(crate) struct Store {
    pub(crate) state: State,
    pub(crate) log: Vec<Commit>,
    pub(crate) records: Records,
    pub(crate) stalled_until: Duration,
    /// The commits that were restores. A watcher must list again to get past one.
    pub(crate) restores: Vec<usize>,
    /// A restore has gone back in time.
    pub(crate) has_lost_writes: bool,
    /// Decoded once, for all who read them.
    objects: Vec<BTreeMap<ObjectKey, Rc<Object>>>,
    versions: BTreeMap<String, ResourceVersion>,
}

impl Default for Store {
    fn default() -> Self {
        Self {
            state: State::default(),
            log: Vec::new(),
            records: Records::new(),
            stalled_until: Duration::ZERO,
            restores: Vec::new(),
            has_lost_writes: false,
            objects: vec![BTreeMap::new(); Kind::ALL.len()],
            versions: BTreeMap::new(),
        }
    }
}

impl Store {
    pub(crate) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Rc<Object>> {
        self.objects[kind as usize].values()
    }

    pub(crate) fn all<'a, R: Resource>(&'a self) -> impl Iterator<Item = &'a R>
    where
        &'a R: TryFrom<&'a Object>,
    {
        self.of_kind(R::KIND).filter_map(|object| (&**object).try_into().ok())
    }

    pub(crate) fn get<'a, R: Resource>(&'a self, key: &ObjectKey) -> Option<&'a R>
    where
        &'a R: TryFrom<&'a Object>,
    {
        (&**self.objects[R::KIND as usize].get(key)?).try_into().ok()
    }

    pub(crate) fn is_restored_within(&self, commits: Range<usize>) -> bool {
        self.restores.iter().any(|restore| commits.contains(restore))
    }

    /// The one value of a secret or a config map.
    pub(crate) fn input(&self, kind: Kind, key: &ObjectKey) -> Option<(String, Input)> {
        let object = self.objects[kind as usize].get(key)?;
        let value = match &**object {
            Object::Secret(secret) => String::from_utf8_lossy(&secret.data.values().next()?.0).into(),
            Object::ConfigMap(map) => map.data.values().next()?.to_string(),
            _ => return None,
        };
        Some((value, Input::of(kind, object.metadata())))
    }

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
            self.state.version.0 += 1;
            let version = self.state.version;
            if let Some(value) = value {
                self.records.insert(key.clone(), value.clone());
                self.versions.insert(key.clone(), version);
            } else {
                self.records.remove(key);
                self.versions.remove(key);
            }
            let change = RecordReader::after(&self.state).decode(&ENCRYPTOR, key, value.as_deref(), version);
            let change = change.expect("the rules write what they can read");
            stored.push(change.clone());
            if let Some(transition) = self.state.apply(change) {
                let entry = transition.after;
                let object = Rc::new(entry.object().expect("it was just decoded"));
                let objects = &mut self.objects[entry.kind as usize];
                let before = if transition.deleted {
                    objects.remove(&entry.key)
                } else {
                    objects.insert(entry.key.clone(), object.clone())
                };
                changes.push(ObjectChange {
                    object,
                    before,
                    is_deleted: transition.deleted,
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
