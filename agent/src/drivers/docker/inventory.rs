//! Finds this agent's containers in the engine by their labels, and takes back those of which it has lost its records.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bollard::models::ContainerSummary;
use bollard::query_parameters::ListContainersOptions;
use jiff::Timestamp;
use orch_api::{LogPolicy, Uid};
use orch_supervisor::{LogSpec, StopPolicy, Task};
use tokio::sync::watch;

use super::config::{ALLOCATION_UID_LABEL, CLUSTER_LABEL, Labels};
use super::containers::Containers;
use super::engine::Engine;
use super::record::Record;
use super::watch::Watcher;
use crate::drivers::usage::WrittenBytes;
use crate::drivers::{AllocationLabels, DriverError, task_id};
use crate::folders::Folders;

const MEASURING_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Inventory {
    pub engine: Arc<Engine>,
    pub containers: Arc<Containers>,
    pub watcher: Arc<Watcher>,
    pub agent_labels: Labels,
    pub data_dir: PathBuf,
    /// Whether the agent started with any stored allocation.
    pub has_records: bool,
    /// Of each allocation that had a container when the engine first answered. None until then.
    pub labels: watch::Sender<Option<HashMap<Uid, AllocationLabels>>>,
    /// The images of those containers, by their names.
    pub images: OnceLock<HashMap<String, String>>,
}

/// One of this agent's containers, as the engine lists it.
pub(super) struct Listed {
    pub allocation: Uid,
    pub name: String,
    pub summary: ContainerSummary,
}

impl Inventory {
    /// No container starts before.
    pub(super) fn is_taken(&self) -> bool {
        self.labels.borrow().is_some()
    }

    pub(super) async fn await_taken(&self) {
        let _ = self.labels.subscribe().wait_for(Option::is_some).await;
    }

    pub(super) fn labels_of(&self, allocation: Uid) -> Option<AllocationLabels> {
        self.labels.borrow().as_ref()?.get(&allocation).cloned()
    }

    pub(super) fn image_of(&self, container: &str) -> Option<String> {
        self.images.get()?.get(container).cloned()
    }

    /// Call this with the engine's first list.
    pub(super) fn take(&self, all: &[Listed]) {
        let mut labels = HashMap::new();
        for listed @ Listed {
            allocation, summary, ..
        } in all
        {
            let label = |name: &str| {
                summary
                    .labels
                    .as_ref()
                    .and_then(|all| all.get(name))
                    .map_or("", String::as_str)
            };
            let cluster_id = serde_json::from_value(label(CLUSTER_LABEL).into()).unwrap_or_default();
            labels.insert(
                *allocation,
                crate::drivers::attempt::read_labels(cluster_id, |name| label(&format!("orch.dev/{name}")).into()),
            );
            // Without a cluster nobody could order it to stop, and an agent with records knows that it is not wanted.
            let is_kept = !cluster_id.is_unset() || !self.has_records;
            if is_kept
                && let Some(record) = self.describe(listed)
                && self.containers.find(&record.task.id).is_none()
            {
                self.watcher.watch(self.containers.adopt(record));
            }
        }
        let image = |one: &Listed| Some((one.name.clone(), one.summary.image.clone()?));
        self.images.get_or_init(|| all.iter().filter_map(image).collect());
        self.labels.send_replace(Some(labels));
    }

    /// None unless it is a task's, and runs.
    fn describe(
        &self,
        Listed {
            allocation,
            name,
            summary,
        }: &Listed,
    ) -> Option<Record> {
        summary
            .state
            .filter(|state| matches!(state.as_ref(), "running" | "paused"))?;
        let (task, attempt) = name.split_once('.')?.1.split_once('.')?;
        let attempt = attempt.parse().ok()?;
        let LogPolicy {
            max_files,
            max_file_size,
        } = LogPolicy::default();
        let directory = Folders::at(self.data_dir.clone()).logs(*allocation, task);
        let started_at = summary
            .created
            .and_then(|second| Timestamp::from_second(second).ok())
            .unwrap_or_default();
        let task = Task {
            id: task_id(*allocation, task, attempt),
            attempt,
            pid: 0,
            started_at,
            exit: None,
        };
        let mode = summary
            .host_config
            .as_ref()
            .and_then(|host| host.network_mode.as_deref());
        Some(Record {
            allocation: *allocation,
            task,
            container: None,
            shares_network: mode.is_some_and(|mode| mode.starts_with("container:")),
            logs: LogSpec {
                directory,
                max_files,
                max_file_bytes: max_file_size.0,
            },
            stop: StopPolicy::default(),
            stopping: None,
        })
    }

    pub(super) async fn written_bytes(&self) -> Vec<WrittenBytes> {
        if self.containers.is_empty() {
            return Vec::new();
        }
        let listing = self.list_with(ListContainersOptions {
            size: true,
            ..ListContainersOptions::default()
        });
        let Ok(Ok(all)) = tokio::time::timeout(MEASURING_PATIENCE, listing).await else {
            return Vec::new();
        };
        let written = |one: &Listed| WrittenBytes {
            allocation: one.allocation,
            bytes: one.summary.size_rw.unwrap_or(0).unsigned_abs(),
        };
        all.iter().map(written).collect()
    }

    pub(super) async fn list(&self) -> Result<Vec<Listed>, DriverError> {
        self.list_with(ListContainersOptions::default()).await
    }

    async fn list_with(&self, options: ListContainersOptions) -> Result<Vec<Listed>, DriverError> {
        let labels = self
            .agent_labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let filters = Some([("label".into(), labels)].into());
        let options = ListContainersOptions {
            all: true,
            filters,
            ..options
        };
        let ours = |summary: ContainerSummary| {
            let uid = summary.labels.as_ref()?.get(ALLOCATION_UID_LABEL)?;
            let allocation = serde_json::from_value(uid.as_str().into()).ok()?;
            // An image that was made from one of our containers passes its labels on to someone else's.
            let prefix = format!("/orch-{allocation}");
            let name = summary.names.iter().flatten().find(|name| name.starts_with(&prefix))?[1..].to_owned();
            Some(Listed {
                allocation,
                name,
                summary,
            })
        };
        Ok(self
            .engine
            .client()?
            .list_containers(Some(options))
            .await?
            .into_iter()
            .filter_map(ours)
            .collect())
    }
}
