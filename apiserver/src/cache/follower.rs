//! Keeps the cache in step with the store.

use std::time::Duration;

use orch_api::ResourceVersion;
use orch_backoff::Backoff;
use orch_encryption::RecordReader;
use orch_state::State;
use orch_store::{Store, StoreError, Version};

use super::Cache;
use crate::keyring::Keys;

pub(crate) async fn load(cache: &Cache, store: &Store, keys: &Keys) -> Result<(), StoreError> {
    let mut scan = store.scan("").await?;
    let mut state = State::default();
    let mut reader = RecordReader::default();
    let vault = keys.vault();
    state.version = ResourceVersion(scan.version().0);
    while let Some(page) = scan.next_page().await? {
        for record in page {
            // Acting on part of the state could stop work that is wanted, so damage keeps this server from starting.
            let change = reader.decode(
                &vault,
                &record.key,
                Some(&record.value),
                ResourceVersion(record.version.0),
            );
            state.apply(change.map_err(|error| StoreError::Corrupt(error.to_string()))?);
        }
    }
    cache.replace(state);
    Ok(())
}

/// While this cannot keep up, the cache lags and the server turns unready.
pub(crate) async fn follow(cache: &Cache, store: &Store, keys: &Keys) {
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
    loop {
        let Err(error) = apply_changes(cache, store, keys).await;
        tracing::warn!(%error, "lost track of the store; reading it again");
        while let Err(error) = load(cache, store, keys).await {
            tracing::error!(%error, "cannot read the store");
            backoff.wait().await;
        }
        backoff.reset();
    }
}

async fn apply_changes(cache: &Cache, store: &Store, keys: &Keys) -> Result<std::convert::Infallible, StoreError> {
    let mut watch = store.watch(Version(cache.read().version.0));
    let mut reader = RecordReader::after(&cache.read());
    loop {
        let commits = watch.next().await?;
        let vault = keys.vault();
        let decode = |change: &orch_store::Change| {
            reader.decode(
                &vault,
                &change.key,
                change.value.as_deref(),
                ResourceVersion(change.version.0),
            )
        };
        let changes: Result<_, _> = commits.changes.iter().map(decode).collect();
        cache.apply(
            changes.map_err(|error| StoreError::Corrupt(error.to_string()))?,
            ResourceVersion(commits.through.0),
        );
    }
}
