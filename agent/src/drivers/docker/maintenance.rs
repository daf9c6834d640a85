//! Probes the engine, and removes this agent's containers that no task has and none can take back.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::containers::Containers;
use super::engine::Engine;
use super::images::Images;
use super::inventory::{Inventory, Listed};
use super::network::{Bridge, SharedNetworks, pause_container_name};
use super::pins::Pins;
use crate::causes::RetryLog;
use crate::drivers::DriverError;

const PROBE_INTERVAL: Duration = Duration::from_secs(10);
const PROBE_INTERVAL_WHILE_AWAY: Duration = Duration::from_secs(1);
/// For a container that Docker finished making after the call for it was given up.
const SWEEP_INTERVAL: Duration = Duration::from_secs(300);

pub(super) struct Maintenance {
    pub engine: Arc<Engine>,
    pub containers: Arc<Containers>,
    pub images: Arc<Images>,
    pub networks: Arc<SharedNetworks>,
    pub bridge: Arc<Bridge>,
    pub inventory: Arc<Inventory>,
}

impl Maintenance {
    /// Never returns.
    pub(super) async fn run(self, first_probe: oneshot::Sender<()>) {
        let mut retry_log = RetryLog::default();
        let mut swept_at = Instant::now();
        let mut answers = self.engine.probe().await;
        drop(first_probe);
        loop {
            if answers && (self.engine.take_sweep_request() || swept_at.elapsed() > SWEEP_INTERVAL) {
                swept_at = Instant::now();
                self.engine.refresh_info().await;
                self.bridge.refresh(&self.engine).await;
                if let Err(error) = self.sweep().await.and(self.images.settle_claims().await) {
                    retry_log.failed("tidy Docker's containers and images", &error);
                    self.engine.request_sweep();
                }
            }
            if !answers {
                // It may come back as another engine.
                self.engine.request_sweep();
            }
            let is_settled = answers || self.engine.is_gone();
            tokio::time::sleep(if is_settled {
                PROBE_INTERVAL
            } else {
                PROBE_INTERVAL_WHILE_AWAY
            })
            .await;
            answers = self.engine.probe().await;
        }
    }

    /// A container is in the table before it is made, so one that is listed and then not found there is a stray.
    async fn sweep(&self) -> Result<(), DriverError> {
        let all = self.inventory.list().await?;
        let mut outcome = Ok(());
        if !self.inventory.is_taken() {
            self.inventory.take(&all);
        }
        for Listed { allocation, name, .. } in all {
            if name == pause_container_name(allocation) {
                if !self.containers.has_network(allocation) {
                    outcome = outcome.and(self.networks.remove(allocation).await);
                }
            } else if self
                .containers
                .of_allocation(allocation)
                .iter()
                .all(|container| container.name != name)
            {
                drop(Pins::of(&name));
                outcome = outcome.and(self.engine.remove(&name).await);
            }
        }
        outcome
    }
}
