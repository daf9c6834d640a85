//! Who may do what.

use orch_api::{
    ControllerName, Identity, IdentityProvider, Kind, Object, ObjectKey, Person, Reason, Rule, Status, Verb,
};
use orch_state::State;

use crate::access::Access;
use crate::controllers::{is_awaiting_role, is_key_keeping};
use crate::escalation;
use crate::nodes::NodeRights;
use crate::powers::checks::check_subresource;
use crate::workloads;

/// The credential of a node or a user dies with the object that it was issued for.
pub fn check_credential(state: &State, caller: &Identity) -> Result<(), Status> {
    let is_gone = |kind, name: &str, uid| {
        state
            .get(kind, &ObjectKey::global(name))
            .is_none_or(|entry| entry.uid != uid || entry.deleting)
    };
    let message = match caller {
        Identity::Workload(workload) => return workloads::lifetime::check(state, workload),
        Identity::Node { name, uid } if is_gone(Kind::Node, name, *uid) => {
            format!("the node {name} was deleted; enrol again")
        }
        Identity::User { name, uid } if is_gone(Kind::Token, name, *uid) => format!("the token {name} was revoked"),
        Identity::Person(person) if is_gone(Kind::IdentityProvider, &person.provider, person.provider_uid) => {
            format!("the identity provider {} was deleted", person.provider)
        }
        Identity::Person(person) if has_provider_changed(state, person) => {
            format!("the identity provider {} has changed; sign in again", person.provider)
        }
        _ => return Ok(()),
    };
    Err(Status::new(Reason::Unauthorized, message))
}

/// It may no longer take the token that the person came with.
fn has_provider_changed(state: &State, person: &Person) -> bool {
    let provider = state.get(Kind::IdentityProvider, &ObjectKey::global(&person.provider));
    provider.is_none_or(|it| it.field(IdentityProvider::GENERATION_FIELD).parse() != Ok(person.provider_generation))
}

pub fn authorize(state: &State, caller: &Identity, access: Access) -> Result<(), Status> {
    check_credential(state, caller)?;
    // The record of a folder is part of a placement. An edited role must not keep an upgraded scheduler from its jobs.
    let access = match (caller, access.kind, access.subresource, access.verb) {
        (Identity::Controller(ControllerName::Scheduler), Kind::Volume, "", Verb::Create | Verb::Update) => Access {
            kind: Kind::Allocation,
            ..access
        },
        // A changed input is a change to the jobs that read it. A controller is shown no values.
        (Identity::Controller(ControllerName::Scheduler), Kind::Secret | Kind::ConfigMap, "", Verb::Watch) => Access {
            kind: Kind::Job,
            ..access
        },
        (Identity::Controller(ControllerName::Scheduler), Kind::Job, "routes", Verb::Get) => Access {
            verb: Verb::Watch,
            subresource: "",
            ..access
        },
        _ => access,
    };
    let by_role = || {
        let allows = |resource: &str| state.grants.allow(caller, access.scope(), access.verb, resource);
        // How a job's routes fare is part of its state.
        let is_of_routes = (access.verb, access.kind, access.subresource) == (Verb::Get, Kind::Job, "routes");
        allows(&access.resource()) || (is_of_routes && allows(Kind::Job.info().plural))
    };
    let allowed = match caller {
        Identity::Node { name, uid } => NodeRights { state, name, uid: *uid }.allow(access),
        // Others trust a task's identity in ways that no role here speaks for.
        _ if (access.kind, access.subresource) == (Kind::Allocation, "identity") => false,
        Identity::Admin | Identity::ApiServer => true,
        Identity::Workload(_) => by_role(),
        Identity::Joiner => (access.verb, access.kind, access.subresource) == (Verb::Create, Kind::Node, "enrol"),
        Identity::Controller(name) => {
            is_own_record(*name, access)
                || is_key_keeping(*name, access)
                || is_awaiting_role(state, *name, access)
                || by_role()
        }
        Identity::ControllerCache | Identity::User { .. } | Identity::Person(_) => by_role(),
    };
    if allowed {
        return check_subresource(state, caller, access);
    }
    let Access { verb, kind, key, .. } = access;
    let place = match key.namespace.as_str() {
        _ if !kind.info().namespaced => String::new(),
        "" => " in all namespaces".into(),
        namespace => format!(" in the namespace {namespace}"),
    };
    let action = format!("{verb} {} {}", access.resource(), key.name);
    Err(Status::new(
        Reason::Forbidden,
        format!("{caller} may not {}{place}", action.trim_end()),
    ))
}

/// What the caller's roles give it in a namespace or, if that is empty, in the whole cluster.
pub fn rules_of(state: &State, caller: &Identity, namespace: &str) -> Vec<Rule> {
    match caller {
        Identity::Admin | Identity::ApiServer => vec![Rule::new(&[Verb::Any], &["*"])],
        Identity::Joiner | Identity::Node { .. } => Vec::new(),
        _ => state.grants.rules(caller, Some(namespace)).cloned().collect(),
    }
}

/// The part of authorization that depends on what is written. `new` is the object as it would be stored.
pub fn check_write(state: &State, caller: &Identity, old: Option<&Object>, new: &mut Object) -> Result<(), Status> {
    match caller {
        Identity::Admin | Identity::ApiServer => {}
        Identity::Node { name, uid } => NodeRights { state, name, uid: *uid }.check_write(old, new)?,
        // One that is being deleted grants nothing any more.
        _ if new.metadata().deletion_timestamp.is_some() => {}
        _ => escalation::check(state, caller, old, new)?,
    }
    if let Object::Node(node) = new {
        let spec = &mut node.spec;
        spec.agent_taints
            .retain(|key| spec.taints.iter().any(|taint| taint.key == *key));
    }
    Ok(())
}

/// No role can take these away, so a controller that is refused all else can still say so.
pub fn is_own_record(controller: ControllerName, Access { verb, kind, key, .. }: Access) -> bool {
    match kind {
        Kind::Lease => key.name == controller.as_str() && verb != Verb::Delete,
        Kind::Member => key
            .name
            .split_once('.')
            .is_some_and(|(component, _)| component == controller.as_str()),
        Kind::Event => verb == Verb::Create,
        _ => false,
    }
}
