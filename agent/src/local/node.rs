//! The node's local volumes, beside what the cluster says of them.

use std::collections::HashMap;
use std::sync::Arc;

use orch_api::{NodeName, Uid, UnlistedFolder, Volume};

use super::store::Store;
use crate::session::Sessions;
use crate::table::SharedTable;
use crate::tenancy::ServedNamespaces;
use crate::volumes::VolumeListing;

/// Keeps the Node well below the largest object. The rest are reported as these are listed.
const MOST_UNLISTED: usize = 500;

pub(crate) struct LocalVolumes {
    pub node: NodeName,
    pub store: Arc<Store>,
    pub listing: Arc<VolumeListing>,
    pub table: SharedTable,
    pub namespaces: Arc<ServedNamespaces>,
    pub sessions: Sessions,
}

pub(super) fn folder_id(volume: &Volume) -> Option<Uid> {
    volume
        .folder()
        .filter(|(folder, _)| folder.is_local())
        .map(|(folder, _)| folder.id)
}

impl LocalVolumes {
    pub(super) fn listed(&self, id: Uid) -> Option<Arc<Volume>> {
        self.listing
            .listed
            .borrow()
            .values()
            .find(|volume| folder_id(volume) == Some(id))
            .cloned()
    }

    /// Whether the allocation that last had a folder may still write to it.
    pub(super) fn is_in_use(&self, user: Uid) -> bool {
        self.table.lock().is_active(user)
    }

    /// The folders here that the cluster is not known to have a record of, or has on another node though this copy is
    /// as recent. Nothing erases these.
    pub(crate) fn unlisted(&self) -> Vec<UnlistedFolder> {
        let mut folders = self.store.whole();
        if self.listing.is_listed() {
            let listed = self.listing.listed.borrow();
            let known: HashMap<_, _> = listed
                .values()
                .filter_map(|one| one.folder())
                .map(|(folder, is)| (folder.id, is))
                .collect();
            folders.retain(|one| {
                known
                    .get(&one.folder.id)
                    .is_none_or(|is| is.node != self.node && is.moves <= one.moves)
            });
        }
        folders.truncate(MOST_UNLISTED);
        folders
    }
}
