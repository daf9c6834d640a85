//! The object that a write asks for, with what only the server sets.

use orch_api::wire::{Action, Preconditions, Write};
use orch_api::{Cause, ControllerName, Identity, MAX_OBJECT_BYTES, Object, ObjectMeta, Reason, Status};
use orch_field_management::Submission;
use orch_state::{Entry, encode};

use crate::context::{Context, stamp};

pub(crate) fn created(submission: &mut Submission, context: &mut Context) -> Result<Object, Status> {
    let write = submission.write;
    let mut new = submission.object(None)?;
    // An apply that names a uid means that object, and must not bring it back.
    if write.action == Action::Patch && !new.metadata().uid.is_unset() {
        return Err(refusal(Reason::Conflict, write, "was deleted"));
    }
    new.clear_status();
    stamp(new.metadata_mut(), context);
    check_size(write, &new, 0)?;
    Ok(new)
}

pub(crate) fn updated(
    submission: &mut Submission,
    context: &Context,
    entry: &Entry,
    old: &Object,
) -> Result<Object, Status> {
    let write = submission.write;
    let mut new = submission.object(Some((entry, old)))?;
    let ObjectMeta {
        uid, resource_version, ..
    } = *new.metadata();
    let expected = Preconditions {
        uid: Some(uid).filter(|uid| !uid.is_unset()),
        resource_version: Some(resource_version).filter(|version| !version.is_unset()),
    };
    check_preconditions(write, expected, entry)?;
    let is_blind = expected
        .resource_version
        .or(write.preconditions.resource_version)
        .is_none();
    if is_blind
        && matches!(write.action, Action::Update | Action::UpdateStatus)
        && write.resource.info().api_version != "v1"
    {
        let cause = Cause {
            field: "metadata.resourceVersion".into(),
            message: "is required for an update".into(),
        };
        return Err(Status::invalid(write.resource, &write.key.name, vec![cause]));
    }
    if matches!(write.action, Action::UpdateStatus | Action::PatchStatus) {
        let mut with_status = old.clone();
        with_status.copy_status_from(&new);
        return Ok(with_status);
    }
    new.clear_status();
    // What the server added on deletion must not keep a finalizer from being removed.
    check_size(write, &new, if entry.deleting { entry.json.len() } else { 0 })?;
    new.copy_status_from(old);
    let given = std::mem::replace(new.metadata_mut(), old.metadata().clone());
    let spec_changed = new != *old;
    let is_collector = *context.caller == Identity::Controller(ControllerName::GarbageCollector);
    let keeps_contents =
        (&given.labels, &given.annotations) == (&old.metadata().labels, &old.metadata().annotations) && !spec_changed;
    if is_collector && write.resource.takes_part_in_ownership() && !keeps_contents {
        return Err(refusal(
            Reason::Forbidden,
            write,
            "has fields that the garbage collector may not set",
        ));
    }
    let metadata = new.metadata_mut();
    metadata.labels = given.labels;
    metadata.annotations = given.annotations;
    metadata.managed_fields = given.managed_fields;
    metadata.finalizers = given.finalizers;
    metadata.owner_references = given.owner_references;
    metadata.generation += u64::from(spec_changed);
    Ok(new)
}

pub(crate) fn check_preconditions(write: &Write, expected: Preconditions, entry: &Entry) -> Result<(), Status> {
    if expected.uid.is_some_and(|uid| uid != entry.uid) {
        return Err(refusal(Reason::Conflict, write, "was deleted and made again"));
    }
    if expected
        .resource_version
        .is_some_and(|version| version != entry.version)
    {
        return Err(refusal(
            Reason::Conflict,
            write,
            "has changed since it was read; read it again and retry",
        ));
    }
    Ok(())
}

/// The status does not count, so an object at the limit can still be reported on, stopped and deleted.
fn check_size(write: &Write, object: &Object, old_bytes: usize) -> Result<(), Status> {
    // Defaults cannot make a small body large, so most writes are spared the encoding.
    let is_small = write.action != Action::Patch
        && object.metadata().managed_fields.is_empty()
        && write.body.as_ref().is_none_or(|body| body.get().len() < 16 << 10);
    if is_small || encode(object)?.len() <= MAX_OBJECT_BYTES.max(old_bytes) {
        return Ok(());
    }
    Err(refusal(
        Reason::RequestEntityTooLarge,
        write,
        &format!("is larger than the limit of {}Ki", MAX_OBJECT_BYTES >> 10),
    ))
}

pub(crate) fn refusal(reason: Reason, write: &Write, predicate: &str) -> Status {
    Status::about(reason, write.resource, &write.key.name, predicate)
}
