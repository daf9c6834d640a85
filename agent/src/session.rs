//! The API as one credential reaches it.

use std::time::Duration;

use orch_api::{Reason, Receipt, Uid};
use orch_client::{Client, ClientError, Request};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The present session. None until the node has a credential.
pub(crate) type Sessions = watch::Receiver<Option<Session>>;

#[derive(Clone)]
pub(crate) struct Session {
    pub client: Client,
    pub cluster_id: Uid,
    pub replaced_clusters: Vec<Uid>,
    pub node_uid: Uid,
    /// The URL path of the Node.
    pub node_path: String,
    pub location_id: Option<String>,
    pub credential_state: watch::Sender<CredentialState>,
    /// Cancelled once the Node is known to have another location than this agent's.
    pub displaced: CancellationToken,
    /// Of the last heartbeat, in this session or an earlier one.
    pub receipt: watch::Sender<Option<Receipt>>,
}

/// How the credential last fared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CredentialState {
    Good,
    /// No server answers, or none that the CA vouches for.
    Unreachable,
    Rejected,
    /// It works, but the Node does not record this agent's location.
    LocationUnrecorded,
    /// It works, but the cluster has moved to a newer token key or CA.
    Outdated,
}

impl Session {
    pub(crate) async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T, ClientError> {
        self.client
            .send(request)
            .await
            .inspect_err(|error| self.note(error))?
            .json()
            .await
    }

    /// `subresource` is empty, or begins with a slash.
    pub(crate) async fn patch_node(
        &self,
        subresource: &str,
        patch: &serde_json::Value,
        timeout: Duration,
    ) -> Result<(), ClientError> {
        let request = Request::new(http::Method::PATCH, format!("{}{subresource}", self.node_path));
        self.ask::<IgnoredAny>(request.merge_patch(patch).repeatable().timeout(timeout))
            .await
            .map(drop)
    }

    /// Every failed request passes through here, so that any of them can prompt a new enrolment.
    pub(crate) fn note(&self, error: &ClientError) {
        if error.reason() == Some(Reason::Unauthorized) {
            self.set_credential_state(CredentialState::Rejected);
        } else if error.reason() == Some(Reason::Deposed) {
            self.displaced.cancel();
        } else if matches!(error, ClientError::Unreachable(_)) {
            self.set_credential_state(CredentialState::Unreachable);
        }
    }

    pub(crate) fn set_credential_state(&self, new: CredentialState) {
        self.credential_state
            .send_if_modified(|state| std::mem::replace(state, new) != new);
    }
}
