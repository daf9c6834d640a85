//! The Volumes that concern this node, of CSI and local alike, as the cluster last showed them.

use std::collections::HashMap;
use std::sync::Arc;

use orch_api::{Uid, Volume};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(crate) struct VolumeListing {
    pub listed: watch::Sender<HashMap<Uid, Arc<Volume>>>,
    /// Whether `listed` is all that the cluster has now.
    pub(super) is_listed: watch::Sender<bool>,
    /// Signals that what the Node's status says of storage may have changed.
    pub changes: watch::Sender<()>,
    /// A node that has no use for volumes does not watch them.
    pub(super) needed: CancellationToken,
}

impl VolumeListing {
    /// Has the node watch its Volumes from now on.
    pub(crate) fn watch(&self) {
        self.needed.cancel();
    }

    pub(crate) fn is_listed(&self) -> bool {
        *self.is_listed.borrow()
    }

    /// Reads the Volumes anew, as the cluster may be another one, or restored.
    pub(crate) fn list_again(&self) {
        self.is_listed.send_replace(false);
    }
}
