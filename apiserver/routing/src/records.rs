//! What one stored object means for the proxies.

use std::net::SocketAddrV4;

use orch_api::wire::ingress::{Declared, Host, Instance, KeyPair, Offer, RoutedJob, Trial};
use orch_api::wire::network::gateway_of;
use orch_api::{
    AgentInfo, Allocation, Certificate, FieldSelector, Job, JobVersion, Kind, Node, ObjectKey, RolloutState, Route,
    Secret,
};
use orch_state::{Entry, Filter, State};

/// Most objects have no route, and this spares them from being decoded.
fn has_routes(entry: &Entry) -> bool {
    memchr::memmem::find(&entry.json, b"\"routes\"").is_some()
}

/// With every route that it asks for, whoever owns the host.
pub(crate) fn of_job(state: &State, key: &ObjectKey) -> Option<RoutedJob> {
    state.names.of(key).next()?;
    let job: Job = state.object(key)?;
    let own = Filter::all(Kind::JobVersion)
        .with("spec.job", &key.name)
        .with(FieldSelector::NAMESPACE, &key.namespace);
    let versions = state.select(&own).filter(|entry| has_routes(entry));
    let mut routes = Vec::<Declared>::new();
    for JobVersion { spec, .. } in versions.filter_map(|entry| entry.decoded()) {
        let is_wanted = spec.version == job.metadata.generation || job.status.needs_version(spec.version);
        if spec.job_uid != job.metadata.uid || !is_wanted {
            continue;
        }
        for group in &spec.template.groups {
            // A new route must not take requests from another before its rollout has got anywhere.
            let good = job.status.group(&group.name).and_then(|status| status.good_version);
            let is_standing = spec.version == good.unwrap_or(job.metadata.generation);
            for (service, route) in group.routes(key) {
                match routes.iter_mut().find(|known| known.route == route) {
                    Some(known) => known.is_standing |= is_standing,
                    None => routes.push(Declared {
                        route,
                        service: service.name.clone(),
                        is_standing,
                    }),
                }
            }
        }
    }
    routes.sort_by(|first, second| first.route.cmp(&second.route));
    let trials = trials_of(&job);
    (!routes.is_empty()).then_some(RoutedJob { routes, trials })
}

fn trials_of(job: &Job) -> Vec<Trial> {
    let trials = job.status.groups.iter().filter_map(|status| {
        let rollout = status.rollout.as_ref().filter(|rollout| rollout.canaries > 0)?;
        let has_failed = matches!(rollout.state, RolloutState::Failed | RolloutState::Reverted);
        let share = job.spec.group(&status.name)?.update.canary_share;
        Some(Trial {
            group: status.name.to_string(),
            version: rollout.version,
            run: rollout.run,
            share: if has_failed { Some(0) } else { share },
        })
    });
    trials.collect()
}

/// Its routes are those of the version that it runs, so that a change to them is a rollout.
pub(crate) fn of_allocation(state: &State, entry: &Entry) -> Option<Instance> {
    let version = ObjectKey::new(&entry.key.namespace, entry.field("spec.jobVersion"));
    let version: JobVersion = state
        .get(Kind::JobVersion, &version)
        .filter(|it| has_routes(it))?
        .decoded()?;
    let allocation: Allocation = entry.decoded()?;
    let Allocation { spec, status, .. } = &allocation;
    let group = version.spec.template.group(&spec.group)?;
    let job = allocation.job_key();
    let offers = allocation.offered_services().iter().filter_map(|instance| {
        let routes = group.routes_to(instance, &spec.ports);
        let offer = orch_topology::offer(&allocation, group, instance).filter(|_| !routes.is_empty())?;
        Some(Offer {
            routes: routes.iter().map(|route| route.filled(&job, &group.name)).collect(),
            own: status.address.map(|address| SocketAddrV4::new(address, offer.own_port)),
            published: offer.published,
            is_on_host_network: offer.is_on_host_network,
        })
    });
    let offers = Vec::from_iter(offers);
    (!offers.is_empty()).then(|| Instance {
        name: entry.key.name.to_string(),
        job,
        group: spec.group.to_string(),
        version: version.spec.version,
        run: spec.run,
        node: spec.node_name.clone(),
        offers,
    })
}

pub(crate) fn of_node(state: &State, node: &Node) -> Option<Host> {
    let gateway = orch_topology::peer(state, node).map(|peer| gateway_of(peer.subnet));
    let agent = node.status.agent.as_ref()?;
    (agent.has(AgentInfo::SERVICE_NETWORK) || gateway.is_some()).then(|| Host {
        address: agent.address.parse().ok(),
        gateway,
        proxies: orch_topology::proxies_on(state, node),
    })
}

pub(crate) fn of_secret(state: &State, key: &ObjectKey) -> Option<KeyPair> {
    let mut secret: Secret = state.object(key)?;
    Some(KeyPair {
        chain: secret.data.remove(Route::CHAIN_KEY)?,
        key: secret.data.remove(Route::PRIVATE_KEY)?,
    })
}

pub(crate) fn of_certificate(entry: &Entry) -> Option<String> {
    let order = entry.decoded::<Certificate>()?.status.order?;
    Some(order.key_authorization).filter(|answer| !answer.is_empty())
}
