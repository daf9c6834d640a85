//! Which store and cluster the data folder serves, kept in its file `served`, so that a start on another is refused.

mod judgement;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use orch_api::{Cluster, Job, Kind, Resource, Uid, V0_2};
use orch_store::Connection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

pub(crate) use self::judgement::WrongStore;
use self::judgement::{Found, Memory};
use super::memory;
use super::rewind::cluster_id;
use crate::server::Server;
use crate::{Options, StartError};

const FORMAT: u32 = 1;
const INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-since" = V0_2))]
struct Record {
    format: u32,
    last: Service,
    /// Kept until the last cluster has a job or is restored, so that a move can be called off and a typo put right.
    left: Option<Service>,
}

/// One cluster in one store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Service {
    address: Address,
    cluster_id: Uid,
    epoch_base: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Address {
    /// Empty for the embedded store.
    etcd: Vec<String>,
    region: String,
}

pub(crate) struct Served {
    path: PathBuf,
    address: Address,
    /// What the store is held to. None for a new folder, and with `--switch-store`.
    memory: Option<Memory>,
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
            Ok(bytes) => serde_json::from_slice::<Record>(&bytes).ok().filter(|record| record.format <= FORMAT),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(StartError::DataFolder { path, cause }),
        };
        let memory = match record.clone() {
            _ if options.switch_store => {
                tracing::warn!("--switch-store lets this server take any store; leave it out from the next start on");
                None
            }
            Some(record) => Some(Memory::Recorded(record)),
            None => memory::last_served(data_dir).await.map(|(cluster_id, seen)| Memory::Inferred { cluster_id, seen }),
        };
        let address = Address { etcd: options.etcd.clone(), region: options.region.clone() };
        if let Some(memory) = &memory
            && address.is_embedded()
            && !data_dir.join("store.redb").exists()
        {
            memory.judge(&address, None)?;
        }
        Ok(Self { path, address, memory, file: Mutex::new(Kept { record, is_failing: false }) })
    }

    /// Comes before anything is written to the store.
    pub(crate) async fn check(&self, connection: &Connection) -> Result<(), StartError> {
        let Some(memory) = &self.memory else { return Ok(()) };
        let first = async |plural: &str| connection.peek(&format!("{plural}/")).await;
        let Some(peek) = first(Cluster::INFO.plural).await? else { return Ok(memory.judge(&self.address, None)?) };
        // Loading the store says what is wrong with a record that cannot be read.
        let Ok(Cluster { metadata, status, .. }) = serde_json::from_slice(&peek.value) else { return Ok(()) };
        let found = Found {
            cluster_id: metadata.uid,
            replaced_clusters: status.restore.unwrap_or_default().replaced_clusters,
            epoch_base: peek.epoch_base,
            latest: peek.latest,
            has_jobs: first(Job::INFO.plural).await?.is_some(),
        };
        Ok(memory.judge(&self.address, Some(&found))?)
    }
}

impl Record {
    fn after(earlier: Option<&Self>, last: Service, has_jobs: bool) -> Self {
        let left = earlier.filter(|_| !has_jobs).and_then(|earlier| {
            let is_other = |service: &&Service| service.cluster_id != last.cluster_id;
            Some(earlier.left.as_ref().unwrap_or(&earlier.last)).filter(is_other).cloned()
        });
        Self { format: FORMAT, last, left }
    }
}

/// Brings the file up to date. A full disk must not keep a server from serving, so a failure is only logged.
pub(crate) async fn keep_record(server: &Server) {
    let Served { path, address, file, .. } = &server.snapshots.served;
    let mut kept = file.lock().await;
    let (id, has_jobs) = {
        let state = server.cache.read();
        (cluster_id(&state), state.count(Kind::Job) > 0)
    };
    let Some(cluster_id) = id else { return };
    let last = Service { address: address.clone(), cluster_id, epoch_base: server.store.epoch_base().0 };
    let record = Record::after(kept.record.as_ref(), last, has_jobs);
    if kept.record.as_ref() == Some(&record) {
        return;
    }
    let (path, text) = (path.clone(), format!("{:#}\n", serde_json::json!(record)));
    let writing = tokio::task::spawn_blocking(move || orch_files::write_private(&path, text.as_bytes()));
    match writing.await.unwrap_or_else(|error| Err(io::Error::other(error))) {
        Ok(()) => *kept = Kept { record: Some(record), is_failing: false },
        Err(_) if std::mem::replace(&mut kept.is_failing, true) => {}
        Err(error) => tracing::warn!(%error, "cannot note in the data folder which store it serves"),
    }
}

/// A restore through any server may change the cluster's id. Never returns.
pub(super) async fn follow(server: &Server) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        keep_record(server).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cluster_that_was_left_is_kept_until_the_next_is_used() {
        let service = |id| Service {
            address: Address { etcd: Vec::new(), region: "default".into() },
            cluster_id: Uid::from_random_bits(id),
            epoch_base: 1,
        };
        let mut record = None;
        for (case, id, has_jobs, left) in [
            ("the first", 1, true, None),
            ("an empty one", 2, false, Some(1)),
            ("another empty one", 3, false, Some(1)),
            ("the first is restored", 1, false, None),
            ("an empty one again", 4, false, Some(1)),
            ("which gets a job", 4, true, None),
            ("and loses it", 4, false, None),
        ] {
            let next = Record::after(record.as_ref(), service(id), has_jobs);
            assert_eq!(next.left, left.map(service), "{case}");
            record = Some(next);
        }
    }

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default().with::<Record>("record").assert_compatible("served");
    }
}
