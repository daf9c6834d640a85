//! A token must not fit two identity providers, or it would be unclear whose user it is.

use orch_api::{Cause, IdentityProvider, Kind, Status};
use orch_state::State;

pub(crate) fn refuse_twin(state: &State, new: &IdentityProvider) -> Result<(), Status> {
    let is_twin = |other: &IdentityProvider| {
        other.metadata.name != new.metadata.name
            && (&other.spec.issuer, &other.spec.client_id) == (&new.spec.issuer, &new.spec.client_id)
    };
    let Some(twin) = state.objects().into_iter().find(is_twin) else {
        return Ok(());
    };
    let cause = Cause {
        field: "spec.clientId".into(),
        message: format!(
            "is that of {}, which has the same issuer; use another",
            twin.metadata.name
        ),
    };
    Err(Status::invalid(Kind::IdentityProvider, &new.metadata.name, vec![cause]))
}
