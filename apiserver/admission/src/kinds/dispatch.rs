//! Finds the rules of a kind for a write. A kind that needs only validation has no arm here.

use bytes::Bytes;
use orch_api::wire::Action;
use orch_api::{ControllerName, Identity, JobVersion, Kind, Object, Reason, Status, Volume};
use orch_authorization::check_write;
use orch_state::{Entry, State, fence_key, store_key, unknown};

use crate::built_in::is_permanent;
use crate::context::{Context, stamp};
use crate::disposition::Disposition;
use crate::kinds::{
    allocation, disks, endpoints, folders, identities, identity_provider, mistakes, namespace, node, templates,
};

/// Adjusts the object that a write would leave, and says whether it is stored or removed.
pub(crate) fn settle(
    state: &State,
    context: &Context,
    action: Action,
    old: Option<&Object>,
    new: &mut Object,
) -> Result<Disposition, Status> {
    let kind = new.kind();
    let key = new.metadata().key();
    let deleting = action == Action::Delete;
    if deleting && is_permanent(kind, &key) {
        return Err(Status::about(Reason::Forbidden, kind, &key.name, "cannot be deleted"));
    }
    if deleting {
        new.metadata_mut()
            .deletion_timestamp
            .get_or_insert(context.now.whole_seconds());
    }
    check_write(state, context.caller, old, new)?;
    match (old, new) {
        (Some(Object::Allocation(old)), Object::Allocation(new)) => {
            allocation::settle(state, context, deleting, old, new)
        }
        (Some(Object::Namespace(old)), Object::Namespace(new)) if deleting => namespace::settle(state, old, new),
        (Some(Object::Node(old)), Object::Node(new)) if !deleting => {
            node::settle(context, old, new).map(|()| Disposition::Store)
        }

        (Some(Object::Keyring(old)), Object::Keyring(new)) => {
            identities::keep_signing_keys(context.caller, old, new);
            Ok(Disposition::Store)
        }
        (None, Object::Node(new)) => {
            new.status.awaiting_report = !new.spec.enrolment.is_empty();
            Ok(Disposition::Store)
        }
        (_, Object::Job(job)) if old.is_none_or(|old| old.metadata().generation != job.metadata.generation) => {
            templates::check(job)?;
            mistakes::check(state, context.caller, job).map(|()| Disposition::Store)
        }
        (_, Object::Volume(new)) => {
            let old = old.and_then(|old| <&Volume>::try_from(old).ok());
            let is_scheduler = *context.caller == Identity::Controller(ControllerName::Scheduler);
            let is_folder = is_scheduler || old.unwrap_or(new).spec.folder.is_some() || new.spec.folder.is_some();
            if is_folder {
                folders::settle(state, context.caller, old, new)
            } else {
                disks::settle(state, old, new)
            }
        }
        (_, Object::IdentityProvider(new))
            if !deleting && old.is_none_or(|old| old.metadata().generation != new.metadata.generation) =>
        {
            identity_provider::refuse_twin(state, new).map(|()| Disposition::Store)
        }
        (_, Object::Endpoint(_)) => Err(Status::about(
            Reason::Forbidden,
            kind,
            &key.name,
            "is kept by the server, and follows its allocation",
        )),
        (None, Object::JobVersion(_)) => Err(Status::about(
            Reason::Forbidden,
            kind,
            &key.name,
            "is made only by changing a job",
        )),
        (_, Object::JobVersion(_)) if deleting && !matches!(context.caller, Identity::Controller(_)) => {
            Err(Status::about(
                Reason::Forbidden,
                kind,
                &key.name,
                "is removed by the garbage collector once nothing uses it",
            ))
        }
        _ => Ok(if deleting {
            Disposition::Remove
        } else {
            Disposition::Store
        }),
    }
}

/// A second key that must change in the same transaction.
pub(crate) fn companion(
    state: &State,
    context: &mut Context,
    old: Option<&Object>,
    new: &Object,
    stored: Option<&Entry>,
    disposition: Disposition,
) -> Result<Option<(String, Option<Bytes>)>, Status> {
    Ok(match (old, new, disposition) {
        (_, Object::Job(job), Disposition::Store)
            if old.is_none_or(|old| old.metadata().generation != job.metadata.generation) =>
        {
            let mut version = JobVersion::of(job);
            version.spec.launched_by = identities::launched_by(state, context.caller, old, job);
            stamp(&mut version.metadata, context);
            let key = store_key(Kind::JobVersion, &version.metadata.key());
            Some((key, Some(unknown::encode_version(version, new, stored)?)))
        }
        (Some(Object::Allocation(old)), Object::Allocation(new), _) => endpoints::companion(old, new, disposition)?,
        (_, Object::Volume(new), _) if new.spec.folder.is_none() => disks::companion(
            state,
            context,
            old.and_then(|old| old.try_into().ok()),
            new,
            disposition,
        )?,
        (Some(Object::Lease(old)), Object::Lease(new), Disposition::Store)
            if (&old.spec.holder, old.spec.term) == (&new.spec.holder, new.spec.term) =>
        {
            None
        }
        (_, Object::Lease(lease), _) => {
            let term = (disposition == Disposition::Store).then(|| lease.spec.term.to_string().into());
            Some((fence_key(&lease.metadata.name), term))
        }
        _ => None,
    })
}
