//! Keeps the built-in roles current as the cluster's version advances, unless an administrator has edited them.

use orch_api::wire::Write;
use orch_api::{Kind, ObjectKey, ObjectMeta, Release, ResourceVersion, Role, Rule, Status, V0_1};

use crate::admission::stamp;
use crate::built_in::roles;
use crate::state::store_key;
use crate::{Admitted, Context, State, unknown};

/// Holds the version that the rules are for, and their checksum.
const ANNOTATION: &str = "orch.dev/built-in";

pub(crate) fn built_in_role(name: &str, rules: Vec<Rule>, version: &Release) -> Role {
    let annotations = [(ANNOTATION, format!("{version} {}", checksum(&rules)))].into_iter().collect();
    Role {
        metadata: ObjectMeta { annotations, ..ObjectMeta::named(ObjectKey::global(name)) },
        rules,
        ..Role::default()
    }
}

/// FNV-1a. It has to notice an edit and stay the same in every release, not to resist anyone.
fn checksum(rules: &[Rule]) -> String {
    let words = rules.iter().flat_map(Rule::permissions).map(|(verb, resource)| format!("{verb} {resource}\n"));
    let step = |sum: u64, byte: u8| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", words.flat_map(String::into_bytes).fold(0xcbf2_9ce4_8422_2325, step))
}

/// The stored role with the rules of `version`. None if it has them, was edited, or is not there.
fn updated(state: &State, name: &str, rules: Vec<Rule>, version: &Release) -> Option<Role> {
    let mut stored: Role = state.object(&ObjectKey::global(name))?;
    let (_, sum) = stored.metadata.annotations.get(ANNOTATION)?.split_once(' ')?;
    if stored.rules == rules || sum != checksum(&stored.rules) {
        return None;
    }
    let current = built_in_role(name, rules, version);
    let annotations = stored.metadata.annotations.iter().chain(current.metadata.annotations.iter()).collect();
    (stored.metadata.annotations, stored.rules) = (annotations, current.rules);
    Some(stored)
}

/// Updates those that are not as the cluster's version has them, as after a restore.
pub fn outdated_roles(state: &State) -> Vec<Write> {
    let version = state.cluster_version();
    let outdated = roles(version).into_iter().filter_map(|(name, rules)| updated(state, name, rules, version));
    outdated.map(|role| Write::update(&role)).collect()
}

impl Admitted {
    /// In the transaction that advances the version, so that no controller meets a new kind without the right to it.
    pub(crate) fn advance_roles(
        &mut self,
        state: &State,
        context: &mut Context,
        version: &Release,
    ) -> Result<(), Status> {
        let (version, before) = (version.max(&V0_1), roles(state.cluster_version()));
        for (name, rules) in roles(version) {
            let key = ObjectKey::global(name);
            let (stored, key) = (state.get(Kind::Role, &key), store_key(Kind::Role, &key));
            let role = if stored.is_none() && before.iter().all(|(other, _)| *other != name) {
                let mut role = built_in_role(name, rules, version);
                stamp(&mut role.metadata, context);
                Some(role)
            } else {
                updated(state, name, rules, version).map(|mut role| {
                    role.metadata.resource_version = ResourceVersion::default();
                    role.metadata.generation += 1;
                    role
                })
            };
            let is_writable = !self.conditions.contains_key(&key) && stored.is_none_or(|it| unknown::check(it).is_ok());
            if let Some(role) = role.filter(|_| is_writable) {
                self.conditions.insert(key.clone(), stored.map(|entry| entry.version));
                self.operations.push((key, Some(unknown::encode_over(&role.into(), stored.map(|entry| &**entry))?)));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use orch_api::Verb;

    use super::*;
    use crate::StoredChange;

    #[test]
    fn the_roles_are_compatible_with_every_release() {
        let mut format = orch_schemas::Format::default();
        for version in orch_schemas::versions() {
            for (name, rules) in roles(&version.to_string().parse().unwrap()) {
                for (verb, resource) in rules.iter().flat_map(Rule::permissions) {
                    format.add(format!("{name} may {verb} {resource}"), Some(&version));
                }
            }
        }
        format.assert_compatible("roles");
    }

    #[test]
    fn a_role_follows_the_version_until_it_is_edited() {
        let only = |resource: &str| vec![Rule::new(&[Verb::Get], &[resource])];
        for (case, written, present, is_updated) in [
            ("current", "clusters/metrics", "clusters/metrics", false),
            ("another version gave less", "jobs", "jobs", true),
            ("another version gave more", "*", "*", true),
            ("edited", "jobs", "nodes", false),
        ] {
            let mut role = built_in_role("metrics", only(written), &V0_1);
            role.rules = only(present);
            let (mut state, json) = (State::default(), serde_json::to_vec(&role).unwrap());
            state.apply(StoredChange::decode("roles/metrics", Some(&json), ResourceVersion(1)).unwrap());
            assert_eq!(outdated_roles(&state).len(), usize::from(is_updated), "{case}");
        }
    }
}
