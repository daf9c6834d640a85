//! The server's indexed copy of the store.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use orch_api::{Cluster, FieldSelector, Kind, Member, ObjectKey, Release, Resource, ResourceVersion, Text, V0_1};

use crate::authorization::Grants;
use crate::names::Register;
use crate::vault::{Seal, Seals};
use crate::{Entry, Filter, Holdings};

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
    Fence { lease: Text, note: Option<Text> },
    OfUnknownKind { key: String, exists: bool },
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
        let (folder, rest) = key.split_once('/').unwrap_or((key, ""));
        let content = match (Kind::from_plural(folder), value) {
            (Some(kind), Some(value)) => {
                let reading = kind.read(value).map_err(|error| UnreadableRecord::new(key, error.to_string()))?;
                Content::Put(Arc::new(Entry::new(reading, value, version)))
            }
            (Some(kind), None) => {
                let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
                Content::Deleted(kind, ObjectKey::new(namespace, name))
            }
            (None, _) if folder == FENCES => {
                Content::Fence { lease: rest.into(), note: value.map(|note| String::from_utf8_lossy(note).into()) }
            }
            (None, _) => Content::OfUnknownKind { key: key.into(), exists: value.is_some() },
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
    fences: BTreeMap<Text, (ResourceVersion, Text)>,
    cluster_version: Option<Release>,
    /// By their keys in the store, the records that hold something which this build does not know.
    unknown: BTreeMap<String, String>,
    pub(crate) seals: Seals,
    pub(crate) grants: Grants,
    pub(crate) names: Register,
}

impl Default for State {
    fn default() -> Self {
        let tables = vec![Table::default(); Kind::ALL.len()];
        Self {
            version: ResourceVersion::default(),
            tables,
            fences: BTreeMap::new(),
            cluster_version: None,
            unknown: BTreeMap::new(),
            seals: Seals::default(),
            grants: Grants::default(),
            names: Register::default(),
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
            Content::Fence { lease, note } => {
                match note {
                    Some(note) => self.fences.insert(lease, (version, note)),
                    None => self.fences.remove(&lease),
                };
                return None;
            }
            Content::OfUnknownKind { key, exists } => {
                self.note_unknown(key, exists.then(|| "its kind is unknown".into()));
                return None;
            }
        };
        let Transition { before, after, deleted } = &transition;
        if before.iter().chain([after]).any(|entry| entry.unknown().is_some()) {
            let unknown = after.unknown().filter(|_| !deleted).map(ToString::to_string);
            self.note_unknown(store_key(after.kind, &after.key), unknown);
        }
        if after.kind == Kind::Cluster {
            self.cluster_version = self.object::<Cluster>(&Cluster::key()).and_then(|cluster| cluster.status.version);
        }
        self.seals.note(transition.after.kind, &transition.after.key, seal);
        self.grants.apply(&transition);
        self.names.apply(&transition, |kind, key| self.tables[kind as usize].entries.get(key));
        Some(transition)
    }

    fn note_unknown(&mut self, key: String, what: Option<String>) {
        match what {
            Some(what) => self.unknown.insert(key, what),
            None => self.unknown.remove(&key),
        };
    }

    /// Nothing may be stored that came after this.
    pub fn cluster_version(&self) -> &Release {
        self.cluster_version.as_ref().map_or(&V0_1, |version| version.max(&V0_1))
    }

    /// Whether the cluster is known to be at a release before this one. One that is new has no version yet.
    pub(crate) fn predates(&self, release: &Release) -> bool {
        self.cluster_version.as_ref().is_some_and(|version| version < release)
    }

    /// Which namespace holds which of the names that all of them share.
    pub fn holdings(&self) -> Arc<Holdings> {
        self.names.holdings.clone()
    }

    /// How many records hold something that this build does not know, and what the first few are.
    pub fn unknown(&self) -> (usize, Vec<String>) {
        let first = self.unknown.iter().take(Member::MOST_UNKNOWN);
        (self.unknown.len(), first.map(|(key, what)| format!("{key:.600}: {what}")).collect())
    }

    /// The key of such a record, if the namespace has one.
    pub(crate) fn unknown_kind_in(&self, namespace: &str) -> Option<&String> {
        let is_in_it = |key: &str| matches!(Vec::from_iter(key.splitn(3, '/'))[..], [_, its, _] if its == namespace);
        self.unknown.keys().find(|key| kind_of(key).is_none() && is_in_it(key))
    }

    pub fn get(&self, kind: Kind, key: &ObjectKey) -> Option<&Arc<Entry>> {
        self.tables[kind as usize].entries.get(key)
    }

    pub fn object<R: Resource>(&self, key: &ObjectKey) -> Option<R> {
        self.get(R::KIND, key)?.decoded()
    }

    /// Decodes every object of a kind, so it suits only kinds that have few.
    pub fn objects<R: Resource>(&self) -> Vec<R> {
        let entries = self.tables[R::KIND as usize].entries.values();
        entries.filter_map(|entry| entry.decoded()).collect()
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
        self.fences.get(lease).map(|(version, _)| *version)
    }

    /// What was stored when the fence last moved.
    pub(crate) fn fence_note(&self, name: &str) -> Option<&str> {
        self.fences.get(name).map(|(_, note)| note.as_str())
    }
}
