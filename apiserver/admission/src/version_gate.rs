//! Keeps every member at or above the cluster's version, and all that is stored at or below it, whatever the order in
//! which members join and the version advances.

use orch_api::{Addition, Cause, Cluster, Keyring, Kind, Member, Object, Reason, Release, Status};
use orch_encryption::{check_held_keys, check_wrapping_key};
use orch_state::{Admitted, NO_KEYRING_CONTROLLER, State, older_members, version_obstacle};

use crate::built_in::advance_roles;
use crate::context::Context;
use crate::credentials;

/// A fence that changes whenever a member joins. No lease can have this name.
const MEMBERS: &str = "_members";

/// Adds the conditions under which `new` is safe to store, or refuses it.
pub(crate) fn check(
    admitted: &mut Admitted,
    state: &State,
    context: &mut Context,
    old: Option<&Object>,
    new: &Object,
) -> Result<(), Status> {
    check_additions(state, old, new)?;
    if let (Some(Object::Cluster(old)), Object::Cluster(new)) = (old, new)
        && old.status.credentials != new.status.credentials
    {
        admitted.depend_on_fence(state, MEMBERS);
        credentials::check_change(state, context.caller, &old.status.credentials, &new.status.credentials)?;
    }
    match (old, new) {
        (None, Object::Member(member)) => {
            let cluster = admitted.depend_on::<Cluster>(state, Cluster::NAME).unwrap_or_default();
            check_version(&member.spec.version, &cluster)?;
            check_held_keys(member, &cluster.status.credentials)?;
            let keyring = admitted.depend_on::<Keyring>(state, Keyring::NAME).unwrap_or_default();
            check_wrapping_key(member, &keyring)?;
            admitted.move_fence(MEMBERS, &member.metadata.name);
        }
        (Some(Object::Cluster(old)), Object::Cluster(new)) if old.status.version != new.status.version => {
            admitted.depend_on_fence(state, MEMBERS);
            let version = new.status.version.clone().unwrap_or_default();
            if let Some(older) = older_members(state, &version) {
                return Err(Status::new(
                    Reason::Conflict,
                    format!("these members are older: {older}"),
                ));
            }
            advance_roles(admitted, state, context, &version)?;
        }
        (Some(Object::Keyring(old)), Object::Keyring(new)) if old.status.wrapping_key != new.status.wrapping_key => {
            admitted.depend_on_fence(state, MEMBERS);
            let lacking = state
                .objects::<Member>()
                .iter()
                .find_map(|one| check_wrapping_key(one, new).err());
            if let Some(status) = lacking {
                return Err(Status::new(Reason::Conflict, status.message));
            }
        }
        _ => {}
    }
    Ok(())
}

/// It needs no condition: the version only rises, but for a restore, which fails every write that is under way.
fn check_additions(state: &State, old: Option<&Object>, new: &Object) -> Result<(), Status> {
    let mut additions = new.additions_after(state.cluster_version());
    if !additions.is_empty()
        && let Some(old) = old
    {
        // Refusing what is stored already would only keep the object from being stopped or mended.
        let stored = old.additions_after(state.cluster_version());
        additions.retain(|addition| !stored.contains(addition));
    }
    let Some(newest) = Addition::newest(additions) else {
        return Ok(());
    };
    let subject = newest
        .value
        .as_ref()
        .map(|value| format!("{value} "))
        .unwrap_or_default();
    let Some(obstacle) = version_obstacle(state, &newest.since) else {
        let message = format!(
            "{newest} needs version {}, and the cluster has none yet; {NO_KEYRING_CONTROLLER}",
            newest.since
        );
        return Err(Status::new(Reason::ServiceUnavailable, message));
    };
    // Of the reasons that the first release's orchctl knows, this is the one that it neither retries nor doubts.
    let cause = Cause {
        field: newest.field,
        message: format!("{subject}needs {obstacle}"),
    };
    Err(Status::invalid(new.kind(), &new.metadata().name, vec![cause]))
}

/// A controller that was away while the version advanced runs on for a moment before it learns that it must end.
pub(crate) fn check_writer(state: &State, writer: &Release, old: &Object) -> Result<(), Status> {
    if writer < state.cluster_version()
        && let Some(erased) = old.additions_after(writer).pop()
    {
        let predicate = format!("has {erased}, which a write by orch {writer} would erase");
        return Err(Status::about(
            Reason::Outdated,
            old.kind(),
            &old.metadata().name,
            &predicate,
        ));
    }
    Ok(())
}

/// Refuses a member that could not read what the cluster may have stored.
pub fn check_version(member: &Release, cluster: &Cluster) -> Result<(), Status> {
    match &cluster.status.version {
        Some(version) if member < version => Err(Status::new(
            Reason::Outdated,
            format!(
                "this is orch {member}, but the cluster's version is {version} and never goes back; run {version} or later"
            ),
        )),
        _ => Ok(()),
    }
}

/// Whether a write was refused only for the first version or the first key, which a new cluster gets within moments.
pub fn is_transient(state: &State, refusal: &Status) -> bool {
    match refusal.reason {
        Reason::NoKey => version_obstacle(state, Kind::Keyring.info().since).is_none(),
        reason => reason == Reason::ServiceUnavailable,
    }
}
