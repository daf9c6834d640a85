//! What the node has of CSI, for its allocations and its status.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{NodeStorage, ObjectKey, Uid, Volume};

use super::listing::VolumeListing;
use super::mounts::Mounts;
use super::plugins::Plugins;
use crate::table::SharedTable;

/// A wait of a moment is not worth an event.
const BRIEF_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct Volumes {
    pub plugins: Plugins,
    pub listing: Arc<VolumeListing>,
    pub(super) boot: String,
    pub(super) mounts: Mounts,
    pub(super) table: SharedTable,
}

impl Volumes {
    pub(crate) fn open(
        root: PathBuf,
        boot: &str,
        listing: Arc<VolumeListing>,
        table: SharedTable,
    ) -> std::io::Result<Self> {
        let mounts = Mounts::open(&root, boot, listing.changes.clone())?;
        if root.exists() {
            listing.watch();
        }
        let plugins = Plugins::new(root, listing.clone(), table.clone());
        Ok(Self {
            plugins,
            listing,
            boot: boot.into(),
            mounts,
            table,
        })
    }

    /// For the Node's status.
    pub(crate) fn storage(&self) -> NodeStorage {
        let plugins = self
            .plugins
            .served
            .borrow()
            .values()
            .map(|served| served.status.clone())
            .collect();
        let boot = if self.listing.needed.is_cancelled() {
            self.boot.clone()
        } else {
            String::new()
        };
        NodeStorage {
            boot,
            plugins,
            volumes: self.mounts.shown(),
            unlisted_folders: Vec::new(),
        }
    }

    /// Where the volume is mounted for the allocation. It needs nothing from the cluster.
    pub(crate) fn published(&self, volume: &ObjectKey, allocation: Uid) -> Option<PathBuf> {
        self.mounts.published(volume, allocation)
    }

    /// Returns once the volume is mounted for the allocation, and meanwhile shows why it is not.
    pub(crate) async fn await_published(&self, volume: &ObjectKey, allocation: Uid, show: impl Fn(String)) {
        self.listing.watch();
        let mut changes = self.listing.changes.subscribe();
        let mut listed = self.listing.listed.subscribe();
        let mut claims = listed.clone();
        let mounted = async {
            // A mount that an earlier agent left may have been taken away meanwhile, so the cluster must have listed it.
            let is_claimed =
                |one: &Arc<Volume>| one.metadata.key() == *volume && one.status.claim(allocation).is_some();
            while self.published(volume, allocation).is_none() || !claims.borrow_and_update().values().any(is_claimed) {
                tokio::select! {
                    _ = changes.changed() => {}
                    _ = claims.changed() => {}
                }
            }
        };
        let explaining = async {
            loop {
                tokio::time::sleep(BRIEF_WAIT).await;
                let message = {
                    let listed = listed.borrow_and_update();
                    listed
                        .values()
                        .find(|one| one.metadata.key() == *volume)
                        .map(|one| one.status.message.clone())
                };
                let why = message.unwrap_or_else(|| "the node has not heard of a claim on it".into());
                show(
                    format!("waiting for the volume {}: {why}", volume.name)
                        .trim_end_matches([':', ' '])
                        .into(),
                );
                let _ = listed.changed().await;
            }
        };
        tokio::select! {
            () = mounted => {}
            () = explaining => {}
        }
    }
}
