//! What a request can ask of a write.

use orch_api::{Propagation, Release};

/// What a single request can ask beyond a [`Write`]. The writes of a batch have the defaults, and pay for none of it.
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    /// Who comes to own the fields that the write sets. With None, the record of owners is left as it is.
    pub manager: Option<String>,
    /// Whether a new object starts with a record of owners. Otherwise its first apply makes one.
    pub record_from_creation: bool,
    pub patch: PatchFormat,
    pub unknown_fields: UnknownFields,
    pub propagation: Propagation,
    /// That of a controller, which writes objects back whole and so would erase what came later.
    pub writer_version: Option<Release>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PatchFormat {
    #[default]
    Merge,
    Strategic,
    Json,
    /// Creates the object if it is absent. `force` takes fields from their owners.
    Apply {
        force: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UnknownFields {
    #[default]
    Refuse,
    Warn,
    Ignore,
}
