//! The transaction that writes become.

use std::collections::BTreeMap;

use bytes::Bytes;
use orch_api::wire::Write;
use orch_api::{ObjectKey, Resource, ResourceVersion};

use crate::entry::with_version;
use crate::keys::{fence_key, store_key};
use crate::state::State;

/// A transaction for the store. Its conditions cover what was read, so a stale state cannot make it wrong.
#[derive(Debug, Default)]
pub struct Admitted {
    /// Each key must have this version, or with None be absent.
    pub conditions: BTreeMap<String, Option<ResourceVersion>>,
    /// Each key gets this value, or with None is deleted. Empty if nothing would change.
    pub operations: Vec<(String, Option<Bytes>)>,
    /// One for each write.
    pub outcomes: Vec<Outcome>,
    /// Deletions that have more to clear away than this transaction holds. The server repeats them.
    pub unfinished: Vec<Write>,
}

impl Admitted {
    pub fn depend_on<R: Resource>(&mut self, state: &State, name: &str) -> Option<R> {
        let key = ObjectKey::global(name);
        self.conditions.insert(
            store_key(R::KIND, &key),
            state.get(R::KIND, &key).map(|entry| entry.version),
        );
        state.object(&key)
    }

    pub fn depend_on_fence(&mut self, state: &State, name: &str) {
        self.conditions.insert(fence_key(name), state.fence_version(name));
    }

    pub fn move_fence(&mut self, name: &str, note: &str) {
        let key = fence_key(name);
        if self.operations.iter().all(|(other, _)| *other != key) {
            self.operations.push((key, Some(note.to_owned().into())));
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// As it is stored, or was last.
    pub stored: Bytes,
    /// Which of the operations stores it. None if it does not change.
    pub operation: Option<usize>,
    pub is_new: bool,
    pub warnings: Vec<String>,
}

impl Outcome {
    /// The object to answer with, given the versions that the store gave the operations.
    pub fn json(&self, versions: &[ResourceVersion]) -> Bytes {
        match self.operation.and_then(|operation| versions.get(operation)) {
            Some(version) => with_version(&self.stored, *version),
            None => self.stored.clone(),
        }
    }
}
