//! What the last run of the agent left in its state.

use orch_agent_core::{Record, Version};
use serde::de::DeserializeOwned;

use super::file::Values;

/// Raise this when an older release would misread what is stored.
pub(super) const FORMAT: u32 = 1;
pub(super) const FORMAT_KEY: &str = "format";
pub(super) const ALLOCATIONS: &str = "allocation/";
pub(super) const VERSIONS: &str = "version/";

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("it has format {0}, and this release reads up to {FORMAT}; run the release that wrote it, or a later one")]
    NewerFormat(u32),
    #[error("the entry {key} is unreadable")]
    Unreadable { key: String, source: serde_json::Error },
    #[error(transparent)]
    Database(#[from] redb::Error),
}

pub(crate) struct Stored {
    pub records: Vec<Record>,
    pub versions: Vec<Version>,
    pub(super) settings: Values,
}

impl Stored {
    pub(super) fn decode(values: Values) -> Result<Self, StateError> {
        let mut stored = Self {
            records: Vec::new(),
            versions: Vec::new(),
            settings: values,
        };
        if let Some(format) = stored.setting(FORMAT_KEY)?.filter(|format| *format > FORMAT) {
            return Err(StateError::NewerFormat(format));
        }
        stored.records = stored.take_all(ALLOCATIONS)?;
        stored.versions = stored.take_all(VERSIONS)?;
        Ok(stored)
    }

    pub(crate) fn setting<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StateError> {
        self.settings.get(key).map(|json| decode(key, json)).transpose()
    }

    /// The allocations of which a task has started.
    pub(crate) fn have_run(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().filter(|record| record.first_start.is_some())
    }

    /// The tasks of those, each after its namespace.
    pub(crate) fn tasks_that_ran(&self) -> impl Iterator<Item = (&str, &orch_api::Task)> {
        self.have_run().flat_map(|record| {
            let version = self
                .versions
                .iter()
                .find(|version| Some(&version.key) == record.version.as_ref());
            let group = version.and_then(|version| version.spec.group(&record.assignment.spec.group));
            group
                .into_iter()
                .flat_map(|group| &group.tasks)
                .map(|task| (&*record.assignment.key.namespace, task))
        })
    }

    fn take_all<T: DeserializeOwned>(&mut self, prefix: &str) -> Result<Vec<T>, StateError> {
        let entries = self.settings.extract_if(.., |key, _| key.starts_with(prefix));
        entries.map(|(key, json)| decode(&key, &json)).collect()
    }
}

fn decode<T: DeserializeOwned>(key: &str, json: &[u8]) -> Result<T, StateError> {
    serde_json::from_slice(json).map_err(|source| StateError::Unreadable {
        key: key.into(),
        source,
    })
}
