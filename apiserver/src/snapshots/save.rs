//! Reads one moment of the store, as it is stored: Secrets stay sealed.

use bytes::Bytes;
use orch_api::{Cluster, Reason, ResourceVersion, Status, Time};
use orch_snapshot::{Encoder, Header};

use super::status_of;
use crate::server::Server;
use crate::trust::Purpose;

/// Gives the file to `write`, a page of the store at a time.
pub(crate) async fn save<F: Future<Output = Result<(), Status>>>(
    server: &Server,
    mut write: impl FnMut(Bytes) -> F,
) -> Result<(), Status> {
    let snapshots = &server.snapshots;
    let busy = |_| Status::new(Reason::TooManyRequests, "this server is already saving several snapshots");
    let _turn = snapshots.saves.try_acquire().map_err(busy)?;
    let mut scan = server.store.scan("").await.map_err(status_of)?;
    // After the scan has begun, so that the version is no older than any record.
    server.catch_up().await?;
    let cluster: Cluster = server.cache.read().object(&Cluster::key()).unwrap_or_default();
    let mut encoder = Encoder::new(&Header {
        taken_at: Time::now().whole_seconds(),
        region: snapshots.region.clone(),
        cluster_id: cluster.metadata.uid,
        cluster_version: cluster.status.version,
        resource_version: ResourceVersion(scan.version().0),
        root_key_fingerprint: snapshots.fingerprint.clone(),
    });
    while let Some(page) = scan.next_page().await.map_err(status_of)? {
        page.into_iter().for_each(|record| encoder.record(&record.key, &record.value));
        write(encoder.take()).await?;
    }
    write(encoder.finish(|checksum| server.tokens.sign(Purpose::Snapshot, checksum))).await
}
