//! One local volume's folder, and the Volume that it belongs to.

use std::sync::Arc;

use orch_agent_core::shorten;
use orch_api::{Kind, Uid, Volume};
use orch_client::{ClientError, Request};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::error::LocalError;
use super::node::LocalVolumes;
use super::store::Locked;
use crate::session::{REQUEST_TIMEOUT, Session};

/// A Volume as the cluster lists it for this node. None if it does not.
pub(super) type Listing = watch::Receiver<Option<Arc<Volume>>>;

pub(super) struct Folder {
    pub volumes: Arc<LocalVolumes>,
    pub id: Uid,
    pub listing: Listing,
}

impl Folder {
    pub(super) async fn erase(&self) -> Result<(), LocalError> {
        let volumes = self.volumes.clone();
        let erase = move |locked: &Locked| match locked.record() {
            Some(record) if volumes.is_in_use(record.user) => Ok(false),
            _ => locked.erase().map(|()| true),
        };
        let is_erased = self.volumes.store.with(self.id, erase).await?;
        if is_erased {
            Ok(())
        } else {
            Err(LocalError::Unmet("it is erased once its allocation has ended".into()))
        }
    }

    pub(super) fn session(&self) -> Result<Session, LocalError> {
        self.volumes
            .sessions
            .borrow()
            .clone()
            .ok_or_else(|| LocalError::Unmet("the node is not enrolled".into()))
    }

    /// Fails if the Volume has changed, so a report never answers an order that it has not seen.
    pub(super) async fn report(&self, volume: &Volume, status: Value) -> Result<(), LocalError> {
        let patch = json!({"metadata": {"resourceVersion": volume.metadata.resource_version}, "status": status});
        let request = Request::new(
            http::Method::PATCH,
            Kind::Volume.path(&volume.metadata.key()) + "/status",
        );
        let answer: Result<IgnoredAny, ClientError> = self
            .session()?
            .ask(request.merge_patch(&patch).timeout(REQUEST_TIMEOUT))
            .await;
        Ok(answer.map(drop)?)
    }

    /// Shows a line in the Volume's status, if this is the node to speak for it, and if the API is there.
    pub(super) async fn show(&self, line: &str) {
        let volume = self.listing.borrow().clone();
        let here = &self.volumes.node;
        let message = shorten(&format!("{here}: {line}"));
        let speaks = |volume: &Arc<Volume>| {
            let is_deleted = volume.metadata.deletion_timestamp.is_some();
            volume
                .folder()
                .is_some_and(|(folder, is)| here == if is_deleted { &is.node } else { &folder.node })
        };
        if let Some(volume) = volume.filter(speaks).filter(|volume| volume.status.message != message) {
            let _ = self.report(&volume, json!({"message": message})).await;
        }
    }
}
