//! The local volumes on disk: `ID/data`, with `ID/record.json` beside it.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use orch_agent_core::volumes::FolderRecord;
use orch_api::Uid;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedMutexGuard, watch};

use crate::folders::remove_tree;

const FORMAT: u32 = 1;
pub(super) const DATA: &str = "data";
const RECORD: &str = "record.json";
/// A folder gets this ending in one step, so that a part of it is never taken for the whole.
const ERASED: &str = "erased";

#[derive(Serialize, Deserialize, JsonSchema)]
struct Stored {
    format: u32,
    record: FolderRecord,
}

pub(crate) struct Store {
    root: PathBuf,
    records: Mutex<BTreeMap<Uid, FolderRecord>>,
    locks: Mutex<HashMap<Uid, Weak<tokio::sync::Mutex<()>>>>,
    changes: watch::Sender<()>,
}

/// The sole right to change one folder. Its methods block.
pub(super) struct Locked {
    store: Arc<Store>,
    id: Uid,
    _guard: OwnedMutexGuard<()>,
}

impl Store {
    /// A folder whose record is damaged is left as it is, and counts as missing.
    pub(crate) fn open(root: PathBuf, changes: watch::Sender<()>) -> io::Result<Self> {
        let mut records = BTreeMap::new();
        for entry in fs::read_dir(&root).into_iter().flatten() {
            let path = entry?.path().join(RECORD);
            if path.parent().is_some_and(|folder| folder.extension().is_none()) {
                records.extend(read(&path)?.map(|record| (record.identity.folder.id, record)));
            }
        }
        Ok(Self {
            root,
            records: Mutex::new(records),
            locks: Mutex::default(),
            changes,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.records.lock().is_empty()
    }

    pub(crate) fn data(&self, id: Uid) -> PathBuf {
        self.folder(id).join(DATA)
    }

    pub(super) fn folder(&self, id: Uid) -> PathBuf {
        self.root.join(id.to_string())
    }

    pub(super) fn get(&self, id: Uid) -> Option<FolderRecord> {
        self.records.lock().get(&id).cloned()
    }

    pub(super) fn ids(&self) -> Vec<Uid> {
        self.records.lock().keys().copied().collect()
    }

    pub(super) fn all(&self) -> Vec<FolderRecord> {
        self.records.lock().values().cloned().collect()
    }

    /// Runs `work` on a thread of its own. The lock is held to its end, even if the caller stops waiting.
    pub(super) async fn with<T: Send + 'static>(
        self: &Arc<Self>,
        id: Uid,
        work: impl FnOnce(&Locked) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let lock = {
            let mut locks = self.locks.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&id).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(id, Arc::downgrade(&lock));
            lock
        };
        let locked = Locked {
            store: self.clone(),
            id,
            _guard: lock.lock_owned().await,
        };
        tokio::task::spawn_blocking(move || work(&locked)).await?
    }

    /// Finishes what an agent that was killed had begun.
    pub(super) async fn clear_erased(&self) {
        let root = self.root.clone();
        let clear = move || {
            let paths = fs::read_dir(root)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path());
            for path in paths.filter(|path| path.extension().is_some_and(|ending| ending == ERASED)) {
                if let Err(error) = remove_tree(&path) {
                    tracing::warn!("cannot erase {}: {error}", path.display());
                }
            }
        };
        let _ = tokio::task::spawn_blocking(clear).await;
    }
}

fn read(path: &Path) -> io::Result<Option<FolderRecord>> {
    if !path.exists() {
        return Ok(None);
    }
    match serde_json::from_slice(&fs::read(path)?) {
        Ok(Stored {
            format: ..=FORMAT,
            record,
        }) => Ok(Some(record)),
        Ok(Stored { format, .. }) => Err(io::Error::other(format!(
            "{} has the newer format {format}",
            path.display()
        ))),
        Err(error) => {
            tracing::warn!("cannot read {}: {error}", path.display());
            Ok(None)
        }
    }
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

impl Locked {
    pub(super) fn folder(&self) -> PathBuf {
        self.store.folder(self.id)
    }

    pub(super) fn record(&self) -> Option<FolderRecord> {
        self.store.get(self.id)
    }

    /// Makes its folders, unless they are there. Whoever gets to `data`, which only a mount does, may write to it.
    pub(super) fn create(&self) -> io::Result<()> {
        let root = &self.store.root;
        let data = self.store.data(self.id);
        if !data.exists() {
            DirBuilder::new().recursive(true).mode(0o700).create(&data)?;
            fs::set_permissions(&data, Permissions::from_mode(0o777))?;
            fs::set_permissions(root, Permissions::from_mode(0o711))?;
        }
        root.ancestors().take(2).try_for_each(sync)
    }

    /// Finds a folder that someone has put back.
    pub(super) fn reload(&self) -> io::Result<Option<FolderRecord>> {
        let found = read(&self.folder().join(RECORD))?.filter(|record| record.identity.folder.id == self.id);
        self.store
            .records
            .lock()
            .extend(found.clone().map(|record| (self.id, record)));
        Ok(found)
    }

    pub(super) fn save(&self, record: FolderRecord) -> io::Result<()> {
        let folder = self.folder();
        let stored = Stored { format: FORMAT, record };
        let draft = folder.join("record.draft");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(&stored)?)
            .and_then(|()| file.sync_all())?;
        fs::rename(draft, folder.join(RECORD)).and_then(|()| sync(&folder))?;
        self.store.records.lock().insert(self.id, stored.record);
        self.store.changes.send_replace(());
        Ok(())
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut FolderRecord)) -> io::Result<()> {
        let mut record = self.record().ok_or(io::ErrorKind::NotFound)?;
        change(&mut record);
        self.save(record)
    }

    pub(super) fn erase(&self) -> io::Result<()> {
        let folder = self.folder();
        let erased = self.folder().with_extension(ERASED);
        if folder.exists() {
            remove_tree(&erased)?;
            fs::rename(folder, &erased).and_then(|()| sync(&self.store.root))?;
        }
        self.store.records.lock().remove(&self.id);
        self.store.changes.send_replace(());
        remove_tree(&erased).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with_since::<Stored>("volume", "0.2.0")
            .assert_compatible("agent-local-volume");
    }
}
