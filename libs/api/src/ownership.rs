//! Who owns an object, and who owns each of its fields.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::fields::fields;
use crate::ids::string_schema;
use crate::{Kind, ObjectKey, Text, Time, Uid};

fields! {
    /// Names an owner: an object in the same namespace, or one that has no namespace.
    pub struct OwnerReference {
        /// The owner's `apiVersion`.
        pub api_version: String,
        /// The owner's kind, such as `Job`.
        pub kind: String,
        /// The owner's name.
        pub name: String,
        /// The owner's uid. A later object of the same name is not the owner.
        pub uid: Uid,
        /// Whether this is the one owner that manages the object.
        pub controller: bool,
        /// Whether a foreground deletion of the owner waits for this object to go.
        pub block_owner_deletion: bool,
    }

    /// The fields that one manager has set in one way.
    pub struct ManagedFields {
        /// The name that the client gave as `fieldManager`, or else its program's name.
        pub manager: String,
        /// How the fields were set.
        pub operation: FieldOperation = FieldOperation::Update,
        /// The object's `apiVersion`.
        pub api_version: String,
        /// When the manager last changed the object.
        pub time: Option<Time>,
        /// Always `FieldsV1`.
        pub fields_type: String,
        /// A tree of paths, where `f:NAME` is a field, `k:KEY` or `v:VALUE` an entry of a list, and `.` the parent itself.
        pub fields_v1: FieldTree,
    }
}

/// A JSON object, kept as text, which takes far less memory than a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldTree(Box<str>);
string_schema!(FieldTree, {"type": "object", "x-kubernetes-preserve-unknown-fields": true});

impl FieldTree {
    pub fn new(tree: Map<String, Value>) -> Self {
        if tree.is_empty() {
            Self::default()
        } else {
            Self(Value::Object(tree).to_string().into())
        }
    }

    pub fn parsed(&self) -> Map<String, Value> {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

impl Serialize for FieldTree {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parsed().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for FieldTree {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Map::deserialize(deserializer).map(Self::new)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FieldOperation {
    /// By server-side apply.
    Apply,
    /// By any other write.
    Update,
}

impl OwnerReference {
    /// Where the owner of an object in `namespace` is found. None if the cluster has no such kind.
    pub fn locate(&self, namespace: &str) -> Option<(Kind, ObjectKey)> {
        let is_named = |kind: &&Kind| kind.info().name == self.kind && kind.info().api_version == self.api_version;
        let kind = *Kind::ALL.iter().find(is_named)?;
        Some((
            kind,
            ObjectKey::new(if kind.info().namespaced { namespace } else { "" }, &self.name),
        ))
    }
}

/// What a deletion does to the objects that name the deleted one as their owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Propagation {
    /// The owner goes at once, and they follow.
    #[default]
    Background,
    /// They go first.
    Foreground,
    /// They stay, and lose the reference.
    Orphan,
}

impl Propagation {
    /// The finalizer that keeps the owner until the garbage collector has done this.
    pub fn finalizer(self) -> Option<&'static str> {
        match self {
            Self::Background => None,
            Self::Foreground => Some("foregroundDeletion"),
            Self::Orphan => Some("orphan"),
        }
    }

    /// Whether its finalizer is among these.
    pub fn is_among(self, finalizers: &[Text]) -> bool {
        finalizers.iter().any(|one| Some(one.as_str()) == self.finalizer())
    }
}
