//! Turns writes into one store transaction, the same way for every kind.

use std::collections::BTreeMap;

use bytes::Bytes;
use orch_api::wire::{Action, Batch, Fence, Preconditions, Write};
use orch_api::{
    Cause, Identity, Kind, Lease, MAX_OBJECT_BYTES, Object, ObjectKey, ObjectMeta, Reason, ResourceVersion, Status,
    Time, Uid,
};
use serde_json::Value;

use crate::authorization::is_own_record;
use crate::effects::{self, Fate};
use crate::entry::with_version;
use crate::state::{fence_key, store_key};
use crate::{Access, Entry, State, authorize};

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
}

#[derive(Debug)]
pub struct Outcome {
    json: Bytes,
    operation: Option<usize>,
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
        admitted.write(state, context, write)?;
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
        let lease = state.object::<Lease>(&ObjectKey::global(&fence.lease));
        if lease.is_none_or(|lease| (&lease.spec.holder, lease.spec.term) != (&fence.holder, fence.term)) {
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

    fn write(&mut self, state: &State, context: &mut Context, write: &Write) -> Result<(), Status> {
        let entry = state.get(write.resource, &write.key);
        let key = store_key(write.resource, &write.key);
        self.conditions.insert(key.clone(), entry.map(|entry| entry.version));
        let (old, mut new) = match (entry, write.action) {
            (None, Action::Create) => {
                self.require_namespace(state, context.caller, &write.key)?;
                (None, created(write, context)?)
            }
            (None, _) => return Err(Status::not_found(write.resource, &write.key.name)),
            (Some(_), Action::Create) => return Err(refusal(Reason::AlreadyExists, write, "already exists")),
            (Some(entry), _) => {
                check_preconditions(write, write.preconditions, entry)?;
                let old = entry.object()?;
                let new = if write.action == Action::Delete { old.clone() } else { updated(write, entry, &old)? };
                (Some(old), new)
            }
        };
        let fate = effects::settle(state, context, write.action, old.as_ref(), &mut new)?;
        if let Some(entry) = entry.filter(|_| fate == Fate::Stays && old.as_ref() == Some(&new)) {
            self.outcomes.push(Outcome { json: entry.json.clone(), operation: None });
            return Ok(());
        }
        if fate == Fate::Stays {
            new.validate(old.as_ref()).map_err(|causes| Status::invalid(write.resource, &write.key.name, causes))?;
            self.gate(state, old.as_ref(), &new)?;
        }
        new.metadata_mut().resource_version = ResourceVersion::default();
        let json = encode(&new)?;
        self.outcomes.push(Outcome { json: json.clone(), operation: Some(self.operations.len()) });
        self.operations.push((key, (fate == Fate::Stays).then_some(json)));
        self.operations.extend(effects::companion(context, old.as_ref(), &new, fate)?);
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

/// The object that the write's body describes: the body itself, or `entry` with the body merged in.
fn submitted(write: &Write, entry: Option<&Entry>) -> Result<Object, Status> {
    let bad = |cause: &dyn std::fmt::Display| refusal(Reason::BadRequest, write, &format!("cannot be read: {cause}"));
    let body = write.body.as_ref().ok_or_else(|| bad(&"there is no body"))?.get();
    if !body.starts_with('{') {
        return Err(bad(&"the body is not a JSON object"));
    }
    let decoded = match entry.filter(|_| matches!(write.action, Action::Patch | Action::PatchStatus)) {
        Some(entry) => {
            let mut merged: Value = serde_json::from_slice(&entry.json).map_err(|error| bad(&error))?;
            json_patch::merge(&mut merged, &serde_json::from_str(body).map_err(|error| bad(&error))?);
            write.resource.decode(merged.to_string().as_bytes())
        }
        None => write.resource.decode(body.as_bytes()),
    };
    let mut object = decoded.map_err(|error| bad(&error))?;
    let metadata = object.metadata_mut();
    if metadata.namespace.is_empty() || !write.resource.info().namespaced {
        metadata.namespace = write.key.namespace.clone();
    }
    if metadata.key() != write.key {
        return Err(bad(&format_args!("the body is for {}, but the request is for {}", metadata.key(), write.key)));
    }
    Ok(object)
}

/// The status does not count, so an object at the limit can still be reported on, stopped and deleted.
fn check_size(write: &Write, object: &Object) -> Result<(), Status> {
    // Defaults cannot make a small body large, so most writes are spared the encoding.
    let is_small = write.action != Action::Patch && write.body.as_ref().is_none_or(|body| body.get().len() < 16 << 10);
    if is_small || encode(object)?.len() <= MAX_OBJECT_BYTES {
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

fn created(write: &Write, context: &mut Context) -> Result<Object, Status> {
    let mut new = submitted(write, None)?;
    new.clear_status();
    stamp(new.metadata_mut(), context);
    check_size(write, &new)?;
    Ok(new)
}

fn updated(write: &Write, entry: &Entry, old: &Object) -> Result<Object, Status> {
    let mut new = submitted(write, Some(entry))?;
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
    check_size(write, &new)?;
    new.copy_status_from(old);
    let given = std::mem::replace(new.metadata_mut(), old.metadata().clone());
    let spec_changed = new != *old;
    let metadata = new.metadata_mut();
    (metadata.labels, metadata.annotations) = (given.labels, given.annotations);
    metadata.generation += u64::from(spec_changed);
    Ok(new)
}
