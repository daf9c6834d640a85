//! Asks the API for a task's identity.

use orch_api::wire::{IdentityGrant, IdentityPurpose, IdentityRequest};
use orch_api::{ObjectKey, Text, Uid};
use orch_client::ClientError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::session::{REQUEST_TIMEOUT, Session, Sessions};

/// One task of one allocation.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Claimant {
    /// The cluster that placed it. No other is asked.
    pub cluster_id: Uid,
    pub allocation: Uid,
    pub key: ObjectKey,
    #[schemars(with = "String")]
    pub task: Text,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum IdentityError {
    #[error("the node is not connected to the cluster that placed the allocation")]
    NoSession,
    #[error("it does not answer")]
    Silent,
    #[error(transparent)]
    Api(#[from] ClientError),
}

impl Claimant {
    pub(crate) fn session(&self, sessions: &Sessions) -> Result<Session, IdentityError> {
        let session = sessions.borrow().clone();
        session
            .filter(|session| session.cluster_id == self.cluster_id)
            .ok_or(IdentityError::NoSession)
    }

    pub(crate) async fn ask(
        &self,
        sessions: &Sessions,
        purpose: IdentityPurpose,
    ) -> Result<IdentityGrant, IdentityError> {
        let session = self.session(sessions)?;
        let request = IdentityRequest {
            allocation: self.allocation,
            task: self.task.clone(),
            purpose,
        };
        let answer = timeout(REQUEST_TIMEOUT, session.client.identity(&self.key, &request)).await;
        Ok(answer
            .map_err(|_| IdentityError::Silent)?
            .inspect_err(|error| session.note(error))?)
    }
}
