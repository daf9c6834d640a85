//! Removes the folders of finished allocations that the cluster still has, and unused images.

use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::node::{FolderSweep, ImageSweep, SWEEP_INTERVAL};
use orch_api::{EventType, Time};

use crate::causes::RetryLog;
use crate::clock;
use crate::folders::Folders;
use crate::health::DiskReader;
use crate::table::SharedTable;
use crate::versions::Versions;

/// Never returns.
pub(crate) async fn sweep_folders(table: SharedTable, folders: Arc<Folders>, disks: DiskReader) {
    let mut sweep = FolderSweep::default();
    let mut retry_log = RetryLog::default();
    loop {
        let candidates = sweep.candidates(&table.lock(), clock::now().booted_at);
        for finished in candidates {
            let Some(reason) = finished.reason_to_remove(disks.read().await.own, Time::now()) else {
                break;
            };
            match folders.remove(finished.allocation).await {
                Ok(was_there) => {
                    sweep.removed(finished.allocation);
                    if was_there {
                        let message = format!("its files and logs were removed: {reason}");
                        table.record_event(finished.allocation, EventType::Normal, "Cleaned", &message);
                    }
                }
                Err(error) => retry_log.failed("remove the folder of a finished allocation", &error),
            }
        }
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

/// Never returns.
pub(crate) async fn sweep_images(table: SharedTable, versions: Arc<Versions>, disks: DiskReader, keep_for: Duration) {
    let mut retry_log = RetryLog::default();
    loop {
        tokio::time::sleep(SWEEP_INTERVAL.min(keep_for).max(Duration::from_secs(1))).await;
        let measured = disks.read().await;
        let plan = ImageSweep::plan(&table.lock(), |key| versions.get(key), &measured, keep_for, Time::now());
        match disks.drivers.remove_unused_images(&plan.wanted, plan.unused_for).await {
            Err(error) if !error.is_transient() => retry_log.failed("remove unused images", &error),
            _ => {}
        }
    }
}
