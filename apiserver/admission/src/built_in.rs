//! The objects that every cluster has.

use std::ops::Range;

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
    bind_new_controllers(admitted, state, context, state.cluster_version()..version)
}

/// For the controllers that came after the first of these versions. A binding that an administrator deleted stays away.
fn bind_new_controllers(
    admitted: &mut Admitted,
    state: &State,
    context: &mut Context,
    versions: Range<&Release>,
) -> Result<(), Status> {
    let before = built_in_bindings(versions.start);
    for mut binding in built_in_bindings(versions.end) {
        let is_there = state.get(Kind::ClusterRoleBinding, &binding.metadata.key()).is_some();
        let key = store_key(Kind::ClusterRoleBinding, &binding.metadata.key());
        if is_there || before.contains(&binding) || admitted.conditions.contains_key(&key) {
            continue;
        }
        stamp(&mut binding.metadata, context);
        admitted.conditions.insert(key.clone(), None);
        admitted
            .operations
            .push((key, Some(unknown::encode_over(&binding.into(), None)?)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use orch_api::{ControllerName, Identity, Time, Uid};

    use super::*;

    #[test]
    fn a_controller_is_bound_when_the_version_reaches_its_release() {
        let bound = |from: &str| {
            let mut admitted = Admitted::default();
            let mut context = Context {
                caller: &Identity::ApiServer,
                fence: None,
                now: Time::default(),
                new_uid: &mut Uid::default,
            };
            let versions = &from.parse().unwrap()..&V0_1;
            bind_new_controllers(&mut admitted, &State::default(), &mut context, versions).unwrap();
            Vec::from_iter(admitted.operations.into_iter().map(|(key, _)| key))
        };
        let scheduler = store_key(
            Kind::ClusterRoleBinding,
            &ObjectKey::global(ControllerName::Scheduler.as_str()),
        );
        assert!(bound("0.0.1").contains(&scheduler));
        assert_eq!(bound("0.1.0"), [""; 0]);
    }
}
