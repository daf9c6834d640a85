//! Whether the cluster has revoked a signed token since it made it.

use orch_api::{CredentialsStatus, Identity, KeyNumbers, ObjectKey, Reason, Status, Time};
use orch_state::State;

/// What a token says of when it was made.
#[derive(Clone, Copy)]
pub(crate) struct Vintage {
    /// The last revocation before it. It is compared only with later ones, never with a clock.
    pub(crate) dated: Option<Time>,
    /// None for a token that the cluster's key did not sign.
    pub(crate) keys: Option<KeyNumbers>,
}

/// The last revocation of the kubeconfigs that servers write for this identity.
pub(super) fn revoked_at(status: &CredentialsStatus, identity: &Identity) -> Option<Time> {
    match identity {
        Identity::Admin => status.admin_revoked_at,
        Identity::Controller(_) | Identity::ControllerCache => status.controllers_revoked_at,
        _ => None,
    }
}

pub(super) fn retired() -> Status {
    Status::new(Reason::Unauthorized, "the token was signed with a key that is retired")
}

impl Vintage {
    pub(crate) fn check(self, state: &State, identity: &Identity) -> Result<(), Status> {
        let oldest = state.credentials.token_key.oldest;
        if self.keys.is_some_and(|keys| keys.token_key < oldest) {
            return Err(retired());
        }
        let revoked_at = match identity {
            Identity::Node { name, .. } => state.node_credentials_revoked_at(&ObjectKey::global(name)),
            _ => revoked_at(&state.credentials, identity),
        };
        let Some(at) = revoked_at.filter(|at| self.dated < Some(*at)) else {
            return Ok(());
        };
        let message = match identity {
            Identity::Node { name, .. } => format!("the node {name} was deleted before a restore; enrol again"),
            _ => format!("this credential of {identity} was revoked at {at}; each server's data folder has a new one"),
        };
        Err(Status::new(Reason::Unauthorized, message))
    }
}
