//! Keeps the last records on disk, for a start with no API.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use orch_api::wire::ingress::{Record, Subject};
use serde::{Deserialize, Serialize};

use crate::error::IngressError;

const FILE: &str = "routes.json";

pub(crate) struct DataFolder {
    path: PathBuf,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "format")]
enum Saved {
    #[serde(rename = "1")]
    First { records: Vec<(Subject, Record)> },
}

impl DataFolder {
    pub(crate) fn open(path: &Path) -> Result<Self, IngressError> {
        let unusable = |source| IngressError::DataFolder {
            path: path.into(),
            source,
        };
        (DirBuilder::new().recursive(true).mode(0o700).create(path)).map_err(unusable)?;
        let lock = File::create(path.join("lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => IngressError::DataFolderInUse(path.into()),
            TryLockError::Error(error) => unusable(error),
        })?;
        Ok(Self {
            path: path.into(),
            _lock: lock,
        })
    }

    /// None if there is nothing usable. The API has it all, so that is no reason not to start.
    pub(super) fn load(&self) -> Option<Vec<(Subject, Record)>> {
        let file = self.path.join(FILE);
        match fs::read(&file).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Ok(Saved::First { records }) => Some(records),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => {
                tracing::warn!(file = %file.display(), %error, "cannot read the saved routes, so it waits for the API");
                None
            }
        }
    }

    pub(super) fn save(&self, records: Vec<(Subject, Record)>) -> io::Result<()> {
        orch_files::write_private(&self.path.join(FILE), &serde_json::to_vec(&Saved::First { records })?)
    }
}
