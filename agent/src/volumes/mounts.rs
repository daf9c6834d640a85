//! What may be mounted on this node. It is stored before a mount is asked for, and forgotten after the unmount.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use orch_api::{ObjectKey, Uid};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

const FORMAT: u32 = 1;

/// All that is needed to unmount a volume, even one that the cluster has forgotten.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct VolumeMounts {
    pub key: ObjectKey,
    pub uid: Uid,
    pub plugin: String,
    pub external_id: String,
    /// By allocation: whether it is known to be mounted.
    pub targets: BTreeMap<Uid, bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Stored {
    format: u32,
    boot: String,
    #[serde(rename = "holding")]
    record: VolumeMounts,
}

pub(super) struct Mounts {
    root: PathBuf,
    boot: String,
    records: Mutex<BTreeMap<Uid, VolumeMounts>>,
    /// Those that the cluster has forgotten, that no task uses, and that their plugin will not unmount.
    stuck: Mutex<BTreeSet<Uid>>,
    changes: watch::Sender<()>,
}

/// Has all of a plugin's mounts. It is apart from the allocations' folders, which are removed with all in them.
pub(super) fn mounts_folder(root: &Path, plugin: &str) -> PathBuf {
    root.join("mounts").join(plugin)
}

pub(super) fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn allowing_absence(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| {
        if error.kind() == io::ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}

impl Mounts {
    pub(super) fn open(root: &Path, boot: &str, changes: watch::Sender<()>) -> io::Result<Self> {
        let mut records = BTreeMap::new();
        for entry in fs::read_dir(root.join("holdings")).into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_none_or(|extension| extension != "json") {
                continue;
            }
            let Stored {
                format,
                boot: written_in,
                mut record,
            } = serde_json::from_slice(&fs::read(&path)?)?;
            if format > FORMAT {
                return Err(io::Error::other(format!(
                    "{} has the newer format {format}",
                    path.display()
                )));
            }
            if written_in != boot {
                for is_mounted in record.targets.values_mut() {
                    *is_mounted = false;
                }
            }
            records.insert(record.uid, record);
        }
        Ok(Self {
            root: root.into(),
            boot: boot.into(),
            records: Mutex::new(records),
            stuck: Mutex::default(),
            changes,
        })
    }

    pub(super) fn uids(&self) -> Vec<Uid> {
        self.records.lock().keys().copied().collect()
    }

    /// Those that the node must be waited for.
    pub(super) fn shown(&self) -> Vec<Uid> {
        self.uids()
            .into_iter()
            .filter(|uid| !self.stuck.lock().contains(uid))
            .collect()
    }

    pub(super) fn set_stuck(&self, volume: Uid, is_stuck: bool) {
        let is_news = if is_stuck {
            self.stuck.lock().insert(volume)
        } else {
            self.stuck.lock().remove(&volume)
        };
        if is_news {
            self.changes.send_replace(());
        }
    }

    pub(super) fn get(&self, volume: Uid) -> Option<VolumeMounts> {
        self.records.lock().get(&volume).cloned()
    }

    pub(super) fn published(&self, key: &ObjectKey, allocation: Uid) -> Option<PathBuf> {
        let records = self.records.lock();
        let record = records
            .values()
            .find(|one| one.key == *key && one.targets.get(&allocation) == Some(&true))?;
        Some(self.target(record, allocation))
    }

    fn folder(&self, record: &VolumeMounts) -> PathBuf {
        mounts_folder(&self.root, &record.plugin).join(record.uid.to_string())
    }

    pub(super) fn staging(&self, record: &VolumeMounts) -> PathBuf {
        self.folder(record).join("staging")
    }

    pub(super) fn target(&self, record: &VolumeMounts, allocation: Uid) -> PathBuf {
        self.folder(record).join(allocation.to_string())
    }

    fn file(&self, record: &VolumeMounts) -> PathBuf {
        self.root.join("holdings").join(format!("{}.json", record.uid))
    }

    /// Also makes its staging folder.
    pub(super) async fn save(&self, record: &VolumeMounts) -> io::Result<()> {
        let file = self.file(record);
        let staging = self.staging(record);
        let json = serde_json::to_vec(&Stored {
            format: FORMAT,
            boot: self.boot.clone(),
            record: record.clone(),
        })?;
        let write = move || {
            let folder = file.parent().unwrap_or(&file);
            let draft = file.with_extension("draft");
            create_private(folder)?;
            let mut output = File::create(&draft)?;
            output.write_all(&json).and_then(|()| output.sync_all())?;
            fs::rename(draft, &file)?;
            File::open(folder)?.sync_all()?;
            // A broken mount answers with an error, and must not keep its own removal from being recorded.
            create_private(&staging).or_else(|error| {
                if error.kind() == io::ErrorKind::AlreadyExists {
                    Ok(())
                } else {
                    Err(error)
                }
            })
        };
        tokio::task::spawn_blocking(write).await??;
        self.records.lock().insert(record.uid, record.clone());
        self.changes.send_replace(());
        Ok(())
    }

    /// Only empty folders are removed, so this fails rather than reach into a volume that is still mounted.
    pub(super) async fn forget(&self, record: &VolumeMounts) -> io::Result<()> {
        let file = self.file(record);
        let folder = self.folder(record);
        let remove = move || {
            fs::read_dir(&folder)
                .into_iter()
                .flatten()
                .try_for_each(|entry| fs::remove_dir(entry?.path()))?;
            allowing_absence(fs::remove_dir(folder)).and_then(|()| allowing_absence(fs::remove_file(file)))
        };
        tokio::task::spawn_blocking(remove).await??;
        self.records.lock().remove(&record.uid);
        self.changes.send_replace(());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_mount_outlasts_the_agent_but_not_a_reboot_and_data_is_never_removed() {
        let root = tempfile::tempdir().unwrap();
        let allocation = Uid::random();
        let open = |boot| Mounts::open(root.path(), boot, watch::Sender::default()).unwrap();
        let record = VolumeMounts {
            uid: Uid::random(),
            targets: [(allocation, true)].into(),
            ..VolumeMounts::default()
        };
        open("first").save(&record).await.unwrap();
        assert!(open("first").published(&record.key, allocation).is_some());
        let rebooted = open("second");
        assert_eq!(
            (rebooted.published(&record.key, allocation), rebooted.uids()),
            (None, vec![record.uid])
        );
        let data = rebooted.staging(&record).join("data");
        fs::write(&data, "").unwrap();
        assert!(rebooted.forget(&record).await.is_err());
        fs::remove_file(data).unwrap();
        rebooted.forget(&record).await.unwrap();
        assert!(open("second").uids().is_empty());
    }

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Stored>("volume")
            .assert_compatible("agent-volume");
    }
}
