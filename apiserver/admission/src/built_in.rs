//! The objects that every cluster has.

use orch_api::wire::Write;
use orch_api::{
    Cluster, ClusterRoleBinding, ControllerName, Identity, Kind, Namespace, ObjectKey, ObjectMeta, Release, Resource,
    Rule, Verb,
};

use crate::State;
use crate::role_upkeep::built_in_role;
use crate::user_roles::user_roles;

const CACHE_ROLE: &str = "controller-cache";

/// Creates those that are absent.
pub fn missing_built_ins(state: &State) -> Vec<Write> {
    let named = |name: &str| ObjectMeta::named(ObjectKey::global(name));
    let mut writes = vec![
        Write::create(&Cluster { metadata: named(Cluster::NAME), ..Cluster::default() }),
        Write::create(&Namespace { metadata: named(Namespace::DEFAULT), ..Namespace::default() }),
    ];
    let version = state.cluster_version();
    writes.extend(roles(version).into_iter().map(|(name, rules)| Write::create(&built_in_role(name, rules, version))));
    let controllers = ControllerName::ALL.iter().map(|name| (name.as_str(), Identity::Controller(*name)));
    for (role, user) in controllers.chain([(CACHE_ROLE, Identity::ControllerCache)]) {
        let (metadata, role, users) = (named(role), role.into(), vec![user.to_string()]);
        writes.push(Write::create(&ClusterRoleBinding { metadata, role, users, ..ClusterRoleBinding::default() }));
    }
    writes.retain(|write| state.get(write.resource, &write.key).is_none());
    writes
}

/// As they are in a cluster of that version, whichever release writes them.
pub(crate) fn roles(version: &Release) -> Vec<(&'static str, Vec<Rule>)> {
    let of_controller = |name: &ControllerName| (name.as_str(), [vec![watching(&[*name])], writing(*name)].concat());
    let of_cache = (CACHE_ROLE, vec![watching(ControllerName::ALL)]);
    let mut roles: Vec<_> =
        ControllerName::ALL.iter().map(of_controller).chain([of_cache]).chain(user_roles(version)).collect();
    for (_, rules) in &mut roles {
        for rule in rules.iter_mut() {
            rule.resources.retain(|resource| Rule::kind_of(resource).is_none_or(|kind| kind.is_known_to(version)));
        }
        rules.retain(|rule| !rule.resources.is_empty());
    }
    roles
}

fn watching(controllers: &[ControllerName]) -> Rule {
    let plurals = ControllerName::kinds_watched_by(controllers).into_iter().map(|kind| kind.info().plural);
    Rule::new(&[Verb::Watch], &Vec::from_iter(plurals))
}

fn writing(controller: ControllerName) -> Vec<Rule> {
    let rule = Rule::new;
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
        ControllerName::Periodic => {
            vec![rule(&[Verb::Create, Verb::Update, Verb::Delete], &["jobs"]), rule(&[Verb::Update], &["jobs/status"])]
        }
        ControllerName::CsiAttach => vec![rule(&[Verb::Update], &["volumes/status"])],
        ControllerName::CsiDetach => vec![rule(&[Verb::Update], &["volumes/status", "allocations"])],
        ControllerName::Keyring => {
            vec![rule(&[Verb::Create], &["keyrings"]), rule(&[Verb::Update], &["keyrings/status", "clusters/status"])]
        }
        ControllerName::GarbageCollector => {
            let owned = Kind::ALL.iter().filter(|kind| kind.takes_part_in_ownership());
            let owned: Vec<_> = owned.map(|kind| kind.info().plural).collect();
            // Admission lets it patch only finalizers and owner references.
            vec![rule(&[Verb::Delete], &["heartbeatsummaries", "members"]), rule(&[Verb::Delete, Verb::Patch], &owned)]
        }
    }
}

pub(crate) fn is_permanent(kind: Kind, key: &ObjectKey) -> bool {
    matches!(kind, Kind::Cluster | Kind::Keyring) || (kind == Namespace::KIND && key.name == Namespace::DEFAULT)
}
