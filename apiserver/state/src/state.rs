//! The server's indexed copy of the store.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use orch_api::{
    Cluster, CredentialsStatus, FieldSelector, KeyNumbers, Kind, Member, Node, ObjectKey, Reason, Release, Resource,
    ResourceVersion, Status, Text, Time, V0_1, V0_2,
};
use orch_service_discovery::{NameIndex, Services, SharedNames};

use crate::change::{Content, StoredChange, Transition};
use crate::entry::Entry;
use crate::filter::Filter;
use crate::indexes::data_keys::KeyIndex;
use crate::indexes::grants::Grants;
use crate::indexes::names::update_names;
use crate::keys::{kind_of, store_key};
use crate::table::Table;

#[derive(Clone)]
pub struct State {
    /// Every commit up to this is included.
    pub version: ResourceVersion,
    tables: Vec<Table>,
    fences: BTreeMap<Text, (ResourceVersion, Text)>,
    cluster_version: Option<Release>,
    /// By their keys in the store, the records that hold something which this build does not know.
    unknown: BTreeMap<String, String>,
    pub credentials: CredentialsStatus,
    pub encryption: KeyIndex,
    pub grants: Grants,
    pub names: NameIndex,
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
            credentials: CredentialsStatus::default(),
            encryption: KeyIndex::default(),
            grants: Grants::default(),
            names: NameIndex::default(),
        }
    }
}

impl State {
    pub fn apply(
        &mut self,
        StoredChange {
            version,
            content,
            decrypted,
        }: StoredChange,
    ) -> Option<Transition> {
        let transition = match content {
            Content::Put(after) => {
                let before = self.tables[after.kind as usize].replace(&after.key, Some(&after));
                Transition {
                    before,
                    after,
                    deleted: false,
                }
            }
            Content::Deleted(kind, key) => {
                let before = self.tables[kind as usize].replace(&key, None)?;
                Transition {
                    after: Arc::new(before.deleted_at(version)),
                    before: Some(before),
                    deleted: true,
                }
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
            let unknown = if *deleted {
                None
            } else {
                after.unknown().map(ToString::to_string)
            };
            self.note_unknown(store_key(after.kind, &after.key), unknown);
        }
        if after.kind == Kind::Cluster {
            let status = self.object::<Cluster>(&Cluster::key()).unwrap_or_default().status;
            self.cluster_version = status.version;
            self.credentials = status.credentials;
        }
        self.encryption
            .note(transition.after.kind, &transition.after.key, decrypted);
        self.grants.apply(&transition);
        update_names(&mut self.names, &transition, |kind, key| {
            self.tables[kind as usize].entries.get(key)
        });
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
        self.cluster_version
            .as_ref()
            .map_or(&V0_1, |version| version.max(&V0_1))
    }

    /// Whether the cluster is known to be at a release before this one. One that is new has no version yet.
    pub fn predates(&self, release: &Release) -> bool {
        self.cluster_version.as_ref().is_some_and(|version| version < release)
    }

    /// Which namespace has which of the names that all of them share.
    pub fn shared_names(&self) -> Arc<SharedNames> {
        self.names.shared()
    }

    /// Finds what a job asks for and does not get, in words. The search is left for when no lock is held.
    pub fn conflicts(&self, job: &ObjectKey) -> impl FnOnce() -> Vec<String> + Send + use<> {
        let job = job.clone();
        let shared = self.shared_names();
        let names = Vec::from_iter(self.names.of(&job).cloned());
        let nearby = Filter::all(Kind::Endpoint).with(FieldSelector::NAMESPACE, &job.namespace);
        let is_routed = |entry: &&Arc<Entry>| memchr::memmem::find(&entry.json, b"traefik.").is_some();
        let endpoints = if names.is_empty() {
            Vec::new()
        } else {
            self.select(&nearby).filter(is_routed).cloned().collect()
        };
        move || orch_service_discovery::conflicts(&job, &names, &Services::new(&endpoints), &shared)
    }

    /// Refuses an agent in another location than the Node's. Returns whether the Node has none, and could.
    pub fn check_agent_location(&self, node: &ObjectKey, location_id: &str) -> Result<bool, Status> {
        if location_id.is_empty() {
            return Ok(false);
        }
        let Some(entry) = self.get(Kind::Node, node) else {
            return Ok(false);
        };
        // This is asked with each heartbeat, so the Node is not decoded if all is well.
        if *self.cluster_version() < V0_2 || memchr::memmem::find(&entry.json, location_id.as_bytes()).is_some() {
            return Ok(false);
        }
        match entry.decoded::<Node>() {
            Some(held) if held.status.agent_location.is_some() => Err(Status::about(
                Reason::Deposed,
                Kind::Node,
                &node.name,
                &format!("has passed to {}", held.describe_other_agent()),
            )),
            readable => Ok(readable.is_some()),
        }
    }

    /// This is asked with each request of an agent, so a Node that has no such mark is not decoded.
    pub fn node_credentials_revoked_at(&self, node: &ObjectKey) -> Option<Time> {
        let entry = self.get(Kind::Node, node)?;
        memchr::memmem::find(&entry.json, Node::REVOKED_ANNOTATION.as_bytes())?;
        entry.decoded::<Node>()?.credentials_revoked_at()
    }

    /// Whether the Node says that its agent has these keys. It is decoded only if it may not.
    pub fn records_keys(&self, node: &ObjectKey, keys: KeyNumbers) -> bool {
        let text = serde_json::to_string(&keys).unwrap_or_default();
        self.get(Kind::Node, node).is_none_or(|entry| {
            memchr::memmem::find(&entry.json, format!(r#""keys":{text}"#).as_bytes()).is_some()
                || entry.decoded::<Node>().is_none_or(|node| node.status.keys == keys)
        })
    }

    /// How many records hold something that this build does not know, and what the first few are.
    pub fn unknown(&self) -> (usize, Vec<String>) {
        let first = self.unknown.iter().take(Member::MOST_UNKNOWN);
        (
            self.unknown.len(),
            first.map(|(key, what)| format!("{key:.600}: {what}")).collect(),
        )
    }

    /// The key of such a record, if the namespace has one.
    pub fn unknown_kind_in(&self, namespace: &str) -> Option<&String> {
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
        let info = filter.kind.info();
        let table = &self.tables[filter.kind as usize];
        let namespace = if info.namespaced {
            filter.fields.pinned(FieldSelector::NAMESPACE)
        } else {
            Some("")
        };
        let indexed = info.fields.first().and_then(|field| filter.fields.pinned(field));
        let start = ObjectKey::new(namespace.unwrap_or_default(), "").max(after.clone());
        let from_start = (Bound::Excluded(&start), Bound::Unbounded);
        let candidates: Box<dyn Iterator<Item = &'a Arc<Entry>> + 'a> =
            match (namespace, filter.fields.pinned(FieldSelector::NAME), indexed) {
                (Some(namespace), Some(name), _) => Box::new(
                    table
                        .entries
                        .get(&ObjectKey::new(namespace, name))
                        .filter(|it| it.key > start)
                        .into_iter(),
                ),
                (_, _, Some(value)) => {
                    let keys = table
                        .by_indexed_field
                        .get(value)
                        .map(|keys| keys.range::<ObjectKey, _>(from_start));
                    Box::new(keys.into_iter().flatten().filter_map(|key| table.entries.get(key)))
                }
                _ => Box::new(table.entries.range::<ObjectKey, _>(from_start).map(|(_, entry)| entry)),
            };
        let is_within = move |entry: &&Arc<Entry>| namespace.is_none_or(|namespace| entry.key.namespace == namespace);
        candidates
            .take_while(is_within)
            .filter(move |entry| filter.matches(entry))
    }

    pub fn fence_version(&self, lease: &str) -> Option<ResourceVersion> {
        self.fences.get(lease).map(|(version, _)| *version)
    }

    /// What was stored when the fence last moved.
    pub fn fence_note(&self, name: &str) -> Option<&str> {
        self.fences.get(name).map(|(_, note)| note.as_str())
    }
}
