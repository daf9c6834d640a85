//! Who may do what.

use orch_api::{Allocation, ControllerName, FieldSelector, Identity, Kind, ObjectKey, Reason, Status, Uid, Verb};

use crate::{Filter, State};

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
            node_may(state, name, *uid, access)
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

fn node_may(state: &State, name: &str, uid: Uid, Access { verb, kind, subresource, key }: Access) -> bool {
    let owned = |allocation: &crate::Entry| allocation.field(Allocation::NODE_UID_FIELD) == uid.to_string();
    match (kind, subresource, verb) {
        // `Filter::visible_to` narrows these to the node's own.
        (Kind::Node | Kind::Allocation, "", Verb::List | Verb::Watch) => true,
        (Kind::Node, "", Verb::Get | Verb::Patch)
        | (Kind::Node, "status", Verb::Patch)
        | (Kind::Node, "heartbeat" | "enrol", Verb::Create)
        | (Kind::Node, "calls", Verb::Get | Verb::Create) => key.name == name,
        // A report on an allocation that is gone should read "not found".
        (Kind::Allocation, "", Verb::Get) | (Kind::Allocation, "status", Verb::Patch) => {
            state.get(kind, key).is_none_or(|allocation| owned(allocation))
        }
        (Kind::JobVersion, "", Verb::Get) => {
            let users = Filter::all(Kind::Allocation)
                .with(Allocation::NODE_FIELD, name)
                .with(FieldSelector::NAMESPACE, &key.namespace)
                .with("spec.jobVersion", &key.name);
            state.select(&users).any(|allocation| owned(allocation))
        }
        _ => false,
    }
}

impl Filter {
    /// A node sees only itself and its own allocations.
    pub fn visible_to(self, caller: &Identity) -> Self {
        match (caller, self.kind) {
            (Identity::Node { name, uid }, Kind::Allocation) => {
                self.with(Allocation::NODE_FIELD, name).with(Allocation::NODE_UID_FIELD, &uid.to_string())
            }
            (Identity::Node { name, .. }, _) => self.with(FieldSelector::NAME, name),
            _ => self,
        }
    }
}
