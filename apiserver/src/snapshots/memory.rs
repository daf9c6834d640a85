//! The highest version that this server has seen, kept in its data folder for its next start.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use orch_store::{StoreError, Version};

use crate::server::Server;

const INTERVAL: Duration = Duration::from_millis(500);
const FORMAT: u32 = 1;

fn path(server: &Server) -> PathBuf {
    server.snapshots.data_dir.join("highest-version")
}

/// The file is one line: the format, the region and the version.
fn line_start(server: &Server) -> String {
    format!("{FORMAT} {} ", server.snapshots.region)
}

/// Must come before the first write, which might take the store past the mark. A file that makes no sense is no memory.
pub(crate) async fn recall(server: &Server) -> Result<(), StoreError> {
    let text = tokio::fs::read_to_string(path(server)).await.unwrap_or_default();
    let seen = text.lines().next().and_then(|line| line.strip_prefix(&line_start(server))?.parse().ok());
    if let Some(seen) = seen
        && server.store.recall(Version(seen)).await?
    {
        tracing::warn!(seen, "this server remembers a later state than the store has");
    }
    Ok(())
}

pub(super) async fn remember(server: &Server) {
    let mut is_failing = false;
    loop {
        let (path, line) = (path(server), format!("{}{}\n", line_start(server), server.cache.read().version));
        // In place and never synced: a mark that is a little old is nearly as good, and this costs the disk nothing.
        let write = move || {
            let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
            file.write_all_at(line.as_bytes(), 0)
        };
        let outcome = tokio::task::spawn_blocking(write).await.unwrap_or_else(|error| Err(io::Error::other(error)));
        if let Some(error) = outcome.as_ref().err().filter(|_| !is_failing) {
            tracing::warn!(%error, "cannot note the store's version in the data folder");
        }
        is_failing = outcome.is_err();
        tokio::time::sleep(INTERVAL).await;
    }
}
