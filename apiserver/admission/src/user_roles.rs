//! The built-in roles for people and their tools.
//!
//! A kind that lives in a namespace can be read by a viewer and written by a developer, unless a line here says
//! otherwise. Any other kind, and any subresource but a status, is the admin's until a line here opens it.

use orch_api::{Kind, Release, Rule, V0_1, Verb};

/// The least role that may read a kind, and the least that may write it.
fn least_roles(kind: Kind) -> (Level, Level) {
    match kind {
        Kind::Secret => (Developer, Developer),
        Kind::Allocation | Kind::JobVersion | Kind::Endpoint | Kind::Event | Kind::RoleBinding => (Viewer, Admin),
        Kind::Node | Kind::Namespace | Kind::Cluster | Kind::Member | Kind::Lease | Kind::Role => (Viewer, Admin),
        _ if kind.info().namespaced => (Viewer, Developer),
        _ => (Admin, Admin),
    }
}

/// Each with the release that brought it.
const EXTRAS: &[(Level, &[Verb], &str, &Release)] = &[
    (Viewer, &[Verb::Get], "allocations/log", &V0_1),
    (Viewer, &[Verb::Get], "allocations/usage", &V0_1),
    (Viewer, &[Verb::Get], "nodes/usage", &V0_1),
    (Viewer, &[Verb::Get], "clusters/metrics", &V0_1),
    (Viewer, &[Verb::Get], "jobs/scale", &V0_1),
    (Developer, &[Verb::Update, Verb::Patch], "jobs/scale", &V0_1),
    (Developer, &[Verb::Create], "jobs/plan", &V0_1),
    (Developer, &[Verb::Create], "jobs/controls", &V0_1),
    (Developer, &[Verb::Create], "allocations/evict", &V0_1),
    (Developer, &[Verb::Delete], "allocations", &V0_1),
    (Developer, &[Verb::Get, Verb::Create], "allocations/exec", &V0_1),
    (Developer, &[Verb::Create], "allocations/restart", &V0_1),
    (Developer, &[Verb::Create], "allocations/signal", &V0_1),
];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Viewer,
    Developer,
    Admin,
}
use Level::{Admin, Developer, Viewer};

pub(crate) fn user_roles(version: &Release) -> [(&'static str, Vec<Rule>); 5] {
    let only = |verb, resource: &str| vec![Rule::new(&[verb], &[resource])];
    [
        ("viewer", rules(Viewer, version)),
        ("developer", rules(Developer, version)),
        ("admin", only(Verb::Any, "*")),
        ("metrics", only(Verb::Get, "clusters/metrics")),
        ("discovery", only(Verb::List, "endpoints")),
    ]
}

fn rules(level: Level, version: &Release) -> Vec<Rule> {
    let mut rules: Vec<Rule> = Vec::new();
    let mut allow = |least: Level, verbs: &[Verb], resource: String| {
        if least <= level {
            match rules.iter_mut().find(|rule| rule.verbs == verbs) {
                Some(rule) => rule.resources.push(resource),
                None => rules.push(Rule::new(verbs, &[&resource])),
            }
        }
    };
    for &kind in Kind::ALL {
        let ((reader, writer), plural) = (least_roles(kind), kind.info().plural);
        allow(reader, &[Verb::Get, Verb::List, Verb::Watch], plural.into());
        allow(writer, &[Verb::Create, Verb::Update, Verb::Patch, Verb::Delete], plural.into());
        if kind.info().has_status {
            allow(reader, &[Verb::Get], format!("{plural}/status"));
        }
    }
    for (least, verbs, resource, _) in EXTRAS.iter().filter(|(.., since)| *since <= version) {
        allow(*least, verbs, resource.to_string());
    }
    rules
}
