//! What the handlers and background tasks of one API server share.

use std::net::SocketAddr;
use std::time::Instant;

use http::HeaderValue;
use orch_admission::Hearing;
use orch_api::{Reason, Release, ResourceVersion, Status};
use orch_client::ServerUrl;
use orch_console::Census;
use orch_store::{Store, StoreError};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::audit::Audit;
use crate::cache::Cache;
use crate::calls::Calls;
use crate::capacity::Capacity;
use crate::keyring::Keys;
use crate::metrics::Metrics;
use crate::readiness::Readiness;
use crate::snapshots::Snapshots;
use crate::trust::Tokens;

pub(crate) struct Server {
    pub(crate) store: Store,
    pub(crate) cache: Cache,
    pub(crate) keys: Keys,
    /// The release that it acts as.
    pub(crate) version: Release,
    pub(crate) readiness: Readiness,
    pub(crate) tokens: Tokens,
    pub(crate) authority_der: Vec<u8>,
    pub(crate) url: ServerUrl,
    /// The value of the header that tells clients about all the servers.
    pub(crate) peers: Mutex<Option<HeaderValue>>,
    pub(crate) hearing: Mutex<Hearing>,
    /// When this server last renewed its Member, or found that no server could.
    pub(crate) renewed_at: Mutex<Instant>,
    pub(crate) summary_due: Notify,
    /// Why the store's history grows without bound.
    pub(crate) compaction_failure: Mutex<Option<String>>,
    pub(crate) started: Instant,
    pub(crate) calls: Calls,
    pub(crate) snapshots: Snapshots,
    pub(crate) capacity: Capacity,
    pub(crate) audit: Audit,
    pub(crate) metrics: Metrics,
    pub(crate) census: Census,
    pub(crate) plain_console: bool,
}

impl Server {
    /// Whether this peer may have the console without TLS.
    pub(crate) fn has_plain_console_for(&self, peer: SocketAddr) -> bool {
        self.plain_console && peer.ip().to_canonical().is_loopback()
    }

    /// Waits until the cache holds every write that finished before this call, through any server.
    pub(crate) async fn catch_up(&self) -> Result<(), Status> {
        tokio::select! {
            biased;
            outcome = self.catch_up_regardless() => outcome.map_err(|error| Status::new(Reason::ServiceUnavailable, error.to_string())),
            unready = self.readiness.lost() => Err(unready),
        }
    }

    pub(crate) async fn catch_up_regardless(&self) -> Result<(), StoreError> {
        let latest = self.store.latest().await?;
        self.cache.reach(ResourceVersion(latest.0)).await;
        Ok(())
    }
}
