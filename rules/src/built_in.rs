//! The objects that every cluster has.

use orch_api::wire::Write;
use orch_api::{
    Cluster, ControllerName, Identity, Kind, Namespace, ObjectKey, ObjectMeta, Resource, Role, RoleBinding, Rule, Verb,
};

use crate::State;

/// Creates those that are absent. One that an administrator has edited stays as it is.
pub fn missing_built_ins(state: &State) -> Vec<Write> {
    let named = |name: &str| ObjectMeta::named(ObjectKey::global(name));
    let mut writes = vec![
        Write::create(&Cluster { metadata: named(Cluster::NAME), ..Cluster::default() }),
        Write::create(&Namespace { metadata: named(Namespace::DEFAULT), ..Namespace::default() }),
    ];
    let mut grant = |name: &str, user: Identity, rules: Vec<Rule>| {
        writes.push(Write::create(&Role { metadata: named(name), rules, ..Role::default() }));
        let (role, users) = (name.into(), vec![user.to_string()]);
        writes.push(Write::create(&RoleBinding { metadata: named(name), role, users, ..RoleBinding::default() }));
    };
    for &controller in ControllerName::ALL {
        let rules = [vec![watching(&[controller])], writing(controller)].concat();
        grant(controller.as_str(), Identity::Controller(controller), rules);
    }
    grant("controller-cache", Identity::ControllerCache, vec![watching(ControllerName::ALL)]);
    writes.retain(|write| state.get(write.resource, &write.key).is_none());
    writes
}

fn watching(controllers: &[ControllerName]) -> Rule {
    let plurals = ControllerName::kinds_watched_by(controllers).into_iter().map(|kind| kind.info().plural.into());
    Rule { resources: plurals.collect(), verbs: vec![Verb::Watch] }
}

fn writing(controller: ControllerName) -> Vec<Rule> {
    let rule = |verbs: &[Verb], resources: &[&str]| Rule {
        resources: resources.iter().map(ToString::to_string).collect(),
        verbs: verbs.to_vec(),
    };
    match controller {
        ControllerName::Scheduler => {
            vec![rule(&[Verb::Create, Verb::Update], &["allocations"]), rule(&[Verb::Update], &["jobs/status"])]
        }
        ControllerName::HeartbeatExpiry => vec![rule(&[Verb::Update], &["nodes/status"])],
        ControllerName::NodeLifecycle => {
            vec![rule(&[Verb::Update], &["nodes/status", "allocations", "allocations/status"])]
        }
        ControllerName::Rescheduler => vec![rule(&[Verb::Update], &["allocations/status"])],
        ControllerName::Drain => vec![rule(&[Verb::Update], &["allocations", "nodes/status"])],
        ControllerName::Keyring => {
            vec![rule(&[Verb::Create], &["keyrings"]), rule(&[Verb::Update], &["keyrings/status", "clusters/status"])]
        }
        ControllerName::GarbageCollector => {
            let kinds = ["allocations", "events", "heartbeatsummaries", "jobs", "jobversions", "members", "namespaces"];
            vec![rule(&[Verb::Delete], &kinds)]
        }
    }
}

pub(crate) fn is_permanent(kind: Kind, key: &ObjectKey) -> bool {
    matches!(kind, Kind::Cluster | Kind::Keyring) || (kind == Namespace::KIND && key.name == Namespace::DEFAULT)
}
