//! The metadata that every object carries.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::ids::string_schema;
use crate::{ManagedFields, ObjectKey, OwnerReference, ResourceVersion, Text, ThinList, Time, Uid, is_default};

/// The annotation in which client-side apply keeps the last manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Identifies an object and tracks its changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct ObjectMeta {
    /// Unique among the objects of this kind in the namespace. Lower-case letters, digits, `-` and `.`: up to 63 for a
    /// Job, a Namespace or a Token, and otherwise up to 253.
    #[schemars(with = "String")]
    pub name: Text,
    /// Empty for kinds that belong to the whole cluster.
    #[serde(skip_serializing_if = "Text::is_empty")]
    #[schemars(with = "String")]
    pub namespace: Text,
    /// Set by the server; differs between objects that have held the same name.
    #[serde(skip_serializing_if = "Uid::is_unset")]
    pub uid: Uid,
    /// Set by the server. A write that carries it succeeds only if the object has not changed since.
    #[serde(skip_serializing_if = "ResourceVersion::is_unset")]
    pub resource_version: ResourceVersion,
    /// Set by the server; counts changes to `spec`.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: u64,
    /// Set by the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_timestamp: Option<Time>,
    /// Set by the server when the object is deleted but must wait for something to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Time>,
    /// Values that selectors can match, of up to 63 letters, digits, `-`, `_` and `.`.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Free text for people and tools.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub annotations: Labels,
    /// When an object is created without a name, the server makes one from this prefix and a random ending.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub generate_name: Option<Box<Text>>,
    /// A deleted object stays until this list is empty. Whoever added an entry removes it after cleaning up.
    #[serde(skip_serializing_if = "ThinList::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub finalizers: ThinList<Text>,
    /// The objects that this one depends on. It is deleted once all of them are gone.
    #[serde(skip_serializing_if = "ThinList::is_empty")]
    #[schemars(with = "Vec<OwnerReference>")]
    pub owner_references: ThinList<OwnerReference>,
    /// Set by the server: who set which fields, for server-side apply.
    #[serde(skip_serializing_if = "ThinList::is_empty")]
    #[schemars(with = "Vec<ManagedFields>")]
    pub managed_fields: ThinList<ManagedFields>,
}

impl ObjectMeta {
    pub fn named(key: ObjectKey) -> Self {
        Self {
            name: key.name,
            namespace: key.namespace,
            ..Self::default()
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }
}

/// A small sorted map of text. A vector, since a tree would take ten times the memory for two labels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Vec<(Text, Text)>);
string_schema!(Labels, {"type": "object", "additionalProperties": {"type": "string"}});

impl Labels {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let position = self.0.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok()?;
        Some(&self.0[position].1)
    }

    pub fn insert(&mut self, key: &str, value: &str) {
        *self = self.iter().chain([(key, value)]).collect();
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|(other, _)| other != key);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

/// Of two entries with one key, the later wins.
impl<K: Into<Text>, V: Into<Text>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let sorted: BTreeMap<Text, Text> = entries
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        sorted.into()
    }
}

impl From<BTreeMap<Text, Text>> for Labels {
    fn from(sorted: BTreeMap<Text, Text>) -> Self {
        let mut entries = Vec::with_capacity(sorted.len());
        entries.extend(sorted);
        Self(entries)
    }
}

impl Serialize for Labels {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::<BTreeMap<Text, Text>>::deserialize(deserializer)?
            .unwrap_or_default()
            .into())
    }
}
