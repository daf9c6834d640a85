//! The node's local volumes, beside what the cluster says of them.

use std::sync::Arc;

use orch_agent_core::volumes::{LocalFolder, unlisted_folders};
use orch_api::{NodeName, Uid, UnlistedFolder, Volume};

use super::store::Store;
use crate::session::Sessions;
use crate::table::SharedTable;
use crate::tenancy::ServedNamespaces;
use crate::volumes::VolumeListing;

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

    /// Decides on the folder as it is now. `volume` is what the cluster lists of it.
    pub(super) fn decide<T>(&self, id: Uid, volume: Option<&Volume>, decide: impl FnOnce(LocalFolder) -> T) -> T {
        let record = self.store.get(id);
        let record = record.as_ref();
        decide(LocalFolder {
            here: &self.node,
            record,
            is_whole: record.is_some_and(|record| record.copy.is_none()) && self.store.data(id).is_dir(),
            is_in_use: record.is_some_and(|record| self.is_in_use(record.user)),
            volume,
        })
    }

    /// For the Node's status.
    pub(crate) fn unlisted(&self) -> Vec<UnlistedFolder> {
        let records = self.store.all();
        if !self.listing.is_listed() {
            return unlisted_folders(&self.node, &records, []);
        }
        unlisted_folders(
            &self.node,
            &records,
            self.listing.listed.borrow().values().map(Arc::as_ref),
        )
    }
}
