//! A store that was restored behind orch's back is restored once more from its own contents, by orch's rules.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use orch_admission::{Restoration, State};
use orch_api::{Cluster, Kind, Reason, Receipt, Resource, ResourceVersion, Status, Time, Uid};
use orch_backoff::Backoff;
use orch_store::Version;

use super::{restore, status_of};
use crate::server::Server;
use crate::trust::Purpose;

/// Never returns. Every server does this, and the store lets one at a time.
pub(crate) async fn mend(server: &Server) {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
    loop {
        server.store.found_rewound().await;
        match replace(server).await {
            Ok(()) => {
                backoff.reset();
                server.snapshots.sweep_due.notify_one();
                continue;
            }
            // Another server is at it, or has just finished.
            Err(status) if status.reason == Reason::Conflict || server.store.latest().await.is_ok() => {}
            Err(status) => tracing::error!(%status, "the store was restored, and cannot be made fit for use yet"),
        }
        backoff.wait().await;
    }
}

async fn replace(server: &Server) -> Result<(), Status> {
    // Another server may have finished since this one last looked.
    if server.store.latest().await.is_ok() {
        return Ok(());
    }
    let mut staging = server.store.stage().await.map_err(status_of)?;
    let Some(mut scan) = staging.rewound_contents().await.map_err(status_of)? else { return Ok(()) };
    // The cache still shows the cluster from before, unless this server has just started.
    let restoration = Restoration::new(&server.cache.read(), Uid::random(), Time::now(), None);
    while let Some(page) = scan.next_page().await.map_err(status_of)? {
        for record in page {
            // An older release would not know all that a restore must put in doubt.
            if record.key.split('/').next() == Some(Cluster::INFO.plural)
                && let Ok(cluster) = serde_json::from_slice(&record.value)
            {
                orch_admission::check_version(&server.version, &cluster)?;
            }
            restore::stage(&mut staging, &restoration, &record.key, record.value).await?;
        }
    }
    restore::publish(staging, &restoration, scan.version()).await?;
    tracing::warn!("the store was restored to an earlier state; nodes must now confirm what they run");
    Ok(())
}

/// On the word of an operator. Returns once this server serves the result.
pub(crate) async fn reconcile(server: &Server) -> Result<(), Status> {
    server.store.mark_rewound().await.map_err(status_of)?;
    restore::resume(server).await;
    server.catch_up().await
}

fn signed_part(cluster_id: Uid, version: ResourceVersion) -> Vec<u8> {
    format!("{cluster_id} {version}").into()
}

pub(super) fn cluster_id(state: &State) -> Option<Uid> {
    state.get(Kind::Cluster, &Cluster::key()).map(|cluster| cluster.uid)
}

/// Signed, so that no node can make the cluster doubt itself with a version that never was.
pub(crate) fn receipt(server: &Server, state: &State) -> Option<Receipt> {
    let (cluster_id, version) = (cluster_id(state)?, state.version);
    let signature = URL_SAFE_NO_PAD.encode(server.tokens.sign(Purpose::Receipt, &signed_part(cluster_id, version)));
    Some(Receipt { cluster_id, version, signature })
}

/// Fails if the receipt shows that the store went back in time, or might. The agent then keeps it, and shows it again.
pub(crate) async fn check_receipt(server: &Server, receipt: &Receipt) -> Result<(), Status> {
    let is_ahead = {
        let state = server.cache.read();
        receipt.version > state.version && cluster_id(&state) == Some(receipt.cluster_id)
    };
    let is_genuine = || {
        let signature = URL_SAFE_NO_PAD.decode(&receipt.signature).unwrap_or_default();
        server.tokens.has_signed(Purpose::Receipt, &signed_part(receipt.cluster_id, receipt.version), &signature)
    };
    if is_ahead && is_genuine() && server.store.recall(Version(receipt.version.0)).await.map_err(status_of)? {
        tracing::warn!(seen = %receipt.version, "an agent remembers a later state than the store has");
        return Err(Status::new(Reason::ServiceUnavailable, "the store was restored, and is being made fit for use"));
    }
    Ok(())
}
