//! Who may do what.

mod escalation;
mod grants;
mod nodes;
mod powers;
mod succession;

use orch_api::wire::{Action, Write};
use orch_api::{ControllerName, Identity, Kind, Object, ObjectKey, Reason, Rule, Status, Verb};

pub(crate) use self::grants::Grants;
pub use self::grants::KINDS_THAT_GRANT;
use self::nodes::NodeRights;
pub(crate) use self::powers::{check_data_order, check_powers};
pub(crate) use self::succession::Snapshotted;
use crate::State;

/// What a caller wants to do.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub verb: Verb,
    pub kind: Kind,
    /// Empty for the object itself.
    pub subresource: &'a str,
    /// The name is empty for a collection.
    pub key: &'a ObjectKey,
}

impl<'a> Access<'a> {
    pub fn of(write: &'a Write) -> Self {
        let (verb, subresource) = match write.action {
            Action::Create => (Verb::Create, ""),
            Action::Update => (Verb::Update, ""),
            Action::UpdateStatus => (Verb::Update, "status"),
            Action::Patch => (Verb::Patch, ""),
            Action::PatchStatus => (Verb::Patch, "status"),
            Action::Delete => (Verb::Delete, ""),
        };
        Self { verb, kind: write.resource, subresource, key: &write.key }
    }

    /// As a rule names it, such as `jobs` or `nodes/status`.
    pub fn resource(&self) -> String {
        let slash = if self.subresource.is_empty() { "" } else { "/" };
        [self.kind.info().plural, slash, self.subresource].concat()
    }

    /// The namespace in which a role is enough. With None, it takes one in the whole cluster.
    fn scope(&self) -> Option<&str> {
        let is_write = matches!(self.verb, Verb::Create | Verb::Update | Verb::Patch);
        match (self.kind, self.subresource) {
            (Kind::Namespace, "") if self.verb == Verb::Get => Some(&self.key.name),
            // These say what runs on which node, and where others' traffic goes.
            (Kind::Allocation | Kind::JobVersion | Kind::Endpoint, "" | "status") if is_write => None,
            (kind, _) => kind.info().namespaced.then_some(&self.key.namespace),
        }
    }
}

/// The credential of a node or a user dies with the object that it was issued for.
pub fn check_standing(state: &State, caller: &Identity) -> Result<(), Status> {
    let is_gone = |kind, name: &str, uid| {
        state.get(kind, &ObjectKey::global(name)).is_none_or(|entry| entry.uid != uid || entry.deleting)
    };
    let message = match caller {
        Identity::Node { name, uid } if is_gone(Kind::Node, name, *uid) => {
            format!("the node {name} was deleted; enrol again")
        }
        Identity::User { name, uid } if is_gone(Kind::Token, name, *uid) => format!("the token {name} was revoked"),
        _ => return Ok(()),
    };
    Err(Status::new(Reason::Unauthorized, message))
}

pub fn authorize(state: &State, caller: &Identity, access: Access) -> Result<(), Status> {
    check_standing(state, caller)?;
    // The record of a folder is part of a placement. An edited role must not keep an upgraded scheduler from its jobs.
    let access = match (caller, access.kind, access.subresource, access.verb) {
        (Identity::Controller(ControllerName::Scheduler), Kind::Volume, "", Verb::Create | Verb::Update) => {
            Access { kind: Kind::Allocation, ..access }
        }
        // A changed input is a change to the jobs that read it. A controller is shown no values.
        (Identity::Controller(ControllerName::Scheduler), Kind::Secret | Kind::ConfigMap, "", Verb::Watch) => {
            Access { kind: Kind::Job, ..access }
        }
        _ => access,
    };
    let by_role = || state.grants.allow(&caller.to_string(), access.scope(), access.verb, &access.resource());
    let allowed = match caller {
        Identity::Admin | Identity::ApiServer => true,
        Identity::Joiner => (access.verb, access.kind, access.subresource) == (Verb::Create, Kind::Node, "enrol"),
        Identity::Node { name, uid } => NodeRights { state, name, uid: *uid }.allow(access),
        Identity::Controller(name) => is_own_record(*name, access) || by_role(),
        Identity::ControllerCache | Identity::User { .. } => by_role(),
    };
    if allowed {
        return powers::check_access(state, caller, access);
    }
    let Access { verb, kind, key, .. } = access;
    let place = match key.namespace.as_str() {
        _ if !kind.info().namespaced => String::new(),
        "" => " in all namespaces".into(),
        namespace => format!(" in the namespace {namespace}"),
    };
    let deed = format!("{verb} {} {}", access.resource(), key.name);
    Err(Status::new(Reason::Forbidden, format!("{caller} may not {}{place}", deed.trim_end())))
}

/// What the caller's roles give it in a namespace or, if that is empty, in the whole cluster.
pub fn rules_of(state: &State, caller: &Identity, namespace: &str) -> Vec<Rule> {
    match caller {
        Identity::Admin | Identity::ApiServer => vec![Rule::new(&[Verb::Any], &["*"])],
        Identity::Joiner | Identity::Node { .. } => Vec::new(),
        _ => state.grants.rules(&caller.to_string(), Some(namespace)).cloned().collect(),
    }
}

/// The part of authorization that depends on what is written. `new` is the object as it would be stored.
pub(crate) fn check_write(
    state: &State,
    caller: &Identity,
    old: Option<&Object>,
    new: &mut Object,
) -> Result<(), Status> {
    match caller {
        Identity::Admin | Identity::ApiServer => {}
        Identity::Node { name, uid } => NodeRights { state, name, uid: *uid }.check_write(old, new)?,
        // One that is being deleted grants nothing any more.
        _ if new.metadata().deletion_timestamp.is_some() => {}
        _ => escalation::check(state, caller, old, new)?,
    }
    if let Object::Node(node) = new {
        let spec = &mut node.spec;
        spec.agent_taints.retain(|key| spec.taints.iter().any(|taint| taint.key == *key));
    }
    Ok(())
}

/// No role can take these away, so a controller that is refused all else can still say so.
pub(crate) fn is_own_record(controller: ControllerName, Access { verb, kind, key, .. }: Access) -> bool {
    match kind {
        Kind::Lease => key.name == controller.as_str() && verb != Verb::Delete,
        Kind::Member => key.name.split_once('.').is_some_and(|(component, _)| component == controller.as_str()),
        Kind::Event => verb == Verb::Create,
        _ => false,
    }
}
