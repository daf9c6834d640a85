//! Who may do what.

mod nodes;

use orch_api::{ControllerName, Identity, Kind, Object, ObjectKey, Reason, Status, Verb};

use self::nodes::NodeRights;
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

pub fn authorize(state: &State, caller: &Identity, access: Access) -> Result<(), Status> {
    let allowed = match caller {
        Identity::Admin | Identity::ApiServer => true,
        Identity::Joiner => (access.verb, access.kind, access.subresource) == (Verb::Create, Kind::Node, "enrol"),
        Identity::Node { name, uid } => {
            if state.get(Kind::Node, &ObjectKey::global(name)).is_none_or(|node| node.uid != *uid) {
                return Err(Status::new(Reason::Unauthorized, format!("the node {name} was deleted; enrol again")));
            }
            NodeRights { state, name, uid: *uid }.allow(access)
        }
        Identity::Controller(name) => is_own_record(*name, access) || role_allows(state, caller, access),
        Identity::ControllerCache => role_allows(state, caller, access),
    };
    if allowed {
        return Ok(());
    }
    let Access { verb, kind, subresource, key } = access;
    let (verb, slash) = (format!("{verb:?}").to_lowercase(), if subresource.is_empty() { "" } else { "/" });
    let message = format!("{caller} may not {verb} {}{slash}{subresource} {}", kind.info().plural, key.name);
    Err(Status::new(Reason::Forbidden, message.trim_end()))
}

fn role_allows(state: &State, caller: &Identity, access: Access) -> bool {
    let wanted = (access.kind.info().plural, access.subresource);
    let covers = |resource: &String| resource == "*" || resource.split_once('/').unwrap_or((resource, "")) == wanted;
    state.rules_of(&caller.to_string()).iter().any(|rule| {
        rule.verbs.iter().any(|verb| *verb == access.verb || *verb == Verb::Any) && rule.resources.iter().any(covers)
    })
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

/// The part of authorization that depends on what is written. `new` is the object as it would be stored.
pub(crate) fn check_write(
    state: &State,
    caller: &Identity,
    old: Option<&Object>,
    new: &mut Object,
) -> Result<(), Status> {
    if let Identity::Node { name, uid } = caller {
        NodeRights { state, name, uid: *uid }.check_write(old, new)?;
    }
    if let Object::Node(node) = new {
        let spec = &mut node.spec;
        spec.agent_taints.retain(|key| spec.taints.iter().any(|taint| taint.key == *key));
    }
    Ok(())
}
