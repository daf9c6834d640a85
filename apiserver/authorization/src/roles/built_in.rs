//! The rules and bindings of orch's own roles.

use orch_api::{ClusterRoleBinding, ControllerName, Identity, ObjectKey, ObjectMeta, Release, Rule, Verb};

use crate::roles::users::user_roles;

const CACHE_ROLE: &str = "controller-cache";

fn controllers_at(version: &Release) -> Vec<ControllerName> {
    ControllerName::ALL
        .iter()
        .copied()
        .filter(|name| name.info().since <= version)
        .collect()
}

/// Those that give the controllers of a cluster of that version their roles.
pub fn built_in_bindings(version: &Release) -> Vec<ClusterRoleBinding> {
    let binding = |role: &str, user: Identity| ClusterRoleBinding {
        metadata: ObjectMeta::named(ObjectKey::global(role)),
        role: role.into(),
        users: vec![user.to_string()],
        ..ClusterRoleBinding::default()
    };
    let of_controllers = controllers_at(version)
        .into_iter()
        .map(|name| binding(name.as_str(), Identity::Controller(name)));
    of_controllers
        .chain([binding(CACHE_ROLE, Identity::ControllerCache)])
        .collect()
}

/// As they are in a cluster of that version, whichever release writes them.
pub fn built_in_rules(version: &Release) -> Vec<(&'static str, Vec<Rule>)> {
    let of_controller = |name: &ControllerName| {
        (
            name.as_str(),
            [vec![watching(&[*name])], name.info().write_rules()].concat(),
        )
    };
    let controllers = controllers_at(version);
    let of_cache = (CACHE_ROLE, vec![watching(&controllers)]);
    let mut roles: Vec<_> = controllers
        .iter()
        .map(of_controller)
        .chain([of_cache])
        .chain(user_roles(version))
        .collect();
    for (_, rules) in &mut roles {
        for rule in rules.iter_mut() {
            rule.resources
                .retain(|resource| Rule::kind_of(resource).is_none_or(|kind| kind.is_known_to(version)));
        }
        rules.retain(|rule| !rule.resources.is_empty());
    }
    roles
}

fn watching(controllers: &[ControllerName]) -> Rule {
    let plurals = ControllerName::kinds_watched_by(controllers)
        .into_iter()
        .map(|kind| kind.info().plural);
    Rule::new(&[Verb::Watch], &Vec::from_iter(plurals))
}
