//! The highest version that this server has seen of each cluster, kept in its data folder for its next start.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use orch_api::{Cluster, Resource, Uid};
use orch_store::{Store, StoreError, Version};

use crate::cache::Cache;
use crate::reader::cluster_id;

const INTERVAL: Duration = Duration::from_millis(500);
const FORMAT: u32 = 1;
/// A server that was started on another store for a while must neither judge this one by it, nor forget this one.
const MOST_CLUSTERS: usize = 4;

fn path(data_dir: &Path) -> PathBuf {
    data_dir.join("highest-version")
}

/// A line has the format, a cluster's id and a version. All are of one length, so none leaves a tail behind.
fn line_start(cluster_id: Uid) -> String {
    format!("{FORMAT} {cluster_id} ")
}

/// A file that makes no sense counts as none.
async fn read_lines(data_dir: &Path) -> Vec<String> {
    let text = tokio::fs::read_to_string(path(data_dir)).await.unwrap_or_default();
    text.lines().map(|line| format!("{line}\n")).collect()
}

/// The cluster that the folder served last, and how far that had come.
pub(super) async fn last_served(data_dir: &Path) -> Option<(Uid, Version)> {
    let line = read_lines(data_dir).await.into_iter().next()?;
    let (id, version) = line.strip_prefix(&format!("{FORMAT} "))?.trim_end().split_once(' ')?;
    Some((serde_json::from_value(id.into()).ok()?, Version(version.parse().ok()?)))
}

/// Must come before the first write, which might take the store past the mark.
pub(crate) async fn check(store: &Store, data_dir: &Path) -> Result<(), StoreError> {
    let page = store
        .scan(&format!("{}/", Cluster::INFO.plural))
        .await?
        .next_page()
        .await?;
    let stored = page
        .iter()
        .flatten()
        .find_map(|record| Cluster::from_json(&record.value).ok());
    let Some(start) = stored.map(|cluster| line_start(cluster.metadata.uid)) else {
        return Ok(());
    };
    let lines = read_lines(data_dir).await;
    let seen = lines
        .iter()
        .find_map(|line| line.strip_prefix(&start)?.trim_end().parse().ok());
    if let Some(seen) = seen
        && store.recall(Version(seen)).await?
    {
        tracing::warn!(seen, "this server remembers a later state than the store has");
    }
    Ok(())
}

/// Never returns.
pub(crate) async fn keep_recording(cache: &Cache, data_dir: &Path) {
    let mut lines = read_lines(data_dir).await;
    let mut is_failing = false;
    loop {
        let (id, version) = {
            let state = cache.read();
            (cluster_id(&state), state.version.0)
        };
        if let Some(start) = id.map(line_start) {
            lines.retain(|line| !line.starts_with(&start));
            lines.insert(0, format!("{start}{version:020}\n"));
            lines.truncate(MOST_CLUSTERS);
        }
        let path = path(data_dir);
        let text = lines.concat();
        // In place and never synced: a mark that is a little old is nearly as good, and this costs the disk nothing.
        let write = move || {
            let file = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(path)?;
            file.write_all_at(text.as_bytes(), 0)
        };
        let outcome = tokio::task::spawn_blocking(write)
            .await
            .unwrap_or_else(|error| Err(io::Error::other(error)));
        if let Err(error) = &outcome
            && !is_failing
        {
            tracing::warn!(%error, "cannot note the store's version in the data folder");
        }
        is_failing = outcome.is_err();
        tokio::time::sleep(INTERVAL).await;
    }
}
