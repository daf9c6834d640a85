//! The built-in roles for people and their tools.
//!
//! Each kind declares who may read and write it. Any subresource but a status is the admin's until a line here opens it.

use orch_api::{Kind, KindInfo, Release, Rule, UserRole, V0_1, V0_2, Verb};

/// A right beyond what the kinds declare.
struct Extra {
    least: UserRole,
    verbs: &'static [Verb],
    resource: &'static str,
    /// The release that brought it.
    since: &'static Release,
}

const fn viewer(verbs: &'static [Verb], resource: &'static str, since: &'static Release) -> Extra {
    Extra {
        least: UserRole::Viewer,
        verbs,
        resource,
        since,
    }
}

const fn developer(verbs: &'static [Verb], resource: &'static str, since: &'static Release) -> Extra {
    Extra {
        least: UserRole::Developer,
        verbs,
        resource,
        since,
    }
}

const EXTRAS: &[Extra] = &[
    viewer(&[Verb::Get], "allocations/log", &V0_1),
    viewer(&[Verb::Get], "allocations/usage", &V0_1),
    viewer(&[Verb::Get], "nodes/usage", &V0_1),
    viewer(&[Verb::Get], "nodes/tunnels", &V0_2),
    viewer(&[Verb::Get], "clusters/metrics", &V0_1),
    viewer(&[Verb::Get], "clusters/proxies", &V0_2),
    viewer(&[Verb::Get], "clusters/routes", &V0_2),
    viewer(&[Verb::Get], "jobs/scale", &V0_1),
    developer(&[Verb::Update, Verb::Patch], "jobs/scale", &V0_1),
    developer(&[Verb::Create], "jobs/plan", &V0_1),
    developer(&[Verb::Create], "jobs/controls", &V0_1),
    developer(&[Verb::Create], "allocations/evict", &V0_1),
    developer(&[Verb::Delete], "allocations", &V0_1),
    developer(&[Verb::Get, Verb::Create], "allocations/exec", &V0_1),
    developer(&[Verb::Create], "allocations/restart", &V0_1),
    developer(&[Verb::Create], "allocations/signal", &V0_1),
    developer(&[Verb::Get, Verb::Create], "allocations/portforward", &V0_2),
];

pub(crate) fn user_roles(version: &Release) -> Vec<(&'static str, Vec<Rule>)> {
    let only = |verb, resource: &str| vec![Rule::new(&[verb], &[resource])];
    let mut roles = vec![
        ("viewer", rules(UserRole::Viewer, version)),
        ("developer", rules(UserRole::Developer, version)),
        ("admin", only(Verb::Any, "*")),
        ("metrics", only(Verb::Get, "clusters/metrics")),
        ("discovery", only(Verb::List, "endpoints")),
    ];
    if *version >= V0_2 {
        roles.push((
            "ingress",
            vec![Rule::new(&[Verb::Get, Verb::Create], &["clusters/ingress"])],
        ));
    }
    roles
}

fn rules(role: UserRole, version: &Release) -> Vec<Rule> {
    let mut rules: Vec<Rule> = Vec::new();
    let mut allow = |least: UserRole, verbs: &[Verb], resource: String| {
        if least <= role {
            match rules.iter_mut().find(|rule| rule.verbs == verbs) {
                Some(rule) => rule.resources.push(resource),
                None => rules.push(Rule::new(verbs, &[&resource])),
            }
        }
    };
    for &kind in Kind::ALL {
        let KindInfo {
            read_by,
            written_by,
            plural,
            ..
        } = *kind.info();
        allow(read_by, &[Verb::Get, Verb::List, Verb::Watch], plural.into());
        allow(
            written_by,
            &[Verb::Create, Verb::Update, Verb::Patch, Verb::Delete],
            plural.into(),
        );
        if kind.info().has_status {
            allow(read_by, &[Verb::Get], format!("{plural}/status"));
        }
    }
    for extra in EXTRAS.iter().filter(|extra| extra.since <= version) {
        allow(extra.least, extra.verbs, extra.resource.into());
    }
    rules
}
