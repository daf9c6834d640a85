//! From the body of a write to the object that it asks for.

use std::fmt::Display;

use orch_api::wire::{Action, Write};
use orch_api::{Cause, DecodeError, FieldOperation, Kind, ManagedFields, Object, Reason, Status, StatusDetails, Time};
use orch_state::{Entry, unknown};
use serde_json::{Value, json};

use crate::managers::Managers;
use crate::merge::strategic_merge;
use crate::normalize::{normalize, normalize_json};
use crate::omissions::settle_omissions;
use crate::operations::json_patch;
use crate::options::{PatchFormat, UnknownFields, WriteOptions};
use crate::shape::Shape;

const MOST_WARNINGS: usize = 20;

pub struct Submission<'a> {
    pub write: &'a Write,
    pub options: &'a WriteOptions,
    pub now: Time,
    pub warnings: &'a mut Vec<String>,
}

impl Submission<'_> {
    /// The object with its defaults and its record of owners. `stored` is the one that it replaces.
    pub fn object(&mut self, stored: Option<(&Entry, &Object)>) -> Result<Object, Status> {
        let Write {
            action,
            body,
            resource: kind,
            ..
        } = self.write;
        let options = self.options;
        let body = body.as_ref().ok_or_else(|| self.unreadable("there is no body"))?.get();
        let format = matches!(action, Action::Patch | Action::PatchStatus).then_some(options.patch);
        if format != Some(PatchFormat::Json) && !body.starts_with('{') {
            return Err(self.unreadable("the body is not a JSON object"));
        }
        let pruned = stored.and_then(|(entry, _)| unknown::without_repeats(body, entry));
        let body = pruned.as_deref().unwrap_or(body);
        let recorded = stored.map_or(&[][..], |(_, old)| &old.metadata().managed_fields);
        let is_recorded = if stored.is_some() {
            !recorded.is_empty()
        } else {
            options.record_from_creation
        };
        let is_status = matches!(action, Action::UpdateStatus | Action::PatchStatus);
        let manager = if is_recorded && !is_status {
            options.manager.as_deref()
        } else {
            None
        };
        let with_old_owners = |mut object: Object| {
            object.metadata_mut().managed_fields = recorded.iter().cloned().collect();
            object
        };
        if format.is_none() && manager.is_none() && options.unknown_fields == UnknownFields::Refuse {
            return self.decode(body).map(with_old_owners);
        }

        let parse = |json: &[u8]| serde_json::from_slice::<Value>(json).map_err(|error| self.unreadable(error));
        let body = parse(body.as_bytes())?;
        let mut live = stored
            .map(|(entry, _)| parse(entry.known()))
            .transpose()?
            .unwrap_or_default();
        let mut given = match format {
            None => body,
            Some(PatchFormat::Apply { force }) => return self.apply(&live, recorded, body, force),
            Some(format) => {
                // Most patches are reports, which are spared the copy.
                let target = if is_status { live.take() } else { live.clone() };
                self.patched(&live, target, body, format)?
            }
        };
        if options.unknown_fields != UnknownFields::Refuse {
            self.remove_unknown(&mut given)?;
        }
        let mut new = self.decode(&given.to_string())?;
        let Some(manager) = manager else {
            return Ok(with_old_owners(new));
        };
        normalize_json(*kind, &mut given);
        // A client may rewrite the record, as kubectl does to leave client-side apply. One that omits it keeps it.
        let rewritten = std::mem::take(&mut new.metadata_mut().managed_fields);
        let recorded = if rewritten.is_empty() || stored.is_none() {
            recorded
        } else {
            &rewritten
        };
        let managers = Managers::new(*kind, &live, recorded, self.now);
        let owners = managers
            .record(manager, FieldOperation::Update, &given, &json!(new))
            .into_list();
        new.metadata_mut().managed_fields = owners;
        Ok(new)
    }

    fn patched(&self, live: &Value, mut target: Value, patch: Value, format: PatchFormat) -> Result<Value, Status> {
        let Write {
            resource: kind, key, ..
        } = self.write;
        let outcome = match format {
            PatchFormat::Json => json_patch(&mut target, patch),
            PatchFormat::Strategic => strategic_merge(&mut target, &patch, Shape::of(*kind))
                .map(|()| settle_omissions(*kind, live, &patch, &mut target))
                .map_err(|cause| (Reason::BadRequest, cause)),
            PatchFormat::Merge | PatchFormat::Apply { .. } => {
                json_patch::merge(&mut target, &patch);
                settle_omissions(*kind, live, &patch, &mut target);
                Ok(())
            }
        };
        // Without details, as kubectl would print those in place of the message.
        let name = || format!("{} {:?}", kind.info().plural, key.name);
        outcome.map_err(|(reason, cause)| Status::new(reason, format!("{} cannot be patched: {cause}", name())))?;
        if target.is_object() {
            Ok(target)
        } else {
            Err(self.unreadable("the patch leaves no JSON object"))
        }
    }

    fn apply(
        &mut self,
        live: &Value,
        recorded: &[ManagedFields],
        mut manifest: Value,
        force: bool,
    ) -> Result<Object, Status> {
        let kind = self.write.resource;
        let options = self.options;
        let name = options
            .manager
            .as_deref()
            .ok_or_else(|| self.unreadable("an apply needs a fieldManager"))?;
        self.remove_unknown(&mut manifest)?;
        let mut given = manifest.clone();
        normalize_json(kind, &mut given);
        let mut managers = Managers::new(kind, live, recorded, self.now);
        let mut merged = managers.merge(name, &given);
        // In a manifest null says nothing, so it counts as an empty patch.
        settle_omissions(kind, live, &Value::Null, &mut merged);
        let mut new = self.decode(&merged.to_string())?;
        let spelled = json!(new);
        let causes = if force {
            Vec::new()
        } else {
            managers.conflicts(name, &given, &spelled)
        };
        if !causes.is_empty() {
            return Err(self.conflict(causes));
        }
        new.metadata_mut().managed_fields = managers
            .record(name, FieldOperation::Apply, &given, &spelled)
            .into_list();
        Managers::refresh_last_applied(name, &manifest, &mut new);
        // The manifest of a secret holds its values, which must not stay in the annotation.
        normalize(&mut new);
        Ok(new)
    }

    fn remove_unknown(&mut self, value: &mut Value) -> Result<(), Status> {
        let mut unknown = Vec::new();
        let mut note = |path| {
            if unknown.len() < MOST_WARNINGS {
                unknown.push(path);
            }
        };
        Shape::of(self.write.resource).remove_unknown(value, "", &mut note);
        match (self.options.unknown_fields, unknown.first()) {
            (UnknownFields::Refuse, Some(path)) => return Err(self.unreadable(format_args!("{path}: unknown field"))),
            (UnknownFields::Warn, _) => self
                .warnings
                .extend(unknown.iter().map(|path| format!("unknown field {path:?}"))),
            _ => {}
        }
        Ok(())
    }

    fn decode(&self, json: &str) -> Result<Object, Status> {
        let Write {
            resource: kind,
            key,
            action,
            ..
        } = self.write;
        let mut object = kind
            .decode(json.as_bytes())
            .map_err(|error| self.unreadable(discreet(*kind, error)))?;
        normalize(&mut object);
        let metadata = object.metadata_mut();
        if metadata.namespace.is_empty() || !kind.info().namespaced {
            metadata.namespace = key.namespace.clone();
        }
        if metadata.name.is_empty() && metadata.generate_name.is_some() && *action == Action::Create {
            metadata.name = key.name.clone();
        }
        if metadata.key() != *key {
            return Err(self.unreadable(format_args!(
                "the body is for {}, but the request is for {key}",
                metadata.key()
            )));
        }
        Ok(object)
    }

    fn unreadable(&self, cause: impl Display) -> Status {
        Status::about(
            Reason::BadRequest,
            self.write.resource,
            &self.write.key.name,
            &format!("cannot be read: {cause}"),
        )
    }

    fn conflict(&self, causes: Vec<Cause>) -> Status {
        let listed: Vec<_> = causes
            .iter()
            .map(|cause| format!("{}: {}", cause.message, cause.field))
            .collect();
        let name = self.write.key.name.to_string();
        let kind = self.write.resource.info().plural.into();
        Status {
            reason: Reason::Conflict,
            message: format!(
                "the apply would change fields that others manage: {}",
                listed.join("; ")
            ),
            details: Some(Box::new(StatusDetails { name, kind, causes })),
        }
    }
}

/// The decoder quotes a value that it finds in the wrong place, and in a secret that may be any part of the body.
fn discreet(kind: Kind, mut error: DecodeError) -> DecodeError {
    if kind == Kind::Secret
        && error.message.starts_with("invalid ")
        && let Some((_, expected)) = error.message.rsplit_once(", expected ")
    {
        error.message = format!("must be {expected}");
    }
    error
}
