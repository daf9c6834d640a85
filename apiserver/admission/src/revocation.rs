//! A binding ends with its token or its identity provider, and a token's role with its namespace: none passes to a
//! later one of that name. Nor do the rights of a namespace's jobs.

use std::collections::BTreeSet;
use std::sync::Arc;

use orch_api::wire::{Action, Preconditions, Write};
use orch_api::{Cause, IdentityProvider, Kind, Namespace, Object, Status, Token, Workload};
use orch_authorization::encode_without;
use orch_state::{Admitted, Entry, Filter, State, store_key};

use crate::disposition::Disposition;

/// A fence that changes with each binding and token, so that a deletion overlooks none that names it.
const GRANTS: &str = "_grants";
/// These two keep a transaction within what the store takes.
const MOST_AT_ONCE: usize = 48;
const MOST_BYTES_AT_ONCE: usize = 256 << 10;

pub(crate) fn note_grant(admitted: &mut Admitted, new: &Object) {
    if matches!(new.kind(), Kind::RoleBinding | Kind::ClusterRoleBinding | Kind::Token) {
        admitted.move_fence(GRANTS, &new.metadata().name);
    }
}

/// Takes a token or a provider that goes out of its bindings, and a namespace out of its tokens and its jobs' bindings.
/// If they do not all fit into this transaction, it stays as a deleted object, which keeps its name from a successor.
/// A new namespace is taken out too, since 0.1.0 or a restore may have removed an earlier one.
pub(crate) fn end_grants(
    admitted: &mut Admitted,
    state: &State,
    is_new: bool,
    new: &Object,
    disposition: Disposition,
    is_only_write: bool,
) -> Result<Disposition, Status> {
    let kind = new.kind();
    let name = new.metadata().name.as_str();
    let tokens = Filter::all(Kind::Token);
    if !matches!(kind, Kind::Token | Kind::IdentityProvider | Kind::Namespace) {
        return Ok(disposition);
    }
    let jobs = Workload::users_in(name);
    let is_for = |entry: &&Arc<Entry>| {
        entry
            .decoded::<Token>()
            .is_some_and(|it| it.namespaces.contains(&name.into()))
    };
    let mut naming: Vec<_> = match (kind, disposition) {
        (Kind::Token, Disposition::Remove) => state
            .grants
            .bindings_of(name)
            .filter_map(|(kind, key)| state.get(*kind, key))
            .collect(),
        (Kind::IdentityProvider, Disposition::Remove) => state
            .grants
            .bindings_of_provider(name)
            .into_iter()
            .filter_map(|(kind, key)| state.get(*kind, key))
            .collect(),
        (Kind::Namespace, _) if disposition == Disposition::Remove || (is_new && name != Namespace::DEFAULT) => {
            // Those within it have gone with the rest of its contents.
            let bindings = state
                .grants
                .users_like(&jobs)
                .flat_map(|user| state.grants.bindings_of(user));
            let bindings = BTreeSet::from_iter(bindings)
                .into_iter()
                .filter_map(|(kind, key)| state.get(*kind, key));
            state.select(&tokens).filter(is_for).chain(bindings).collect()
        }
        _ => return Ok(disposition),
    };
    admitted.depend_on_fence(state, GRANTS);
    let mut bytes = 0;
    while is_only_write
        && admitted.operations.len() < MOST_AT_ONCE
        && bytes < MOST_BYTES_AT_ONCE
        && let Some(entry) = naming.pop()
    {
        let key = store_key(entry.kind, &entry.key);
        admitted.conditions.insert(key.clone(), Some(entry.version));
        let is_gone = |other: &str| match (kind, entry.kind) {
            (Kind::Namespace, Kind::RoleBinding | Kind::ClusterRoleBinding) => other.starts_with(&jobs),
            (Kind::IdentityProvider, _) => IdentityProvider::name_in(other) == Some(name),
            _ => other == name,
        };
        admitted.operations.push((key, Some(encode_without(entry, is_gone)?)));
        bytes += entry.json.len();
    }
    let Some(left) = naming.first() else {
        return Ok(disposition);
    };
    if is_new {
        let message = format!(
            "is named by tokens or bindings of an earlier namespace, such as {}; remove them",
            left.key
        );
        return Err(Status::invalid(
            kind,
            name,
            vec![Cause {
                field: "metadata.name".into(),
                message,
            }],
        ));
    }
    let key = new.metadata().key();
    let uid = Some(new.metadata().uid);
    let preconditions = Preconditions {
        uid,
        resource_version: None,
    };
    admitted.unfinished.push(Write {
        action: Action::Delete,
        resource: kind,
        key,
        body: None,
        preconditions,
    });
    Ok(Disposition::Store)
}
