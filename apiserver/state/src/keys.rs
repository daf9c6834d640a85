//! The keys of records in the store.

use orch_api::{Kind, ObjectKey};

/// Beside each lease lies a key that changes only with its term, so renewals do not disturb fenced writes.
pub const FENCES: &str = "fences";

pub fn store_key(kind: Kind, key: &ObjectKey) -> String {
    format!("{}/{key}", kind.info().plural)
}

pub fn kind_of(store_key: &str) -> Option<Kind> {
    Kind::from_plural(store_key.split_once('/')?.0)
}

pub fn fence_key(lease: &str) -> String {
    format!("{FENCES}/{lease}")
}
