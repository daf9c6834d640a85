//! Reads one moment of the store, as it is stored: Secrets stay sealed.

use std::sync::Arc;

use bytes::Bytes;
use orch_api::{Cluster, Reason, ResourceVersion, Status, Time};
use orch_snapshot::{Encoder, Header};
use tokio::sync::Semaphore;

use super::errors::status_of;
use crate::reader::Reader;
use crate::trust::{Purpose, Tokens};

/// Each holds a page of the store in memory, and on the embedded store keeps old pages from being reused.
const SAVES_AT_ONCE: usize = 4;

pub(crate) struct Saver {
    reader: Arc<Reader>,
    tokens: Arc<Tokens>,
    region: String,
    root_key_fingerprint: String,
    permits: Semaphore,
}

impl Saver {
    pub(crate) fn new(reader: Arc<Reader>, tokens: Arc<Tokens>, region: String, root_key_fingerprint: String) -> Self {
        Self {
            reader,
            tokens,
            region,
            root_key_fingerprint,
            permits: Semaphore::new(SAVES_AT_ONCE),
        }
    }

    /// Gives the file to `write`, a page of the store at a time.
    pub(crate) async fn save<F: Future<Output = Result<(), Status>>>(
        &self,
        mut write: impl FnMut(Bytes) -> F,
    ) -> Result<(), Status> {
        let busy = |_| {
            Status::new(
                Reason::TooManyRequests,
                "this server is already saving several snapshots",
            )
        };
        let _permit = self.permits.try_acquire().map_err(busy)?;
        let mut scan = self.reader.store.scan("").await.map_err(status_of)?;
        // After the scan has begun, so that the version is no older than any record.
        self.reader.catch_up().await?;
        let cluster: Cluster = self.reader.state().object(&Cluster::key()).unwrap_or_default();
        let mut encoder = Encoder::new(&Header {
            taken_at: Time::now().whole_seconds(),
            region: self.region.clone(),
            cluster_id: cluster.metadata.uid,
            cluster_version: cluster.status.version,
            resource_version: ResourceVersion(scan.version().0),
            root_key_fingerprint: self.root_key_fingerprint.clone(),
        });
        while let Some(page) = scan.next_page().await.map_err(status_of)? {
            for record in page {
                encoder.record(&record.key, &record.value);
            }
            write(encoder.take()).await?;
        }
        write(encoder.finish(|checksum| self.tokens.sign(Purpose::Snapshot, checksum))).await
    }
}
