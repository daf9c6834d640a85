//! What is particular to a kind when it is written.

mod dependencies;
mod disks;
mod endpoints;
mod finished;
mod folders;
mod mistakes;
mod templates;

use bytes::Bytes;
use orch_api::wire::Action;
use orch_api::{
    Allocation, ControllerName, FieldSelector, Identity, JobVersion, Kind, Liveness, Namespace, NamespacePhase, Node,
    Object, ObjectKey, Reason, Status, StopReason, Volume,
};

pub(crate) use self::disks::{check_adoption, inherits_disk};
use crate::admission::stamp;
use crate::built_in::is_permanent;
use crate::state::{fence_key, store_key};
use crate::{Context, Entry, Filter, State, unknown};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Stays,
    Goes,
}

/// Adjusts the object that a write would leave, and says whether it is stored or removed.
pub(crate) fn settle(
    state: &State,
    context: &Context,
    action: Action,
    old: Option<&Object>,
    new: &mut Object,
) -> Result<Fate, Status> {
    let (kind, key) = (new.kind(), new.metadata().key());
    let deleting = action == Action::Delete;
    if deleting && is_permanent(kind, &key) {
        return Err(Status::about(Reason::Forbidden, kind, &key.name, "cannot be deleted"));
    }
    if deleting {
        new.metadata_mut().deletion_timestamp.get_or_insert(context.now.whole_seconds());
    }
    crate::authorization::check_write(state, context.caller, old, new)?;
    match (old, new) {
        (Some(Object::Allocation(old)), Object::Allocation(new)) => allocation(state, context, deleting, old, new),
        (Some(Object::Namespace(old)), Object::Namespace(new)) if deleting => namespace(state, old, new),
        (Some(Object::Node(old)), Object::Node(new)) if !deleting => node(context, old, new).map(|()| Fate::Stays),
        (None, Object::Node(new)) => {
            new.status.awaiting_report = !new.spec.enrolment.is_empty();
            Ok(Fate::Stays)
        }
        (_, Object::Job(job)) if old.is_none_or(|old| old.metadata().generation != job.metadata.generation) => {
            templates::check(job)?;
            mistakes::check(state, context.caller, job).map(|()| Fate::Stays)
        }
        (_, Object::Volume(new)) => {
            let old = old.and_then(|old| <&Volume>::try_from(old).ok());
            let is_scheduler = *context.caller == Identity::Controller(ControllerName::Scheduler);
            match is_scheduler || old.unwrap_or(new).spec.folder.is_some() || new.spec.folder.is_some() {
                true => folders::settle(state, context.caller, old, new),
                false => disks::settle(state, old, new),
            }
        }
        (_, Object::Endpoint(_)) => {
            Err(Status::about(Reason::Forbidden, kind, &key.name, "is kept by the server, and follows its allocation"))
        }
        (None, Object::JobVersion(_)) => {
            Err(Status::about(Reason::Forbidden, kind, &key.name, "is made only by changing a job"))
        }
        (_, Object::JobVersion(_)) if deleting && !matches!(context.caller, Identity::Controller(_)) => {
            Err(Status::about(
                Reason::Forbidden,
                kind,
                &key.name,
                "is removed by the garbage collector once nothing uses it",
            ))
        }
        _ => Ok(if deleting { Fate::Goes } else { Fate::Stays }),
    }
}

fn allocation(
    state: &State,
    context: &Context,
    deleting: bool,
    old: &Allocation,
    new: &mut Allocation,
) -> Result<Fate, Status> {
    if let Identity::Node { name, .. } = context.caller {
        let (was, is) = (&old.status, &new.status);
        if is.phase.is_in_doubt() || (was.given_up_at, &was.replacement) != (is.given_up_at, &is.replacement) {
            return Err(beyond_report(Kind::Allocation, &new.metadata.name));
        }
        if was.phase.is_in_doubt()
            && !is.phase.is_finished()
            && let Some(node) = state.object::<Node>(&ObjectKey::global(name))
        {
            require_heard(&node)?;
        }
    }
    if new.status.phase != old.status.phase {
        new.status.replacement = None;
    }
    if !new.status.phase.is_in_doubt() {
        new.status.given_up_at = None;
    }
    if new.metadata.deletion_timestamp.is_none() {
        return Ok(Fate::Stays);
    }
    if new.is_wanted() {
        new.stop(StopReason::Deleted);
    }
    // It holds its slot and resources until its node has stopped it. Only a delete that is made while the node is
    // known to be silent is someone's word that it no longer runs.
    Ok(if new.status.phase.is_finished() || (deleting && new.status.phase.is_in_doubt()) {
        Fate::Goes
    } else {
        Fate::Stays
    })
}

fn node(context: &Context, old: &Node, new: &mut Node) -> Result<(), Status> {
    if let Identity::Node { .. } = context.caller {
        let (was, is) = (&old.status, &new.status);
        if (was.phase, &was.conditions, &was.strays_to_stop) != (is.phase, &is.conditions, &is.strays_to_stop)
            || was.failing_starts != is.failing_starts
            || (&old.spec.enrolment, &old.metadata.annotations) != (&new.spec.enrolment, &new.metadata.annotations)
        {
            return Err(beyond_report(Kind::Node, &new.metadata.name));
        }
        if was.awaiting_report && !is.awaiting_report {
            require_heard(old)?;
        }
        // At any other time, it would be a way to keep any job from running.
        if !old.is_unaccounted_for() {
            new.status.forgotten_work.retain(|work| old.status.forgotten_work.contains(work));
        }
    }
    // An administrator who replaces the spec to change a taint does not mean to disown the agent.
    if new.spec.enrolment.is_empty() {
        new.spec.enrolment.clone_from(&old.spec.enrolment);
    }
    new.status.awaiting_report |= new.spec.enrolment != old.spec.enrolment;
    if !new.status.awaiting_report {
        new.metadata.annotations.remove(Node::RESTORED_ANNOTATION);
    }
    Ok(())
}

/// Otherwise the agent and `node-lifecycle` would undo each other's writes for as long as the node counts as silent.
fn require_heard(node: &Node) -> Result<(), Status> {
    if matches!(node.liveness(), Liveness::Held | Liveness::Expired) {
        return Err(Status::about(
            Reason::Conflict,
            Kind::Node,
            &node.metadata.name,
            "counts as silent; report once it is heard",
        ));
    }
    Ok(())
}

fn beyond_report(kind: Kind, name: &str) -> Status {
    Status::about(Reason::Forbidden, kind, name, "has fields that a node may not set")
}

/// The first delete closes it. The garbage collector empties it, and deletes it again.
fn namespace(state: &State, old: &Namespace, new: &mut Namespace) -> Result<Fate, Status> {
    if old.metadata.deletion_timestamp.is_none() {
        folders::check_none_in(state, &new.metadata.name)?;
    }
    new.status.phase = NamespacePhase::Terminating;
    let holds = |kind: &Kind| {
        state.select(&Filter::all(*kind).with(FieldSelector::NAMESPACE, &new.metadata.name)).next().is_some()
    };
    if let Some(record) = state.unknown_kind_in(&new.metadata.name) {
        let predicate = format!("holds {record}, of a kind that this release does not know and so cannot delete");
        return Err(Status::about(Reason::Conflict, Kind::Namespace, &new.metadata.name, &predicate));
    }
    let is_empty = !Kind::ALL.iter().filter(|kind| kind.info().namespaced).any(holds);
    Ok(if old.metadata.deletion_timestamp.is_some() && is_empty { Fate::Goes } else { Fate::Stays })
}

/// A second key that must change in the same transaction.
pub(crate) fn companion(
    state: &State,
    context: &mut Context,
    old: Option<&Object>,
    new: &Object,
    stored: Option<&Entry>,
    fate: Fate,
) -> Result<Option<(String, Option<Bytes>)>, Status> {
    Ok(match (old, new, fate) {
        (_, Object::Job(job), Fate::Stays)
            if old.is_none_or(|old| old.metadata().generation != job.metadata.generation) =>
        {
            let mut version = JobVersion::of(job);
            stamp(&mut version.metadata, context);
            let key = store_key(Kind::JobVersion, &version.metadata.key());
            Some((key, Some(unknown::encode_version(version, new, stored)?)))
        }
        (Some(Object::Allocation(old)), Object::Allocation(new), _) => endpoints::companion(old, new, fate)?,
        (_, Object::Volume(new), _) if new.spec.folder.is_none() => {
            disks::companion(state, context, old.and_then(|old| old.try_into().ok()), new, fate)?
        }
        (Some(Object::Lease(old)), Object::Lease(new), Fate::Stays)
            if (&old.spec.holder, old.spec.term) == (&new.spec.holder, new.spec.term) =>
        {
            None
        }
        (_, Object::Lease(lease), _) => {
            let term = (fate == Fate::Stays).then(|| lease.spec.term.to_string().into());
            Some((fence_key(&lease.metadata.name), term))
        }
        _ => None,
    })
}
