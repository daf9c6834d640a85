//! Probes the engine, and removes this agent's containers that no task has.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bollard::query_parameters::ListContainersOptions;
use tokio::time::Instant;

use super::config::ALLOCATION_UID_LABEL;
use super::start::Pins;
use super::{DockerDriver, holder};
use crate::drivers::DriverError;
use crate::error::Complaint;

const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const PROBE_INTERVAL_WHILE_AWAY: Duration = Duration::from_secs(1);
/// For a container that Docker finished making after the call for it was given up.
const SWEEP_INTERVAL: Duration = Duration::from_secs(300);

impl DockerDriver {
    /// Never returns.
    pub(super) async fn keep_up(self: Arc<Self>, first_probe: tokio::sync::oneshot::Sender<()>) {
        let (mut complaint, mut swept_at) = (Complaint::default(), Instant::now());
        let mut answers = self.engine.probe().await;
        drop(first_probe);
        loop {
            if answers && (self.needs_sweep.swap(false, Ordering::Relaxed) || swept_at.elapsed() > SWEEP_INTERVAL) {
                swept_at = Instant::now();
                self.look_at_bridge().await;
                if let Err(error) = self.sweep().await.and(self.settle_claims().await) {
                    complaint.raise("tidy Docker's containers and images", &error);
                    self.needs_sweep.store(true, Ordering::Relaxed);
                }
            }
            let is_settled = answers || self.engine.is_gone();
            tokio::time::sleep(if is_settled { PROBE_INTERVAL } else { PROBE_INTERVAL_WHILE_AWAY }).await;
            answers = self.engine.probe().await;
        }
    }

    /// A container is in the table before it is made, so one that is listed and then not found there is a stray.
    async fn sweep(&self) -> Result<(), DriverError> {
        let labels = self.owner.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let filters = Some([("label".into(), labels)].into());
        let options = ListContainersOptions { all: true, filters, ..ListContainersOptions::default() };
        let mut outcome = Ok(());
        for found in self.engine.client()?.list_containers(Some(options)).await? {
            let uid = found.labels.unwrap_or_default().remove(ALLOCATION_UID_LABEL).unwrap_or_default();
            // An image that was made from one of our containers passes its labels on to someone else's.
            let Ok(allocation) = serde_json::from_value(uid.into()) else { continue };
            let prefix = format!("/orch-{allocation}");
            let Some(name) = found.names.iter().flatten().find(|name| name.starts_with(&prefix)) else { continue };
            let (name, known) = (&name[1..], self.containers_of(allocation));
            if name == holder::name_of(allocation) {
                if !self.table.lock().holders.contains_key(&allocation) {
                    outcome = outcome.and(self.drop_network(allocation).await);
                }
            } else if known.iter().all(|container| container.name != name) {
                drop(Pins::of(name));
                outcome = outcome.and(self.engine.remove(name).await);
            }
        }
        outcome
    }
}
