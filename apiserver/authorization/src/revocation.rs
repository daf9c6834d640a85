//! Takes names out of bindings and tokens.

use bytes::Bytes;
use orch_api::{Object, ResourceVersion, Status};
use orch_state::{Entry, unknown};

/// What to store for a binding without some of its users and groups, or for a token without some of its namespaces.
pub fn encode_without(entry: &Entry, is_gone: impl Fn(&str) -> bool) -> Result<Bytes, Status> {
    let mut object = entry.object()?;
    let lists = match &mut object {
        Object::RoleBinding(binding) => vec![&mut binding.users, &mut binding.groups],
        Object::ClusterRoleBinding(binding) => vec![&mut binding.users, &mut binding.groups],
        Object::Token(token) => vec![&mut token.namespaces],
        _ => Vec::new(),
    };
    let mut has_changed = false;
    for names in lists {
        let count = names.len();
        names.retain(|name| !is_gone(name));
        has_changed |= names.len() < count;
    }
    if !has_changed {
        return Ok(entry.json.clone());
    }
    unknown::check(entry)?;
    if let Object::Token(token) = &mut object
        && token.namespaces.is_empty()
    {
        token.role.clear();
    }
    let metadata = object.metadata_mut();
    metadata.resource_version = ResourceVersion::default();
    metadata.generation += 1;
    unknown::encode_over(&object, Some(entry))
}
