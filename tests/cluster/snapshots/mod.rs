//! Saving and restoring snapshots. The outages that call for them are in `drills/restore.rs`.

mod fixture;
mod refusals;
mod restores;
mod rewinds;
mod schedule;

use orch_api::Event;

use crate::harness::Cluster;

/// The names of the notes, in order.
async fn notes(cluster: &Cluster) -> Vec<String> {
    cluster
        .all::<Event>("reason=Note")
        .await
        .iter()
        .map(|note| note.metadata.name.to_string())
        .collect()
}
