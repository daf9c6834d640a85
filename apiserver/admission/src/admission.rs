//! Turns writes into one store transaction, the same way for every kind.

use std::collections::BTreeMap;

use bytes::Bytes;
use orch_api::wire::{Action, Batch, Fence, Preconditions, Write};
use orch_api::{
    Cause, ControllerName, Identity, Kind, Lease, MAX_OBJECT_BYTES, Object, ObjectKey, ObjectMeta, Reason,
    ResourceVersion, Status, Text, Time, Uid, Verb,
};

use crate::authorization::{check_powers, is_own_record};
use crate::effects::{self, Fate};
use crate::entry::with_version;
use crate::names::Name;
use crate::state::{fence_key, store_key};
use crate::submission::Submission;
use crate::{Access, Entry, PatchFormat, State, WriteOptions, authorize, gate, holds, names, repeats, unknown};

/// What a node may grow an object to, status included. It is well short of what the store takes, so that controllers
/// can still mark the object, stop it and delete it.
const LARGEST_REPORTED_BYTES: usize = MAX_OBJECT_BYTES + (256 << 10);

/// Everything but the state that a decision depends on.
pub struct Context<'a> {
    pub caller: &'a Identity,
    pub fence: Option<&'a Fence>,
    pub now: Time,
    pub new_uid: &'a mut dyn FnMut() -> Uid,
}

/// A transaction for the store. Its conditions cover what was read, so a stale state cannot make it wrong.
#[derive(Debug, Default)]
pub struct Admitted {
    /// Each key must have this version, or with None be absent.
    pub conditions: BTreeMap<String, Option<ResourceVersion>>,
    /// Each key gets this value, or with None is deleted. Empty if nothing would change.
    pub operations: Vec<(String, Option<Bytes>)>,
    /// One for each write.
    pub outcomes: Vec<Outcome>,
    /// Deletions that have more to clear away than this transaction holds. The server repeats them.
    pub unfinished: Vec<Write>,
    /// The names that its writes take, with their namespaces.
    pub(crate) taken: Vec<(Text, Name)>,
}

#[derive(Debug)]
pub struct Outcome {
    json: Bytes,
    operation: Option<usize>,
    pub is_new: bool,
    pub warnings: Vec<String>,
}

impl Outcome {
    /// The object to answer with, given the versions that the store gave the operations.
    pub fn json(&self, versions: &[ResourceVersion]) -> Bytes {
        match self.operation.and_then(|operation| versions.get(operation)) {
            Some(version) => with_version(&self.json, *version),
            None => self.json.clone(),
        }
    }
}

pub fn admit(state: &State, context: &mut Context, writes: &[Write]) -> Result<Admitted, Status> {
    admit_with(state, context, writes, &WriteOptions::default())
}

pub fn admit_with(
    state: &State,
    context: &mut Context,
    writes: &[Write],
    options: &WriteOptions,
) -> Result<Admitted, Status> {
    if writes.len() > Batch::MAX_WRITES_PER_TRANSACTION {
        let message = format!("a transaction may have at most {} writes", Batch::MAX_WRITES_PER_TRANSACTION);
        return Err(Status::new(Reason::RequestEntityTooLarge, message));
    }
    let mut admitted = Admitted::default();
    for write in writes {
        check_access(state, context, write)?;
    }
    if let Some(fence) = context.fence {
        admitted.fence(state, fence)?;
    }
    for (index, write) in writes.iter().enumerate() {
        if writes[..index].iter().any(|earlier| (earlier.resource, &earlier.key) == (write.resource, &write.key)) {
            return Err(refusal(Reason::BadRequest, write, "is written twice in one transaction"));
        }
        admitted.write(state, context, write, options, writes.len() == 1)?;
    }
    Ok(admitted)
}

fn refusal(reason: Reason, write: &Write, predicate: &str) -> Status {
    Status::about(reason, write.resource, &write.key.name, predicate)
}

fn check_access(state: &State, context: &Context, write: &Write) -> Result<(), Status> {
    let access = Access::of(write);
    authorize(state, context.caller, access)?;
    let info = write.resource.info();
    if !access.subresource.is_empty() && !info.has_status {
        return Err(refusal(Reason::NotFound, write, "has no status"));
    }
    if info.namespaced == write.key.namespace.is_empty() {
        let predicate = if info.namespaced { "needs a namespace" } else { "cannot have a namespace" };
        return Err(refusal(Reason::BadRequest, write, predicate));
    }
    if let Identity::Controller(name) = context.caller
        && !is_own_record(*name, access)
        && context.fence.is_none_or(|fence| fence.lease != name.as_str())
    {
        return Err(Status::new(Reason::Forbidden, format!("{} must send the term of its lease", context.caller)));
    }
    Ok(())
}

impl Admitted {
    fn fence(&mut self, state: &State, fence: &Fence) -> Result<(), Status> {
        // This is asked for each of a batch's thousands of transactions, so the lease is not decoded.
        let is_held = |lease: &Entry| {
            lease.field(Lease::HOLDER_FIELD) == fence.holder && lease.field(Lease::TERM_FIELD).parse() == Ok(fence.term)
        };
        if !state.get(Kind::Lease, &ObjectKey::global(&fence.lease)).is_some_and(|lease| is_held(lease)) {
            return Err(Status::about(
                Reason::Deposed,
                Kind::Lease,
                &fence.lease,
                &format!("has left term {}", fence.term),
            ));
        }
        self.conditions.insert(fence_key(&fence.lease), state.fence_version(&fence.lease));
        Ok(())
    }

    fn write(
        &mut self,
        state: &State,
        context: &mut Context,
        write: &Write,
        options: &WriteOptions,
        is_alone: bool,
    ) -> Result<(), Status> {
        let (kind, mut entry, mut warnings) = (write.resource, state.get(write.resource, &write.key), Vec::new());
        let mut submission = Submission { write, options, now: context.now, warnings: &mut warnings };
        let is_apply = write.action == Action::Patch && matches!(options.patch, PatchFormat::Apply { .. });
        let action = if is_apply && entry.is_none() { Action::Create } else { write.action };
        // The server can put a new object in the place of one that it names, with no moment between the two.
        let replaces = *context.caller == Identity::ApiServer && write.preconditions.resource_version.is_some();
        let replaced = entry.take_if(|_| action == Action::Create && replaces);
        replaced.map_or(Ok(()), |replaced| check_preconditions(write, write.preconditions, replaced))?;
        let (mut old, mut new) = match (entry, action) {
            (None, Action::Create) => {
                if is_apply {
                    authorize(
                        state,
                        context.caller,
                        Access { verb: Verb::Create, kind, subresource: "", key: &write.key },
                    )?;
                }
                self.require_namespace(state, context.caller, &write.key)?;
                (None, created(&mut submission, context)?)
            }
            (None, _) => return Err(Status::not_found(kind, &write.key.name)),
            (Some(_), Action::Create) => return Err(refusal(Reason::AlreadyExists, write, "already exists")),
            (Some(entry), _) => {
                check_preconditions(write, write.preconditions, entry)?;
                unknown::check(entry)?;
                let old = entry.object()?;
                if let (Action::Update | Action::UpdateStatus, Some(version)) = (action, &options.writer_version) {
                    gate::check_writer(state, version, &old)?;
                }
                let new = if action == Action::Delete {
                    old.clone()
                } else {
                    updated(&mut submission, context, entry, &old)?
                };
                (Some(old), new)
            }
        };
        holds::check(state, context.caller, old.as_ref(), &new)?;
        if action == Action::Delete {
            holds::propagate(&mut new, options.propagation)?;
        }
        let fate = effects::settle(state, context, action, old.as_ref(), &mut new)?;
        let fate = holds::settle(fate, old.as_ref(), &mut new);
        let fate = self.end_grants(state, old.is_none(), &new, fate, is_alone)?;
        names::keep_record(old.as_ref(), &mut new);
        if let (None, Object::Event(event)) = (&old, &new)
            && let Some((earlier, raised)) = repeats::repeated(state, context, event)
            && !self.conditions.contains_key(&store_key(kind, &earlier.key))
        {
            (entry, old, new) = (Some(earlier), Some(earlier.object()?), raised);
        }
        let key = store_key(kind, entry.map_or(&write.key, |entry| &entry.key));
        self.conditions.insert(key.clone(), entry.or(replaced).map(|entry| entry.version));
        if let Some(entry) = entry.filter(|_| fate == Fate::Stays && old.as_ref() == Some(&new)) {
            self.outcomes.push(Outcome { json: entry.json.clone(), operation: None, is_new: false, warnings });
            return Ok(());
        }
        if fate == Fate::Stays {
            new.validate(old.as_ref()).map_err(|causes| Status::invalid(write.resource, &write.key.name, causes))?;
            check_powers(state, context.caller, old.as_ref(), &mut new)?;
            effects::check_adoption(state, old.as_ref(), &new)?;
            self.gate(state, context, old.as_ref(), &new)?;
            self.note_grant(&new);
            if let Object::Job(job) = &mut new {
                let old = old.as_ref().and_then(|old| old.try_into().ok());
                self.refuse_cycle(state, old, job)?;
                self.take_names(state, context.caller, old, job)?;
            }
        }
        new.metadata_mut().resource_version = ResourceVersion::default();
        let json = unknown::encode_over(&new, entry.map(|entry| &**entry))?;
        if matches!(context.caller, Identity::Node { .. })
            && json.len() > LARGEST_REPORTED_BYTES.max(entry.map_or(0, |entry| entry.json.len()))
        {
            let predicate = format!("is larger, with its status, than the limit of {}Ki", LARGEST_REPORTED_BYTES >> 10);
            return Err(refusal(Reason::RequestEntityTooLarge, write, &predicate));
        }
        self.outcomes.push(Outcome {
            json: json.clone(),
            operation: Some(self.operations.len()),
            is_new: old.is_none(),
            warnings,
        });
        self.operations.push((key, (fate == Fate::Stays).then_some(json)));
        if let (Some(Object::Allocation(old)), Object::Allocation(last), Fate::Goes) = (&old, &new, fate) {
            self.note_finished(state, old, last)?;
        }
        self.operations.extend(effects::companion(
            state,
            context,
            old.as_ref(),
            &new,
            entry.map(|entry| &**entry),
            fate,
        )?);
        Ok(())
    }

    /// The condition keeps anything from slipping into a namespace while it is emptied.
    fn require_namespace(&mut self, state: &State, caller: &Identity, key: &ObjectKey) -> Result<(), Status> {
        if key.namespace.is_empty() {
            return Ok(());
        }
        let key = ObjectKey::global(&key.namespace);
        let namespace =
            state.get(Kind::Namespace, &key).ok_or_else(|| Status::not_found(Kind::Namespace, &key.name))?;
        if namespace.deleting {
            // A controller has merely lost a race with the deletion, and must not report that it is refused.
            let reason = if matches!(caller, Identity::Controller(_)) { Reason::Conflict } else { Reason::Forbidden };
            return Err(Status::about(reason, Kind::Namespace, &key.name, "is being deleted"));
        }
        self.conditions.insert(store_key(Kind::Namespace, &key), Some(namespace.version));
        Ok(())
    }
}

pub(crate) fn encode(object: &Object) -> Result<Bytes, Status> {
    serde_json::to_vec(object).map(Bytes::from).map_err(|error| Status::new(Reason::InternalError, error.to_string()))
}

fn check_preconditions(write: &Write, expected: Preconditions, entry: &Entry) -> Result<(), Status> {
    if expected.uid.is_some_and(|uid| uid != entry.uid) {
        return Err(refusal(Reason::Conflict, write, "was deleted and made again"));
    }
    if expected.resource_version.is_some_and(|version| version != entry.version) {
        return Err(refusal(Reason::Conflict, write, "has changed since it was read; read it again and retry"));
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

/// Fills in the metadata that only the server sets.
pub(crate) fn stamp(metadata: &mut ObjectMeta, context: &mut Context) {
    metadata.uid = (context.new_uid)();
    metadata.generation = 1;
    metadata.creation_timestamp = Some(context.now.whole_seconds());
    metadata.deletion_timestamp = None;
}

fn created(submission: &mut Submission, context: &mut Context) -> Result<Object, Status> {
    let (write, mut new) = (submission.write, submission.object(None)?);
    // An apply that names a uid means that object, and must not bring it back.
    if write.action == Action::Patch && !new.metadata().uid.is_unset() {
        return Err(refusal(Reason::Conflict, write, "was deleted"));
    }
    new.clear_status();
    stamp(new.metadata_mut(), context);
    check_size(write, &new, 0)?;
    Ok(new)
}

fn updated(submission: &mut Submission, context: &Context, entry: &Entry, old: &Object) -> Result<Object, Status> {
    let (write, mut new) = (submission.write, submission.object(Some((entry, old)))?);
    let ObjectMeta { uid, resource_version, .. } = *new.metadata();
    let expected = Preconditions {
        uid: Some(uid).filter(|uid| !uid.is_unset()),
        resource_version: Some(resource_version).filter(|version| !version.is_unset()),
    };
    check_preconditions(write, expected, entry)?;
    let is_blind = expected.resource_version.or(write.preconditions.resource_version).is_none();
    if is_blind
        && matches!(write.action, Action::Update | Action::UpdateStatus)
        && write.resource.info().api_version != "v1"
    {
        let cause = Cause { field: "metadata.resourceVersion".into(), message: "is required for an update".into() };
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
        return Err(refusal(Reason::Forbidden, write, "has fields that the garbage collector may not set"));
    }
    let metadata = new.metadata_mut();
    (metadata.labels, metadata.annotations, metadata.managed_fields) =
        (given.labels, given.annotations, given.managed_fields);
    (metadata.finalizers, metadata.owner_references) = (given.finalizers, given.owner_references);
    metadata.generation += u64::from(spec_changed);
    Ok(new)
}
