//! The steps of one write, in their order.

use orch_api::wire::{Action, Write};
use orch_api::{Identity, Job, Kind, MAX_OBJECT_BYTES, Object, ObjectKey, Reason, ResourceVersion, Status, Verb};
use orch_authorization::{Access, authorize, check_powers};
use orch_field_management::{PatchFormat, Submission, WriteOptions};
use orch_service_discovery::{TakenNames, keep_contested_names};
use orch_state::{Admitted, Entry, Outcome, State, store_key, unknown};

use crate::context::Context;
use crate::disposition::Disposition;
use crate::kinds::{dependencies, disks, dispatch, events, finished, shared_names};
use crate::object::{check_preconditions, created, refusal, updated};
use crate::{finalizers, revocation, version_gate};

/// What a node may grow an object to, status included. It is well short of what the store takes, so that controllers
/// can still mark the object, stop it and delete it.
const LARGEST_REPORTED_BYTES: usize = MAX_OBJECT_BYTES + (256 << 10);

/// A transaction while its writes are added.
pub(crate) struct Admission<'a, 'c> {
    pub(crate) state: &'a State,
    pub(crate) context: &'a mut Context<'c>,
    pub(crate) options: &'a WriteOptions,
    pub(crate) is_only_write: bool,
    pub(crate) admitted: Admitted,
    pub(crate) taken_names: TakenNames,
}

/// What a write does to one object.
struct Change<'a> {
    /// An apply that finds nothing is a `Create`.
    action: Action,
    /// The record that `old` is from.
    entry: Option<&'a Entry>,
    /// The record of another object, whose place a new one takes.
    replaced: Option<&'a Entry>,
    old: Option<Object>,
    new: Object,
    warnings: Vec<String>,
}

impl<'a> Admission<'a, '_> {
    pub(crate) fn add(&mut self, write: &Write) -> Result<(), Status> {
        let mut change = self.read(write)?;
        let disposition = self.settle(&mut change)?;
        self.fold_repeated_event(&mut change)?;

        let key = store_key(write.resource, change.entry.map_or(&write.key, |entry| &entry.key));
        self.admitted
            .conditions
            .insert(key.clone(), change.entry.or(change.replaced).map(|entry| entry.version));
        if disposition == Disposition::Store {
            if let Some(entry) = change.entry
                && change.old.as_ref() == Some(&change.new)
            {
                let outcome = Outcome {
                    stored: entry.json.clone(),
                    operation: None,
                    is_new: false,
                    warnings: change.warnings,
                };
                self.admitted.outcomes.push(outcome);
                return Ok(());
            }
            self.check(write, change.old.as_ref(), &mut change.new)?;
        }
        self.add_operations(write, key, change, disposition)
    }

    /// Finds what is stored, and what the write asks for in its place.
    fn read(&mut self, write: &Write) -> Result<Change<'a>, Status> {
        let Self { state, options, .. } = *self;
        let kind = write.resource;
        let caller = self.context.caller;
        let mut entry = state.get(kind, &write.key).map(|entry| &**entry);
        let is_apply = write.action == Action::Patch && matches!(options.patch, PatchFormat::Apply { .. });
        let action = if is_apply && entry.is_none() {
            Action::Create
        } else {
            write.action
        };

        // The server can put a new object in the place of one that it names, with no moment between the two.
        let replaces = action == Action::Create
            && *caller == Identity::ApiServer
            && write.preconditions.resource_version.is_some();
        let replaced = if replaces { entry.take() } else { None };
        if let Some(replaced) = replaced {
            check_preconditions(write, write.preconditions, replaced)?;
        }

        let mut warnings = Vec::new();
        let mut submission = Submission {
            write,
            options,
            now: self.context.now,
            warnings: &mut warnings,
        };
        let (old, new) = match (entry, action) {
            (None, Action::Create) => {
                if is_apply {
                    authorize(
                        state,
                        caller,
                        Access {
                            verb: Verb::Create,
                            kind,
                            subresource: "",
                            key: &write.key,
                        },
                    )?;
                }
                require_namespace(&mut self.admitted, state, caller, &write.key)?;
                (None, created(&mut submission, self.context)?)
            }
            (None, _) => return Err(Status::not_found(kind, &write.key.name)),
            (Some(_), Action::Create) => return Err(refusal(Reason::AlreadyExists, write, "already exists")),
            (Some(entry), _) => {
                check_preconditions(write, write.preconditions, entry)?;
                unknown::check(entry)?;
                let old = entry.object()?;
                if let (Action::Update | Action::UpdateStatus, Some(version)) = (action, &options.writer_version) {
                    version_gate::check_writer(state, version, &old)?;
                }
                let new = if action == Action::Delete {
                    old.clone()
                } else {
                    updated(&mut submission, self.context, entry, &old)?
                };
                (Some(old), new)
            }
        };
        Ok(Change {
            action,
            entry,
            replaced,
            old,
            new,
            warnings,
        })
    }

    /// Adjusts the new object, and says whether it is stored or removed.
    fn settle(&mut self, Change { action, old, new, .. }: &mut Change) -> Result<Disposition, Status> {
        let old = old.as_ref();
        finalizers::check(self.state, self.context.caller, old, new)?;
        if *action == Action::Delete {
            finalizers::propagate(new, self.options.propagation)?;
        }
        let disposition = dispatch::settle(self.state, self.context, *action, old, new)?;
        let disposition = finalizers::settle(disposition, old, new);
        let disposition = revocation::end_grants(
            &mut self.admitted,
            self.state,
            old.is_none(),
            new,
            disposition,
            self.is_only_write,
        )?;
        keep_contested_names(old, new);
        Ok(disposition)
    }

    /// Turns the creation of an event that repeats another into an update of that one.
    fn fold_repeated_event(&self, change: &mut Change<'a>) -> Result<(), Status> {
        if let (None, Object::Event(event)) = (&change.old, &change.new)
            && let Some((earlier, raised)) = events::repeated(self.state, self.context, event)
            && !self
                .admitted
                .conditions
                .contains_key(&store_key(Kind::Event, &earlier.key))
        {
            change.entry = Some(earlier);
            change.old = Some(earlier.object()?);
            change.new = raised;
        }
        Ok(())
    }

    /// For an object that is to be stored, and differs from what is.
    fn check(&mut self, write: &Write, old: Option<&Object>, new: &mut Object) -> Result<(), Status> {
        let state = self.state;
        new.validate(old)
            .map_err(|causes| Status::invalid(write.resource, &write.key.name, causes))?;
        check_powers(state, self.context.caller, old, new)?;
        disks::check_adoption(state, old, new)?;
        if let (Some(Object::Cluster(old)), Object::Cluster(new)) = (old, &*new) {
            orch_topology::check_range_change(state, old, new)?;
        }
        version_gate::check(&mut self.admitted, state, self.context, old, new)?;
        revocation::note_grant(&mut self.admitted, new);
        if let Object::Job(job) = new {
            let old: Option<&Job> = old.and_then(|old| old.try_into().ok());
            dependencies::refuse_cycle(&mut self.admitted, state, old, job)?;
            let has_new_spec = old.is_none_or(|old| old.metadata.generation != job.metadata.generation);
            if has_new_spec && self.taken_names.take(&state.names, self.context.caller, job)? {
                shared_names::fence_names(&mut self.admitted, state, &job.metadata.namespace);
            }
        }
        Ok(())
    }

    /// That on the object itself, and those that must be in the same transaction.
    fn add_operations(
        &mut self,
        write: &Write,
        key: String,
        change: Change,
        disposition: Disposition,
    ) -> Result<(), Status> {
        let Change {
            entry,
            old,
            mut new,
            warnings,
            ..
        } = change;
        new.metadata_mut().resource_version = ResourceVersion::default();
        let json = unknown::encode_over(&new, entry)?;
        if matches!(self.context.caller, Identity::Node { .. })
            && json.len() > LARGEST_REPORTED_BYTES.max(entry.map_or(0, |entry| entry.json.len()))
        {
            let predicate = format!(
                "is larger, with its status, than the limit of {}Ki",
                LARGEST_REPORTED_BYTES >> 10
            );
            return Err(refusal(Reason::RequestEntityTooLarge, write, &predicate));
        }
        let admitted = &mut self.admitted;
        let operation = Some(admitted.operations.len());
        admitted.outcomes.push(Outcome {
            stored: json.clone(),
            operation,
            is_new: old.is_none(),
            warnings,
        });
        admitted
            .operations
            .push((key, (disposition == Disposition::Store).then_some(json)));
        if let (Some(Object::Allocation(old)), Object::Allocation(last), Disposition::Remove) =
            (&old, &new, disposition)
        {
            finished::note_finished(admitted, self.state, old, last)?;
        }
        admitted.operations.extend(dispatch::companion(
            self.state,
            self.context,
            old.as_ref(),
            &new,
            entry,
            disposition,
        )?);
        Ok(())
    }
}

/// The condition keeps anything from slipping into a namespace while it is emptied.
fn require_namespace(admitted: &mut Admitted, state: &State, caller: &Identity, key: &ObjectKey) -> Result<(), Status> {
    if key.namespace.is_empty() {
        return Ok(());
    }
    let key = ObjectKey::global(&key.namespace);
    let namespace = state
        .get(Kind::Namespace, &key)
        .ok_or_else(|| Status::not_found(Kind::Namespace, &key.name))?;
    if namespace.deleting {
        // A controller has merely lost a race with the deletion, and must not report that it is refused.
        let reason = if matches!(caller, Identity::Controller(_)) {
            Reason::Conflict
        } else {
            Reason::Forbidden
        };
        return Err(Status::about(reason, Kind::Namespace, &key.name, "is being deleted"));
    }
    admitted
        .conditions
        .insert(store_key(Kind::Namespace, &key), Some(namespace.version));
    Ok(())
}
