//! Work that can reach beyond its namespace takes a right, of whoever changes it, steers it, feeds it or enters it.

use orch_api::{Allocation, Identity, Job, Kind, Object, Power, Status, Verb, Volume};
use orch_state::State;

use crate::access::Access;
use crate::powers::needs::{is_confined, needs_of, users_in};
use crate::powers::user::RestrictedUser;
use crate::workloads::{bindings, stewards};

/// Whether a write may go ahead. `new` is valid, and differs from `old`.
pub fn check_powers(state: &State, caller: &Identity, old: Option<&Object>, new: &mut Object) -> Result<(), Status> {
    if let (Some(Object::Job(old)), Object::Job(new)) = (old, &mut *new) {
        release_for_other_users(old, new);
    }
    bindings::check(state, caller, old, new)?;
    stewards::check_write(state, caller, old, new)?;
    let kind = new.kind();
    let key = new.metadata().key();
    let Some(user) = RestrictedUser::of(state, caller, kind, &key) else {
        return Ok(());
    };
    match (old, new) {
        (old, Object::Job(new)) => user.write_job(old.and_then(|old| old.try_into().ok()), new),
        (old, Object::Allocation(new)) => user.write_allocation(old.and_then(|old| old.try_into().ok()), new),
        (old, Object::Volume(new)) => user.write_volume(old.and_then(|old| old.try_into().ok()), new),
        (Some(Object::Secret(old)), Object::Secret(new)) if old.data == new.data => Ok(()),
        (Some(Object::ConfigMap(old)), Object::ConfigMap(new))
            if (&old.data, &old.binary_data) == (&new.data, &new.binary_data) =>
        {
            Ok(())
        }
        (_, Object::Secret(_) | Object::ConfigMap(_)) => user.write_input(),
        _ => Ok(()),
    }
}

/// To move or give up an instance's data is to steer its job.
pub fn check_volume_change(state: &State, caller: &Identity, volume: &Volume) -> Result<(), Status> {
    let key = volume.metadata.key();
    let (Some(user), Some(folder)) = (
        RestrictedUser::of(state, caller, Kind::Volume, &key),
        &volume.spec.folder,
    ) else {
        return Ok(());
    };
    let Some(job) = state.object::<Job>(&user.nearby(&folder.job)) else {
        return Ok(());
    };
    user.require_for(
        &job,
        user.needs_of_job(&job),
        &format!("has the data of the job {}, which uses", folder.job),
    )
}

/// For the subresources that act in the server's name, or on a node. The caller's roles allow `access` itself.
pub(crate) fn check_subresource(state: &State, caller: &Identity, access: Access) -> Result<(), Status> {
    let Access {
        verb,
        kind,
        subresource,
        key,
    } = access;
    stewards::check_subresource(state, caller, access)?;
    let user = || RestrictedUser::of(state, caller, kind, key);
    match (kind, subresource) {
        (Kind::Job, "controls" | "scale") if verb != Verb::Get => {
            let (Some(user), Some(job)) = (user(), state.object::<Job>(key)) else {
                return Ok(());
            };
            user.require_for(&job, user.needs_of_job(&job), "uses")
        }
        (Kind::Allocation, "exec" | "portforward" | "signal" | "restart" | "evict") => {
            let (Some(user), Some(allocation)) = (user(), state.object::<Allocation>(key)) else {
                return Ok(());
            };
            user.require(user.needs_of_allocation(&allocation.spec), "uses")
        }
        _ => Ok(()),
    }
}

/// The label was for the users that the job had. It comes back if this caller needs it too.
fn release_for_other_users(old: &Job, new: &mut Job) {
    if is_confined(new) && !users_in(&needs_of(&new.spec)).is_subset(&users_in(&needs_of(&old.spec))) {
        let labels = &mut new.metadata.labels;
        *labels = labels
            .iter()
            .filter(|(key, _)| *key != Power::ALLOWED_USERS_LABEL)
            .collect();
    }
}
