//! A store that was restored behind orch's back is restored once more from its own contents, by orch's rules.

use std::time::Duration;

use orch_api::{Cluster, Reason, Release, Resource, Status, Time, Uid};
use orch_backoff::Backoff;
use orch_restore::Restoration;

use super::errors::status_of;
use super::restore::{self, Restorer};

/// Never returns. Every server does this, and the store lets one at a time. `release` is the one that it acts as.
pub(crate) async fn repair(restorer: &Restorer, release: &Release) {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
    loop {
        restorer.store.found_rewound().await;
        match replace(restorer, release).await {
            Ok(()) => {
                backoff.reset();
                restorer.sweep_due.notify_one();
                continue;
            }
            // Another server is at it, or has just finished.
            Err(status) if status.reason == Reason::Conflict || restorer.store.latest().await.is_ok() => {}
            Err(status) => tracing::error!(%status, "the store was restored, and cannot be made fit for use yet"),
        }
        backoff.wait().await;
    }
}

async fn replace(restorer: &Restorer, release: &Release) -> Result<(), Status> {
    // Another server may have finished since this one last looked.
    if restorer.store.latest().await.is_ok() {
        return Ok(());
    }
    let mut staging = restorer.store.stage().await.map_err(status_of)?;
    let Some(mut scan) = staging.rewound_contents().await.map_err(status_of)? else {
        return Ok(());
    };
    // The cache still shows the cluster from before, unless this server has just started.
    let restoration = Restoration::new(&restorer.reader.state(), Uid::random(), Time::now(), None);
    while let Some(page) = scan.next_page().await.map_err(status_of)? {
        for record in page {
            // An older release would not know all that a restore must put in doubt.
            if record.key.split('/').next() == Some(Cluster::INFO.plural)
                && let Ok(cluster) = serde_json::from_slice(&record.value)
            {
                orch_admission::check_version(release, &cluster)?;
            }
            restore::stage(&mut staging, &restoration, &record.key, record.value).await?;
        }
    }
    restore::publish(staging, &restoration, scan.version()).await?;
    tracing::warn!("the store was restored to an earlier state; nodes must now confirm what they run");
    Ok(())
}

/// On the word of an operator. Returns once this server serves the result.
pub(crate) async fn reconcile(restorer: &Restorer) -> Result<(), Status> {
    restorer.store.mark_rewound().await.map_err(status_of)?;
    restorer.resume().await;
    restorer.reader.catch_up().await
}
