//! Keeps the built-in roles current as the cluster's version advances, unless an administrator has edited them.

use orch_api::wire::Write;
use orch_api::{ObjectKey, ObjectMeta, Release, Role, Rule};
use orch_state::State;

use crate::roles::built_in::built_in_rules;

/// Holds the version that the rules are for, and their checksum.
const ANNOTATION: &str = "orch.dev/built-in";

pub fn built_in_role(name: &str, rules: Vec<Rule>, version: &Release) -> Role {
    let annotations = [(ANNOTATION, format!("{version} {}", checksum(&rules)))]
        .into_iter()
        .collect();
    Role {
        metadata: ObjectMeta {
            annotations,
            ..ObjectMeta::named(ObjectKey::global(name))
        },
        rules,
        ..Role::default()
    }
}

/// FNV-1a. It has to notice an edit and stay the same in every release, not to resist anyone.
fn checksum(rules: &[Rule]) -> String {
    let words = rules
        .iter()
        .flat_map(Rule::permissions)
        .map(|(verb, resource)| format!("{verb} {resource}\n"));
    let step = |sum: u64, byte: u8| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!(
        "{:016x}",
        words.flat_map(String::into_bytes).fold(0xcbf2_9ce4_8422_2325, step)
    )
}

/// The stored role with the rules of `version`. None if it has them, was edited, or is not there.
pub fn updated_role(state: &State, name: &str, rules: Vec<Rule>, version: &Release) -> Option<Role> {
    let mut stored: Role = state.object(&ObjectKey::global(name))?;
    let (_, sum) = stored.metadata.annotations.get(ANNOTATION)?.split_once(' ')?;
    if stored.rules == rules || sum != checksum(&stored.rules) {
        return None;
    }
    let current = built_in_role(name, rules, version);
    let annotations = stored
        .metadata
        .annotations
        .iter()
        .chain(current.metadata.annotations.iter())
        .collect();
    stored.metadata.annotations = annotations;
    stored.rules = current.rules;
    Some(stored)
}

/// Updates those that are not as the cluster's version has them, as after a restore.
pub fn outdated_roles(state: &State) -> Vec<Write> {
    let version = state.cluster_version();
    let outdated = built_in_rules(version)
        .into_iter()
        .filter_map(|(name, rules)| updated_role(state, name, rules, version));
    outdated.map(|role| Write::update(&role)).collect()
}

#[cfg(test)]
mod tests {
    use orch_api::{ResourceVersion, V0_1, Verb};
    use orch_state::StoredChange;

    use super::*;

    #[test]
    fn the_roles_are_compatible_with_every_release() {
        let mut format = orch_schemas::Format::default();
        for version in orch_schemas::versions() {
            for (name, rules) in built_in_rules(&version.to_string().parse().unwrap()) {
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
            let mut state = State::default();
            let json = serde_json::to_vec(&role).unwrap();
            state.apply(StoredChange::decode("roles/metrics", Some(&json), ResourceVersion(1)).unwrap());
            assert_eq!(outdated_roles(&state).len(), usize::from(is_updated), "{case}");
        }
    }
}
