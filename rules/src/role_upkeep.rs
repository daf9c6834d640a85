//! Keeps the built-in roles current from release to release, unless an administrator has edited them.

use orch_api::wire::Write;
use orch_api::{ObjectKey, ObjectMeta, Release, Role, Rule, VERSION};

use crate::State;
use crate::built_in::roles;

/// Holds the release that wrote the rules, and their checksum.
const ANNOTATION: &str = "orch.dev/built-in";

pub(crate) fn built_in_role(name: &str, rules: Vec<Rule>) -> Role {
    let annotations = [(ANNOTATION, format!("{VERSION} {}", checksum(&rules)))].into_iter().collect();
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

/// Updates those that are as some other release wrote them.
pub fn outdated_roles(state: &State) -> Vec<Write> {
    let update = |(name, rules): (&str, Vec<Rule>)| {
        let mut stored: Role = state.object(&ObjectKey::global(name))?;
        let (release, sum) = stored.metadata.annotations.get(ANNOTATION)?.split_once(' ')?;
        let is_newer = release.parse::<Release>().ok()? > VERSION.parse().ok()?;
        let is_held = |(verb, resource)| stored.rules.iter().any(|rule| rule.covers(verb, resource));
        // During an upgrade, an old server that restarts must not take rights from new controllers.
        let will_do = stored.rules == rules || (is_newer && rules.iter().flat_map(Rule::permissions).all(is_held));
        if will_do || sum != checksum(&stored.rules) {
            return None;
        }
        let current = built_in_role(name, rules);
        let annotations = stored.metadata.annotations.iter().chain(current.metadata.annotations.iter()).collect();
        (stored.metadata.annotations, stored.rules) = (annotations, current.rules);
        Some(Write::update(&stored))
    };
    roles().into_iter().filter_map(update).collect()
}

#[cfg(test)]
mod tests {
    use orch_api::{ResourceVersion, Verb};

    use super::*;
    use crate::StoredChange;

    #[test]
    fn the_roles_are_compatible_with_every_release() {
        let mut format = orch_schemas::Format::default();
        for (name, rules) in roles() {
            for (verb, resource) in rules.iter().flat_map(Rule::permissions) {
                format.add(format!("{name} may {verb} {resource}"), None);
            }
        }
        format.assert_compatible("roles");
    }

    #[test]
    fn a_role_follows_the_release_until_it_is_edited() {
        let only = |resource: &str| vec![Rule { resources: vec![resource.into()], verbs: vec![Verb::Get] }];
        for (case, release, written, present, is_updated) in [
            ("current", VERSION, "clusters/metrics", "clusters/metrics", false),
            ("an older release gave less", "0.0.1", "jobs", "jobs", true),
            ("an older release gave more", "0.0.1", "*", "*", true),
            ("edited", "0.0.1", "jobs", "nodes", false),
            ("a newer release gives more", "99.0.0", "*", "*", false),
            ("rolled back from a release that gives less", "99.0.0", "jobs", "jobs", true),
        ] {
            let mut role = built_in_role("metrics", only(present));
            role.metadata.annotations =
                [(ANNOTATION, format!("{release} {}", checksum(&only(written))))].into_iter().collect();
            let (mut state, json) = (State::default(), serde_json::to_vec(&role).unwrap());
            state.apply(StoredChange::decode("roles/metrics", Some(&json), ResourceVersion(1)).unwrap());
            assert_eq!(outdated_roles(&state).len(), usize::from(is_updated), "{case}");
        }
    }
}
