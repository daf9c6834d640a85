//! The objects that every cluster has.

use orch_api::wire::Write;
use orch_api::{Cluster, Kind, Namespace, ObjectKey, ObjectMeta, Release, ResourceVersion, Status, V0_1};
use orch_authorization::{built_in_bindings, built_in_role, built_in_rules, updated_role};
use orch_state::{Admitted, State, store_key, unknown};

use crate::context::{Context, stamp};

/// Creates those that are absent.
pub fn missing_built_ins(state: &State) -> Vec<Write> {
    let named = |name: &str| ObjectMeta::named(ObjectKey::global(name));
    let mut writes = vec![
        Write::create(&Cluster {
            metadata: named(Cluster::NAME),
            ..Cluster::default()
        }),
        Write::create(&Namespace {
            metadata: named(Namespace::DEFAULT),
            ..Namespace::default()
        }),
    ];
    let version = state.cluster_version();
    writes.extend(
        built_in_rules(version)
            .into_iter()
            .map(|(name, rules)| Write::create(&built_in_role(name, rules, version))),
    );
    writes.extend(built_in_bindings(version).iter().map(Write::create));
    writes.retain(|write| state.get(write.resource, &write.key).is_none());
    writes
}

pub(crate) fn is_permanent(kind: Kind, key: &ObjectKey) -> bool {
    kind.info().is_permanent || (kind == Kind::Namespace && key.name == Namespace::DEFAULT)
}

/// In the transaction that advances the version, so that no controller meets a new kind without the right to it.
pub(crate) fn advance_roles(
    admitted: &mut Admitted,
    state: &State,
    context: &mut Context,
    version: &Release,
) -> Result<(), Status> {
    let version = version.max(&V0_1);
    let before = built_in_rules(state.cluster_version());
    for (name, rules) in built_in_rules(version) {
        let key = ObjectKey::global(name);
        let stored = state.get(Kind::Role, &key);
        let key = store_key(Kind::Role, &key);
        let role = if stored.is_none() && before.iter().all(|(other, _)| *other != name) {
            let mut role = built_in_role(name, rules, version);
            stamp(&mut role.metadata, context);
            Some(role)
        } else {
            updated_role(state, name, rules, version).map(|mut role| {
                role.metadata.resource_version = ResourceVersion::default();
                role.metadata.generation += 1;
                role
            })
        };
        let is_writable = !admitted.conditions.contains_key(&key) && stored.is_none_or(|it| unknown::check(it).is_ok());
        if is_writable && let Some(role) = role {
            admitted
                .conditions
                .insert(key.clone(), stored.map(|entry| entry.version));
            admitted.operations.push((
                key,
                Some(unknown::encode_over(&role.into(), stored.map(|entry| &**entry))?),
            ));
        }
    }
    Ok(())
}
