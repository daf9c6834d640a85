//! What of an object a reader is shown.

use std::borrow::Cow;

use orch_api::{Certificate, ControllerName, Identity, JobSpec, Kind, Object, ObjectMeta, Release};
use orch_state::{Entry, unknown};
use serde_json::{Value, json};

#[derive(Clone)]
pub enum Audience {
    /// Controllers watch secrets in order to collect them, which needs no values. Annotations may repeat the values.
    Controller,
    /// The certificates controller, when it asks for one object. It is a controller, but for the Secrets that it keeps.
    KeyKeeper,
    /// One of this release, which is older than the server.
    OlderAgent(Release),
    /// People and their tools write back what they read, so nothing is kept from them.
    Anyone,
}

impl Audience {
    pub fn new(caller: &Identity, version: Release) -> Self {
        match caller {
            Identity::Controller(_) | Identity::ControllerCache => Self::Controller,
            Identity::Node { .. } if version < Release::current() => Self::OlderAgent(version),
            _ => Self::Anyone,
        }
    }

    /// For a `get`. No list or watch shows a controller any values.
    pub fn of_one_object(caller: &Identity, version: Release) -> Self {
        match caller {
            Identity::Controller(ControllerName::Certificates) => Self::KeyKeeper,
            _ => Self::new(caller, version),
        }
    }

    pub fn shown<'a>(&self, entry: &'a Entry) -> Cow<'a, Entry> {
        let json = match self {
            Self::KeyKeeper if entry.kind == Kind::Secret && entry.key.namespace == Certificate::NAMESPACE => None,
            Self::Controller | Self::KeyKeeper if entry.kind.is_opaque_to_controllers() => Some(only_metadata(entry)),
            Self::Controller | Self::KeyKeeper if entry.kind == Kind::Keyring => without_signing_keys(entry),
            Self::OlderAgent(version) if entry.kind.has_grown_since(version) || entry.unknown().is_some() => {
                within(entry, version)
            }
            _ => None,
        };
        json.map_or(Cow::Borrowed(entry), |json| {
            Cow::Owned(entry.with_json(json.to_string().into()))
        })
    }
}

fn only_metadata(entry: &Entry) -> Value {
    let metadata = entry
        .object()
        .map(|mut object| std::mem::take(object.metadata_mut()))
        .unwrap_or_default();
    let metadata = ObjectMeta {
        annotations: Default::default(),
        managed_fields: Default::default(),
        ..metadata
    };
    let info = entry.kind.info();
    json!({"apiVersion": info.api_version, "kind": info.name, "metadata": metadata})
}

/// Admission keeps them through the controller's writes.
fn without_signing_keys(entry: &Entry) -> Option<Value> {
    let mut json: Value = serde_json::from_slice(&entry.json).ok()?;
    json.get_mut("status")?.as_object_mut()?.remove("signing")?;
    Some(json)
}

fn within(entry: &Entry, version: &Release) -> Option<Value> {
    let mut json = match entry.kind {
        // The scheduler sends no such group here. Should an agent go back under one, it must not run a part of it.
        Kind::JobVersion => {
            let Ok(Object::JobVersion(mut object)) = entry.object() else {
                return None;
            };
            let JobSpec { r#type, groups, .. } = &mut object.spec.template;
            let is_readable = unknown::check(entry).is_ok();
            groups.retain(|group| is_readable && group.agent_need(*r#type).is_none_or(|need| need.since <= *version));
            json!(object)
        }
        _ => serde_json::from_slice(entry.known()).ok()?,
    };
    entry.kind.withhold(&mut json, version);
    Some(json)
}
