//! What a controller may do that no role can express.

use orch_api::{Certificate, ControllerName, Kind, Verb};
use orch_state::State;

use crate::access::Access;

/// The certificates controller makes one namespace, and keeps the Secrets in it.
pub(crate) fn is_key_keeping(controller: ControllerName, access: Access) -> bool {
    let namespace = match (access.kind, access.subresource, access.verb) {
        (Kind::Namespace, "", Verb::Create) => &access.key.name,
        (Kind::Secret, "", Verb::Get | Verb::Create | Verb::Patch | Verb::Delete) => &access.key.namespace,
        _ => return false,
    };
    controller == ControllerName::Certificates && namespace == Certificate::NAMESPACE
}

/// A controller that is newer than the cluster has no role yet. Its feed tells it when that changes.
pub(crate) fn is_awaiting_role(state: &State, controller: ControllerName, access: Access) -> bool {
    access.verb == Verb::Watch
        && controller.info().since > state.cluster_version()
        && ControllerName::kinds_watched_by(&[controller]).contains(&access.kind)
}
