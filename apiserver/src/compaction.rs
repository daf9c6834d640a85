//! Trims the store's history.

use std::time::Duration;

use orch_store::{Compaction, Compactor, Store};
use parking_lot::Mutex;

/// The store keeps between one and two of these of history, which only other API servers follow.
const INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct CompactionStatus(Mutex<Option<String>>);

impl CompactionStatus {
    /// Why the store's history grows without bound.
    pub(crate) fn failure(&self) -> Option<String> {
        self.0.lock().clone()
    }
}

/// Never returns.
pub(crate) async fn run(store: Store, policy: Compaction, status: &CompactionStatus) {
    let mut compactor = Compactor::new(store, policy);
    loop {
        match compactor.round().await {
            Ok(failure) => {
                let before = std::mem::replace(&mut *status.0.lock(), failure.clone());
                if let Some(failure) = failure.filter(|failure| before.as_ref() != Some(failure)) {
                    tracing::error!("{failure}");
                }
            }
            Err(error) => tracing::warn!(%error, "cannot compact the store"),
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
