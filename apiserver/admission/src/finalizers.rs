//! Finalizers and owner references: who may set them, and how they delay a deletion.

use std::collections::BTreeSet;

use orch_api::{Cause, Identity, Kind, Object, ObjectMeta, Propagation, Reason, Status, Verb};
use orch_authorization::{Access, authorize};
use orch_state::State;

use crate::built_in::is_permanent;
use crate::disposition::Disposition;

const MOST_OF_EACH: usize = 64;

/// Checks a change to the finalizers or the owners of an object.
pub(crate) fn check(state: &State, caller: &Identity, old: Option<&Object>, new: &Object) -> Result<(), Status> {
    let kind = new.kind();
    let is = new.metadata();
    let (finalizers, owners) = match old.map(Object::metadata) {
        Some(was) => (&*was.finalizers, &*was.owner_references),
        None => (&[][..], &[][..]),
    };
    if (finalizers, owners) == (&*is.finalizers, &*is.owner_references) {
        return Ok(());
    }
    // A node could otherwise keep its name after it is deleted.
    if let Identity::Node { .. } = caller {
        return Err(Status::about(
            Reason::Forbidden,
            kind,
            &is.name,
            "has fields that a node may not set",
        ));
    }
    // To give an object an owner is a way to delete it.
    if old.is_some() && owners != &*is.owner_references {
        authorize(
            state,
            caller,
            Access {
                verb: Verb::Delete,
                kind,
                subresource: "",
                key: &is.key(),
            },
        )?;
    }
    let gains_after_deletion =
        is.deletion_timestamp.is_some() && is.finalizers.iter().any(|one| !finalizers.contains(one));
    let problems = [
        (
            "metadata.finalizers",
            gains_after_deletion.then(|| "cannot gain entries once the object is deleted".into()),
        ),
        ("metadata.finalizers", finalizers_problem(kind, is)),
        ("metadata.ownerReferences", owners_problem(kind, is)),
    ];
    let cause = |(field, message): (&str, Option<String>)| {
        Some(Cause {
            field: field.into(),
            message: message?,
        })
    };
    let causes: Vec<_> = problems.into_iter().filter_map(cause).collect();
    if causes.is_empty() {
        Ok(())
    } else {
        Err(Status::invalid(kind, &is.name, causes))
    }
}

fn finalizers_problem(kind: Kind, ObjectMeta { finalizers, .. }: &ObjectMeta) -> Option<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    if !finalizers.is_empty() && !kind.takes_part_in_ownership() {
        Some(format!("are not supported for {}", kind.info().plural))
    } else if finalizers.len() > MOST_OF_EACH || BTreeSet::from_iter(finalizers.iter()).len() < finalizers.len() {
        Some(format!("must be at most {MOST_OF_EACH} names, which all differ"))
    } else if [Propagation::Foreground, Propagation::Orphan]
        .iter()
        .all(|one| one.is_among(finalizers))
    {
        Some("cannot have both orphan and foregroundDeletion".into())
    } else {
        let bad = finalizers
            .iter()
            .find(|one| !(1..=253).contains(&one.len()) || !one.chars().all(is_plain))?;
        Some(format!("{bad:?} must be a name such as example.com/cleanup"))
    }
}

fn owners_problem(kind: Kind, metadata: &ObjectMeta) -> Option<String> {
    let owners = &metadata.owner_references;
    // The garbage collector keeps versions for their users, and may not write what grants rights.
    let can_go = kind.takes_part_in_ownership()
        && !matches!(kind, Kind::JobVersion | Kind::RoleBinding)
        && !is_permanent(kind, &metadata.key());
    if !owners.is_empty() && !can_go {
        return Some("are not supported for this object".into());
    }
    if owners.len() > MOST_OF_EACH || owners.iter().filter(|owner| owner.controller).count() > 1 {
        return Some(format!(
            "must be at most {MOST_OF_EACH} owners, of which at most one is the controller"
        ));
    }
    owners.iter().find_map(|owner| match owner.locate(&metadata.namespace) {
        _ if owner.name.is_empty() || owner.uid.is_unset() => Some("each needs a name and a uid".into()),
        Some((of, _)) if of.takes_part_in_ownership() && (kind.info().namespaced || !of.info().namespaced) => None,
        _ => Some(format!(
            "a {:?} of {:?} cannot own this object",
            owner.kind, owner.api_version
        )),
    })
}

/// Leaves the garbage collector its orders. Those of the first deletion stand.
pub(crate) fn propagate(object: &mut Object, propagation: Propagation) -> Result<(), Status> {
    let Some(finalizer) = propagation.finalizer() else {
        return Ok(());
    };
    if !object.kind().takes_part_in_ownership() {
        return Ok(());
    }
    // Whoever asks to orphan what runs must not see it stopped.
    let refusal = match &*object {
        Object::Job(job) if !job.spec.stopped => Some("cannot leave its allocations running; stop it first"),
        Object::Namespace(_) => Some("cannot leave its contents behind"),
        _ => None,
    };
    if propagation == Propagation::Orphan
        && let Some(predicate) = refusal
    {
        return Err(Status::about(
            Reason::BadRequest,
            object.kind(),
            &object.metadata().name,
            predicate,
        ));
    }
    let metadata = object.metadata_mut();
    if metadata.deletion_timestamp.is_none() {
        let orders = [Propagation::Foreground.finalizer(), Propagation::Orphan.finalizer()];
        metadata.finalizers.retain(|one| !orders.contains(&Some(one.as_str())));
        metadata.finalizers.push(finalizer.into());
    }
    Ok(())
}

/// Corrects what the kind's own rules decided: a deleted object stays for as long as it has finalizers.
pub(crate) fn settle(disposition: Disposition, old: Option<&Object>, new: &mut Object) -> Disposition {
    if new.metadata().deletion_timestamp.is_none() {
        return disposition;
    }
    if new.metadata().finalizers.is_empty() {
        // These also wait for something else.
        return if matches!(new.kind(), Kind::Allocation | Kind::Namespace | Kind::Volume) {
            disposition
        } else {
            Disposition::Remove
        };
    }
    // Finalizers keep the record of a job, and not its work.
    if let (Some(Object::Job(old)), Object::Job(new)) = (old, new) {
        new.spec.stopped = true;
        new.metadata.generation = old.metadata.generation + u64::from(new.spec != old.spec);
    }
    Disposition::Store
}
