//! A change in the store, before and after it is applied.

use std::sync::Arc;

use orch_api::{Kind, ObjectKey, ResourceVersion, Text};

use crate::entry::Entry;
use crate::indexes::data_keys::Decrypted;
use crate::keys::FENCES;

/// One change in the store, decoded. Decoding is apart from applying so that it needs no lock.
#[derive(Clone)]
pub struct StoredChange {
    pub(crate) version: ResourceVersion,
    pub(crate) content: Content,
    pub(crate) decrypted: Option<Decrypted>,
}

#[derive(Clone)]
pub(crate) enum Content {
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
    pub fn new(key: &str, cause: String) -> Self {
        Self { key: key.into(), cause }
    }
}

impl StoredChange {
    pub fn with(self, decrypted: Decrypted) -> Self {
        Self {
            decrypted: Some(decrypted),
            ..self
        }
    }

    /// For a record that is not sealed; the encryption's `RecordReader` takes any. `value` is None for a deletion.
    pub fn decode(key: &str, value: Option<&[u8]>, version: ResourceVersion) -> Result<Self, UnreadableRecord> {
        let (folder, rest) = key.split_once('/').unwrap_or((key, ""));
        let content = match (Kind::from_plural(folder), value) {
            (Some(kind), Some(value)) => {
                let reading = kind
                    .read(value)
                    .map_err(|error| UnreadableRecord::new(key, error.to_string()))?;
                Content::Put(Arc::new(Entry::new(reading, value, version)))
            }
            (Some(kind), None) => {
                let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
                Content::Deleted(kind, ObjectKey::new(namespace, name))
            }
            (None, _) if folder == FENCES => Content::Fence {
                lease: rest.into(),
                note: value.map(|note| String::from_utf8_lossy(note).into()),
            },
            (None, _) => Content::OfUnknownKind {
                key: key.into(),
                exists: value.is_some(),
            },
        };
        Ok(Self {
            version,
            content,
            decrypted: None,
        })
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
