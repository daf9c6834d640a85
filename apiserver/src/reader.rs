//! Linearizable reads: the cache, and the way to bring it up to date with the store.

use std::sync::Arc;

use orch_api::{Cluster, Kind, Reason, ResourceVersion, Status, Uid};
use orch_state::State;
use orch_store::{Store, StoreError};
use parking_lot::RwLockReadGuard;

use crate::cache::Cache;
use crate::readiness::Readiness;

pub(crate) struct Reader {
    pub(crate) store: Store,
    pub(crate) cache: Arc<Cache>,
    pub(crate) readiness: Arc<Readiness>,
}

impl Reader {
    /// The cache as it is now. It takes no change while this is locked.
    pub(crate) fn state(&self) -> RwLockReadGuard<'_, State> {
        self.cache.read()
    }

    /// Waits until the cache holds every write that finished before this call, through any server.
    pub(crate) async fn catch_up(&self) -> Result<(), Status> {
        let unavailable = |error: StoreError| Status::new(Reason::ServiceUnavailable, error.to_string());
        tokio::select! {
            biased;
            outcome = self.catch_up_even_if_unready() => outcome.map_err(unavailable),
            unready = self.readiness.lost() => Err(unready),
        }
    }

    pub(crate) async fn catch_up_even_if_unready(&self) -> Result<(), StoreError> {
        let latest = self.store.latest().await?;
        self.cache.reach(ResourceVersion(latest.0)).await;
        Ok(())
    }
}

pub(crate) fn cluster_id(state: &State) -> Option<Uid> {
    state.get(Kind::Cluster, &Cluster::key()).map(|cluster| cluster.uid)
}
