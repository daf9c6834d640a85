//! An object as the server keeps it: encoded once, with what selectors need beside it.

use bytes::Bytes;
use orch_api::{
    FieldSelector, Kind, LabelSelector, Labels, Object, ObjectKey, Reason, ResourceVersion, Status, Text, Uid, Volume,
};

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub key: ObjectKey,
    pub uid: Uid,
    pub version: ResourceVersion,
    /// What every reader is sent.
    pub json: Bytes,
    pub(crate) deleting: bool,
    labels: Labels,
    fields: Box<[Text]>,
}

/// The store gives a record its version, so the stored JSON has none. This puts it first in the metadata.
pub(crate) fn with_version(stored: &[u8], version: ResourceVersion) -> Bytes {
    const METADATA: &[u8] = br#""metadata":{"#;
    let Some(start) = memchr::memmem::find(stored, METADATA) else { return Bytes::copy_from_slice(stored) };
    let (head, mut tail) = stored.split_at(start + METADATA.len());
    if tail.starts_with(br#""resourceVersion""#) {
        tail = &tail[memchr::memchr(b',', tail).map_or(0, |comma| comma + 1)..];
    }
    [head, format!(r#""resourceVersion":"{version}","#).as_bytes(), tail].concat().into()
}

impl Entry {
    pub(crate) fn new(mut object: Object, stored: &[u8], version: ResourceVersion) -> Self {
        let (kind, fields) = (object.kind(), object.field_values().into());
        let metadata = object.metadata_mut();
        Self {
            kind,
            key: metadata.key(),
            uid: metadata.uid,
            version,
            json: with_version(stored, version),
            deleting: metadata.deletion_timestamp.is_some(),
            labels: std::mem::take(&mut metadata.labels),
            fields,
        }
    }

    /// The last state of an object that was deleted at `version`.
    pub(crate) fn deleted_at(&self, version: ResourceVersion) -> Self {
        Self { version, json: with_version(&self.json, version), ..self.clone() }
    }

    pub fn object(&self) -> Result<Object, Status> {
        self.kind.decode_stored(&self.json).map_err(|error| Status::new(Reason::InternalError, error.to_string()))
    }

    /// The value that a field selector compares.
    pub fn field(&self, name: &str) -> &str {
        match name {
            FieldSelector::NAME => &self.key.name,
            FieldSelector::NAMESPACE => &self.key.namespace,
            _ => self
                .kind
                .info()
                .fields
                .iter()
                .zip(&self.fields)
                .find(|(field, _)| **field == name)
                .map_or("", |(_, value)| value),
        }
    }

    pub(crate) fn indexed_value(&self) -> Option<&Text> {
        self.fields.first()
    }
}

/// Picks out some objects of one kind.
#[derive(Clone, Debug)]
pub struct Filter {
    pub kind: Kind,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
}

impl Filter {
    pub fn all(kind: Kind) -> Self {
        Self { kind, labels: LabelSelector::default(), fields: FieldSelector::default() }
    }

    pub fn with(self, field: &'static str, value: &str) -> Self {
        Self { fields: self.fields.and(field, value), ..self }
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        let value = |field: &str| match entry.field(field) {
            list if field == Volume::NODES_FIELD => {
                list.split(',').find(|one| Some(*one) == self.fields.pinned(field)).unwrap_or(list)
            }
            value => value,
        };
        entry.kind == self.kind && self.fields.matches(value) && self.labels.matches(&entry.labels)
    }
}
