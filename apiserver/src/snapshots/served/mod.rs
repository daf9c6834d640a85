//! Which store and cluster the data folder serves, kept in its file `served`, so that a start on another is refused.

mod comparison;
mod record;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use orch_api::{Cluster, Job, Kind, Resource};
use orch_store::{Connection, Store};
use tokio::sync::Mutex;

pub(crate) use self::comparison::WrongStore;
use self::comparison::{Expected, Found};
use self::record::{Address, Binding, FORMAT, Record};
use super::highest_version;
use crate::cache::Cache;
use crate::error::StartError;
use crate::options::Options;
use crate::reader::cluster_id;

const INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Served {
    path: PathBuf,
    address: Address,
    /// What the store is held to. None for a new folder, and with `--switch-store`.
    expected: Option<Expected>,
    file: Mutex<Kept>,
}

struct Kept {
    record: Option<Record>,
    is_failing: bool,
}

impl Served {
    /// Refuses what it can without the store, as opening the embedded one would create it.
    pub(crate) async fn read(options: &Options, data_dir: &Path) -> Result<Self, StartError> {
        let path = data_dir.join("served");
        let record = match tokio::fs::read(&path).await {
            Ok(bytes) => serde_json::from_slice::<Record>(&bytes)
                .ok()
                .filter(|record| record.format <= FORMAT),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(StartError::DataFolder { path, cause }),
        };
        let expected = match record.clone() {
            _ if options.switch_store => {
                tracing::warn!("--switch-store lets this server take any store; leave it out from the next start on");
                None
            }
            Some(record) => Some(Expected::Recorded(record)),
            None => highest_version::last_served(data_dir)
                .await
                .map(|(cluster_id, seen)| Expected::Inferred { cluster_id, seen }),
        };
        let address = Address {
            etcd: options.etcd.clone(),
            region: options.region.clone(),
        };
        if let Some(expected) = &expected
            && address.is_embedded()
            && !data_dir.join("store.redb").exists()
        {
            expected.check(&address, None)?;
        }
        Ok(Self {
            path,
            address,
            expected,
            file: Mutex::new(Kept {
                record,
                is_failing: false,
            }),
        })
    }

    /// Comes before anything is written to the store.
    pub(crate) async fn check(&self, connection: &Connection) -> Result<(), StartError> {
        let Some(expected) = &self.expected else { return Ok(()) };
        let first = async |plural: &str| connection.peek(&format!("{plural}/")).await;
        let Some(peek) = first(Cluster::INFO.plural).await? else {
            return Ok(expected.check(&self.address, None)?);
        };
        // Loading the store says what is wrong with a record that cannot be read.
        let Ok(Cluster { metadata, status, .. }) = serde_json::from_slice(&peek.value) else {
            return Ok(());
        };
        let found = Found {
            cluster_id: metadata.uid,
            replaced_clusters: status.restore.unwrap_or_default().replaced_clusters,
            epoch_base: peek.epoch_base,
            latest: peek.latest,
            has_jobs: first(Job::INFO.plural).await?.is_some(),
        };
        Ok(expected.check(&self.address, Some(&found))?)
    }

    /// Brings the file up to date. A full disk must not keep a server from serving, so a failure is only logged.
    pub(crate) async fn update(&self, store: &Store, cache: &Cache) {
        let Self {
            path, address, file, ..
        } = self;
        let mut kept = file.lock().await;
        let (id, has_jobs) = {
            let state = cache.read();
            (cluster_id(&state), state.count(Kind::Job) > 0)
        };
        let Some(cluster_id) = id else { return };
        let last = Binding {
            address: address.clone(),
            cluster_id,
            epoch_base: store.epoch_base().0,
        };
        let record = Record::after(kept.record.as_ref(), last, has_jobs);
        if kept.record.as_ref() == Some(&record) {
            return;
        }
        let path = path.clone();
        let text = format!("{:#}\n", serde_json::json!(record));
        let writing = tokio::task::spawn_blocking(move || orch_files::write_private(&path, text.as_bytes()));
        match writing.await.unwrap_or_else(|error| Err(io::Error::other(error))) {
            Ok(()) => {
                *kept = Kept {
                    record: Some(record),
                    is_failing: false,
                }
            }
            Err(_) if std::mem::replace(&mut kept.is_failing, true) => {}
            Err(error) => tracing::warn!(%error, "cannot note in the data folder which store it serves"),
        }
    }

    /// A restore through any server may change the cluster's id. Never returns.
    pub(crate) async fn keep_updating(&self, store: &Store, cache: &Cache) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            self.update(store, cache).await;
        }
    }
}
