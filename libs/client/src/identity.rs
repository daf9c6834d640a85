//! The identities of a node's tasks.

use orch_api::wire::{IdentityGrant, IdentityRequest};
use orch_api::{Kind, ObjectKey};

use crate::{Client, ClientError, Request};

impl Client {
    /// Only the node that runs the allocation gets one, and only while it runs.
    pub async fn identity(
        &self,
        allocation: &ObjectKey,
        request: &IdentityRequest,
    ) -> Result<IdentityGrant, ClientError> {
        let request = Request::post(Kind::Allocation.path(allocation) + "/identity").json(request);
        self.send(request.repeatable()).await?.json().await
    }
}
