//! The services on disk.

use std::path::Path;
use std::time::Duration;

use orch_api::{ObjectKey, Uid, V0_2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::catalog::{Catalog, Instance};
use super::directory::{Directory, FormerCluster};
use super::zone::PublishedPorts;
use crate::causes::RetryLog;

const FORMAT: u32 = 1;
/// The whole catalog is written each time, so not after every change.
const SAVING_INTERVAL: Duration = Duration::from_secs(5);

/// What a restarted agent answers from, until it has heard from the API.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Saved {
    format: u32,
    endpoints: Vec<(ObjectKey, Vec<Instance>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    cluster_id: Option<Uid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    former: Option<SavedFormer>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct SavedFormer {
    cluster_id: Uid,
    endpoints: Vec<(ObjectKey, Vec<Instance>)>,
}

impl Saved {
    fn of(
        Directory {
            cluster_id,
            present,
            former,
        }: &Directory,
    ) -> Self {
        let former = former.as_ref().map(|former| SavedFormer {
            cluster_id: former.cluster_id,
            endpoints: former.catalog.entries(),
        });
        Self {
            format: FORMAT,
            endpoints: present.entries(),
            cluster_id: Some(*cluster_id),
            former,
        }
    }
}

pub(super) async fn load(file: &Path) -> Option<Directory> {
    let Saved {
        format,
        endpoints,
        cluster_id,
        former,
    } = serde_json::from_slice(&tokio::fs::read(file).await.ok()?).ok()?;
    let former = former.map(|former| FormerCluster {
        cluster_id: former.cluster_id,
        catalog: Catalog::of(former.endpoints),
    });
    (format == FORMAT).then(|| Directory {
        cluster_id: cluster_id.unwrap_or_default(),
        present: Catalog::of(endpoints),
        former,
    })
}

pub(super) async fn save(file: &Path, zone: &PublishedPorts, changed: &Notify) {
    let mut retry_log = RetryLog::default();
    loop {
        changed.notified().await;
        let Some(saved) = zone.directory.read().as_ref().map(Saved::of) else {
            continue;
        };
        let file = file.to_owned();
        let write = move || orch_files::write_private(&file, &serde_json::to_vec(&saved)?);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(write).await {
            retry_log.failed("store the services", &error);
            changed.notify_one();
        }
        tokio::time::sleep(SAVING_INTERVAL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Saved>("endpoints")
            .assert_compatible("agent-endpoints");
    }
}
