//! An object as the server keeps it: encoded once, with what selectors need beside it.

use bytes::Bytes;
use orch_api::{
    FieldSelector, Kind, Labels, Object, ObjectKey, Reading, Reason, Resource, ResourceVersion, Status, Text, Uid,
    Unknown,
};

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub key: ObjectKey,
    pub uid: Uid,
    pub version: ResourceVersion,
    /// What every reader is sent.
    pub json: Bytes,
    pub deleting: bool,
    pub(crate) labels: Labels,
    fields: Box<[Text]>,
    /// If it holds something that this build does not know: that, and the JSON of the rest.
    partial: Option<Box<(Unknown, Bytes)>>,
}

/// The store gives a record its version, so the stored JSON has none. This puts it first in the metadata.
pub(crate) fn with_version(stored: &[u8], version: ResourceVersion) -> Bytes {
    const METADATA: &[u8] = br#""metadata":{"#;
    let Some(start) = memchr::memmem::find(stored, METADATA) else {
        return Bytes::copy_from_slice(stored);
    };
    let (head, mut tail) = stored.split_at(start + METADATA.len());
    if tail.starts_with(br#""resourceVersion""#) {
        tail = &tail[memchr::memchr(b',', tail).map_or(0, |comma| comma + 1)..];
    }
    [head, format!(r#""resourceVersion":"{version}","#).as_bytes(), tail]
        .concat()
        .into()
}

pub(crate) fn without_version(json: &[u8]) -> Option<serde_json::Value> {
    let mut json: serde_json::Value = serde_json::from_slice(json).ok()?;
    json.get_mut("metadata")?.as_object_mut()?.remove("resourceVersion");
    Some(json)
}

impl Entry {
    pub fn new(Reading { mut object, unknown }: Reading, stored: &[u8], version: ResourceVersion) -> Self {
        // Another build may lay its JSON out otherwise.
        let rewritten = unknown
            .as_ref()
            .and_then(|_| without_version(stored))
            .map(|json| json.to_string());
        let stored = rewritten.as_ref().map_or(stored, String::as_bytes);
        let partial = unknown.map(|unknown| {
            object.metadata_mut().resource_version = version;
            Box::new((unknown, serde_json::to_vec(&object).unwrap_or_default().into()))
        });
        let kind = object.kind();
        let fields = object.field_values().into();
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
            partial,
        }
    }

    /// The last state of an object that was deleted at `version`.
    pub(crate) fn deleted_at(&self, version: ResourceVersion) -> Self {
        Self {
            version,
            json: with_version(&self.json, version),
            ..self.clone()
        }
    }

    pub fn with_json(&self, json: Bytes) -> Self {
        Self {
            json,
            partial: None,
            ..self.clone()
        }
    }

    pub fn unknown(&self) -> Option<&Unknown> {
        self.partial.as_ref().map(|partial| &partial.0)
    }

    /// The JSON of as much as this build knows.
    pub fn known(&self) -> &[u8] {
        self.partial.as_ref().map_or(&self.json, |partial| &partial.1)
    }

    pub fn object(&self) -> Result<Object, Status> {
        let reading = self.kind.read(self.known());
        reading
            .map(|reading| reading.object)
            .map_err(|error| Status::new(Reason::InternalError, error.to_string()))
    }

    /// `R` must be its kind.
    pub fn decoded<R: Resource>(&self) -> Option<R> {
        R::from_json(self.known()).ok()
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

/// As [`Entry::known`].
impl AsRef<[u8]> for Entry {
    fn as_ref(&self) -> &[u8] {
        self.known()
    }
}

pub fn encode(object: &Object) -> Result<Bytes, Status> {
    serde_json::to_vec(object)
        .map(Bytes::from)
        .map_err(|error| Status::new(Reason::InternalError, error.to_string()))
}
