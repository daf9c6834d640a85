//! Probes the engine, and removes this agent's containers that no task has and none can take back.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bollard::models::ContainerSummary;
use bollard::query_parameters::ListContainersOptions;
use orch_api::Uid;
use tokio::time::Instant;

use super::config::ALLOCATION_UID_LABEL;
use super::start::Pins;
use super::survey::Listed;
use super::{DockerDriver, holder};
use crate::drivers::DriverError;
use crate::error::Complaint;

const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const PROBE_INTERVAL_WHILE_AWAY: Duration = Duration::from_secs(1);
/// For a container that Docker finished making after the call for it was given up.
const SWEEP_INTERVAL: Duration = Duration::from_secs(300);
const MEASURING_PATIENCE: Duration = Duration::from_secs(30);

impl DockerDriver {
    /// Never returns.
    pub(super) async fn keep_up(self: Arc<Self>, first_probe: tokio::sync::oneshot::Sender<()>) {
        let (mut complaint, mut swept_at) = (Complaint::default(), Instant::now());
        let mut answers = self.engine.probe().await;
        drop(first_probe);
        loop {
            if answers && (self.needs_sweep.swap(false, Ordering::Relaxed) || swept_at.elapsed() > SWEEP_INTERVAL) {
                swept_at = Instant::now();
                self.engine.learn_traits().await;
                self.look_at_bridge().await;
                if let Err(error) = self.sweep().await.and(self.settle_claims().await) {
                    complaint.raise("tidy Docker's containers and images", &error);
                    self.needs_sweep.store(true, Ordering::Relaxed);
                }
            }
            // It may come back as another engine.
            self.needs_sweep.fetch_or(!answers, Ordering::Relaxed);
            let is_settled = answers || self.engine.is_gone();
            tokio::time::sleep(if is_settled { PROBE_INTERVAL } else { PROBE_INTERVAL_WHILE_AWAY }).await;
            answers = self.engine.probe().await;
        }
    }

    /// A container is in the table before it is made, so one that is listed and then not found there is a stray.
    async fn sweep(self: &Arc<Self>) -> Result<(), DriverError> {
        let (all, mut outcome) = (self.list(false).await?, Ok(()));
        if self.survey.borrow().is_none() {
            self.take_stock(&all);
        }
        for Listed { allocation, name, .. } in all {
            if name == holder::name_of(allocation) {
                if !self.table.lock().holders.contains_key(&allocation) {
                    outcome = outcome.and(self.drop_network(allocation).await);
                }
            } else if self.containers_of(allocation).iter().all(|container| container.name != name) {
                drop(Pins::of(&name));
                outcome = outcome.and(self.engine.remove(&name).await);
            }
        }
        outcome
    }

    pub(in crate::drivers) async fn written_bytes(&self) -> Option<Vec<(Uid, u64)>> {
        if self.table.lock().containers.is_empty() {
            return None;
        }
        let all = tokio::time::timeout(MEASURING_PATIENCE, self.list(true)).await.ok()?.ok()?;
        Some(all.iter().map(|one| (one.allocation, one.summary.size_rw.unwrap_or(0).unsigned_abs())).collect())
    }

    async fn list(&self, size: bool) -> Result<Vec<Listed>, DriverError> {
        let labels = self.owner.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let filters = Some([("label".into(), labels)].into());
        let options = ListContainersOptions { all: true, size, filters, ..ListContainersOptions::default() };
        let ours = |summary: ContainerSummary| {
            let uid = summary.labels.as_ref()?.get(ALLOCATION_UID_LABEL)?;
            let allocation = serde_json::from_value(uid.as_str().into()).ok()?;
            // An image that was made from one of our containers passes its labels on to someone else's.
            let prefix = format!("/orch-{allocation}");
            let name = summary.names.iter().flatten().find(|name| name.starts_with(&prefix))?[1..].to_owned();
            Some(Listed { allocation, name, summary })
        };
        Ok(self.engine.client()?.list_containers(Some(options)).await?.into_iter().filter_map(ours).collect())
    }
}
