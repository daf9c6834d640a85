//! The Cluster's record of its keys and revocations.

use orch_api::{Cluster, CredentialsStatus, Identity, Kind, Member, Reason, Status};
use orch_encryption::check_held_keys;
use orch_state::State;

pub(crate) fn check_change(
    state: &State,
    caller: &Identity,
    old: &CredentialsStatus,
    new: &CredentialsStatus,
) -> Result<(), Status> {
    // The keyring controller may write the rest of the status, and must not be able to undo its own revocation.
    if *caller != Identity::ApiServer || old.merged(new) != *new {
        let predicate = "has status.credentials, which only `orchctl credentials` and `orch root-key` change";
        return Err(Status::about(
            Reason::Forbidden,
            Kind::Cluster,
            Cluster::NAME,
            predicate,
        ));
    }
    if old.active() == new.active() {
        return Ok(());
    }
    let members = state.objects::<Member>();
    let lacking = members.iter().find_map(|member| check_held_keys(member, new).err());
    lacking.map_or(Ok(()), |status| Err(Status::new(Reason::Conflict, status.message)))
}
