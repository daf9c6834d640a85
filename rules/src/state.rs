//! The server's indexed copy of the store.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use orch_api::{FieldSelector, Kind, ObjectKey, Resource, ResourceVersion, Text};

use crate::authorization::Grants;
use crate::vault::{Seal, Seals};
use crate::{Entry, Filter};

/// Beside each lease lies a key that changes only with its term, so renewals do not disturb fenced writes.
pub(crate) const FENCES: &str = "fences";

pub(crate) fn store_key(kind: Kind, key: &ObjectKey) -> String {
    format!("{}/{key}", kind.info().plural)
}

pub(crate) fn kind_of(store_key: &str) -> Option<Kind> {
    Kind::from_plural(store_key.split_once('/')?.0)
}

pub(crate) fn fence_key(lease: &str) -> String {
    format!("{FENCES}/{lease}")
}

/// One change in the store, decoded. Decoding is apart from applying so that it needs no lock.
#[derive(Clone)]
pub struct StoredChange {
    version: ResourceVersion,
    content: Content,
    seal: Option<Seal>,
}

#[derive(Clone)]
enum Content {
    Put(Arc<Entry>),
    Deleted(Kind, ObjectKey),
    Fence { lease: Text, exists: bool },
}

#[derive(Debug, thiserror::Error)]
#[error("the stored record {key} is unreadable: {cause}")]
pub struct UnreadableRecord {
    key: String,
    cause: String,
}

impl UnreadableRecord {
    pub(crate) fn new(key: &str, cause: String) -> Self {
        Self { key: key.into(), cause }
    }
}

impl StoredChange {
    pub(crate) fn with(self, seal: Seal) -> Self {
        Self { seal: Some(seal), ..self }
    }

    /// For a record that is not sealed; [`crate::RecordReader`] takes any. `value` is None for a deletion.
    pub fn decode(key: &str, value: Option<&[u8]>, version: ResourceVersion) -> Result<Self, UnreadableRecord> {
        let unreadable = |cause: String| UnreadableRecord::new(key, cause);
        let (folder, rest) = key.split_once('/').unwrap_or((key, ""));
        let content = match (Kind::from_plural(folder), value) {
            (Some(kind), Some(value)) => {
                let object = kind.decode_stored(value).map_err(|error| unreadable(error.to_string()))?;
                Content::Put(Arc::new(Entry::new(object, value, version)))
            }
            (Some(kind), None) => {
                let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
                Content::Deleted(kind, ObjectKey::new(namespace, name))
            }
            (None, _) if folder == FENCES => Content::Fence { lease: rest.into(), exists: value.is_some() },
            (None, _) => return Err(unreadable("this release does not know its kind".into())),
        };
        Ok(Self { version, content, seal: None })
    }
}

/// What a change did to one object.
#[derive(Clone, Debug)]
pub struct Transition {
    pub before: Option<Arc<Entry>>,
    /// For a deletion, the last state under the version of the deletion.
    pub after: Arc<Entry>,
    pub deleted: bool,
}

#[derive(Clone, Default)]
struct Table {
    entries: BTreeMap<ObjectKey, Arc<Entry>>,
    by_indexed_field: BTreeMap<Text, BTreeSet<ObjectKey>>,
}

impl Table {
    fn replace(&mut self, key: &ObjectKey, new: Option<&Arc<Entry>>) -> Option<Arc<Entry>> {
        let old = match new {
            Some(new) => self.entries.insert(key.clone(), new.clone()),
            None => self.entries.remove(key),
        };
        let (was, is) = (old.as_ref().and_then(|old| old.indexed_value()), new.and_then(|new| new.indexed_value()));
        if was != is {
            if let Some(value) = was
                && let Some(keys) = self.by_indexed_field.get_mut(value)
                && keys.remove(key)
                && keys.is_empty()
            {
                self.by_indexed_field.remove(value);
            }
            if let Some(value) = is {
                self.by_indexed_field.entry(value.clone()).or_default().insert(key.clone());
            }
        }
        old
    }
}

#[derive(Clone)]
pub struct State {
    /// Every commit up to this is included.
    pub version: ResourceVersion,
    tables: Vec<Table>,
    fences: BTreeMap<Text, ResourceVersion>,
    pub(crate) seals: Seals,
    pub(crate) grants: Grants,
}

impl Default for State {
    fn default() -> Self {
        let tables = vec![Table::default(); Kind::ALL.len()];
        Self {
            version: ResourceVersion::default(),
            tables,
            fences: BTreeMap::new(),
            seals: Seals::default(),
            grants: Grants::default(),
        }
    }
}

impl State {
    pub fn apply(&mut self, StoredChange { version, content, seal }: StoredChange) -> Option<Transition> {
        let transition = match content {
            Content::Put(after) => {
                let before = self.tables[after.kind as usize].replace(&after.key, Some(&after));
                Transition { before, after, deleted: false }
            }
            Content::Deleted(kind, key) => {
                let before = self.tables[kind as usize].replace(&key, None)?;
                Transition { after: Arc::new(before.deleted_at(version)), before: Some(before), deleted: true }
            }
            Content::Fence { lease, exists } => {
                if exists {
                    self.fences.insert(lease, version)
                } else {
                    self.fences.remove(&lease)
                };
                return None;
            }
        };
        self.seals.note(transition.after.kind, &transition.after.key, seal);
        self.grants.apply(&transition);
        Some(transition)
    }

    pub fn get(&self, kind: Kind, key: &ObjectKey) -> Option<&Arc<Entry>> {
        self.tables[kind as usize].entries.get(key)
    }

    pub fn object<R: Resource>(&self, key: &ObjectKey) -> Option<R> {
        serde_json::from_slice(&self.get(R::KIND, key)?.json).ok()
    }

    /// Decodes every object of a kind, so it suits only kinds that have few.
    pub fn objects<R: Resource>(&self) -> Vec<R> {
        let entries = self.tables[R::KIND as usize].entries.values();
        entries.filter_map(|entry| serde_json::from_slice(&entry.json).ok()).collect()
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.tables[kind as usize].entries.len()
    }

    /// The matches in key order, found through an index where the filter allows.
    pub fn select<'a, 'f>(&'a self, filter: &'f Filter) -> impl Iterator<Item = &'a Arc<Entry>> + use<'a, 'f> {
        self.select_after(filter, &ObjectKey::default())
    }

    /// Those of the matches whose keys come after `after`.
    pub fn select_after<'a, 'f>(
        &'a self,
        filter: &'f Filter,
        after: &ObjectKey,
    ) -> impl Iterator<Item = &'a Arc<Entry>> + use<'a, 'f> {
        let (info, table) = (filter.kind.info(), &self.tables[filter.kind as usize]);
        let namespace = if info.namespaced { filter.fields.pinned(FieldSelector::NAMESPACE) } else { Some("") };
        let indexed = info.fields.first().and_then(|field| filter.fields.pinned(field));
        let start = ObjectKey::new(namespace.unwrap_or_default(), "").max(after.clone());
        let from_start = (Bound::Excluded(&start), Bound::Unbounded);
        let candidates: Box<dyn Iterator<Item = &'a Arc<Entry>> + 'a> =
            match (namespace, filter.fields.pinned(FieldSelector::NAME), indexed) {
                (Some(namespace), Some(name), _) => Box::new(
                    table.entries.get(&ObjectKey::new(namespace, name)).filter(|it| it.key > start).into_iter(),
                ),
                (_, _, Some(value)) => {
                    let keys = table.by_indexed_field.get(value).map(|keys| keys.range::<ObjectKey, _>(from_start));
                    Box::new(keys.into_iter().flatten().filter_map(|key| table.entries.get(key)))
                }
                _ => Box::new(table.entries.range::<ObjectKey, _>(from_start).map(|(_, entry)| entry)),
            };
        let is_within = move |entry: &&Arc<Entry>| namespace.is_none_or(|namespace| entry.key.namespace == namespace);
        candidates.take_while(is_within).filter(move |entry| filter.matches(entry))
    }

    pub(crate) fn fence_version(&self, lease: &str) -> Option<ResourceVersion> {
        self.fences.get(lease).copied()
    }
}
