//! What the node has of CSI, for its allocations and its status.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::volumes::is_claimed;
use orch_api::{NodeStorage, ObjectKey, Uid};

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
    pub(crate) async fn await_published(
        &self,
        volume: &ObjectKey,
        allocation: Uid,
        is_told_to_stop: bool,
        show: impl Fn(String),
    ) -> Result<(), String> {
        self.listing.watch();
        let mut changes = self.listing.changes.subscribe();
        let mut listed = self.listing.listed.subscribe();
        let mut claims = listed.clone();
        let mut is_listed = self.listing.is_listed.subscribe();
        let mounted = async {
            loop {
                // A mount that an earlier agent left may have been taken away meanwhile, so the cluster must have listed it.
                let has_claim = {
                    let is_whole = *is_listed.borrow_and_update();
                    let known = claims.borrow_and_update();
                    is_claimed(
                        known.values().map(|one| &**one),
                        volume,
                        allocation,
                        is_whole && is_told_to_stop,
                    )?
                };
                if has_claim && self.published(volume, allocation).is_some() {
                    return Ok(());
                }
                tokio::select! {
                _ = changes.changed() => {}
                _ = claims.changed() => {}
                _ = is_listed.changed() => {}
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
                   outcome = mounted => outcome,
        never = explaining => never,
               }
    }
}
