//! What one stored object means for the network.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use orch_api::wire::network::{Declared, Member, Offer, Peer, Record};
use orch_api::{
    AgentInfo, Allocation, Allowed, Bug, Cluster, Endpoint, Group, Job, JobVersion, Kind, Liveness, Node, NodeName,
    ObjectKey, Service, ServiceInstance, Text, V0_2, substitute,
};
use orch_state::{Entry, State};

use crate::subnets::subnet_of;

/// Most objects have nothing to do with the network, and this spares them from being decoded.
fn mentions(entry: &Entry, field: &str) -> bool {
    memchr::memmem::find(&entry.json, field.as_bytes()).is_some()
}

/// None while the cluster's version has no service network.
pub(crate) fn of_cluster(state: &State) -> Option<Record> {
    let cluster: Cluster = state.object(&Cluster::key())?;
    (*state.cluster_version() >= V0_2).then_some(Record::Settings(cluster.spec.network))
}

fn allowed_by(service: &Service) -> Vec<String> {
    with_ingress(service.allowed_namespaces(), !service.routes.is_empty())
}

fn with_ingress(mut allowed: Vec<String>, is_routed: bool) -> Vec<String> {
    allowed.extend(is_routed.then(|| Allowed::INGRESS.into()));
    allowed
}

/// A name that differs from instance to instance is known only through those.
pub(crate) fn of_job(entry: &Entry) -> Option<Record> {
    let job: Job = mentions(entry, "\"services\"").then(|| entry.decoded())??;
    let ObjectKey { namespace, name } = &entry.key;
    let mut all = Vec::new();
    for group in &job.spec.groups {
        for service in &group.services {
            let filled = substitute(&service.name, |variable| match variable {
                "ORCH_NAMESPACE" => Some(namespace.to_string()),
                "ORCH_JOB" => Some(name.to_string()),
                "ORCH_GROUP" => Some(group.name.to_string()),
                _ => Some("?".into()),
            });
            let port = group.ports.iter().find(|port| port.name == service.port);
            if !Endpoint::is_service_name(&filled) {
                continue;
            }
            all.extend(port.map(|port| Declared {
                service: ObjectKey::new(namespace, &filled),
                cluster_port: service.cluster_port.unwrap_or(port.default_cluster_port()),
                allow: allowed_by(service),
            }));
        }
    }
    (!all.is_empty()).then_some(Record::Services(all))
}

/// One with services is a member even while it offers none, so that its node has its tunnels before the first
/// connection comes, and keeps them until the last has ended.
pub(crate) fn of_allocation(state: &State, entry: &Entry) -> Option<Record> {
    let version = ObjectKey::new(&entry.key.namespace, entry.field("spec.jobVersion"));
    let version = state
        .get(Kind::JobVersion, &version)
        .filter(|version| mentions(version, "\"services\""));
    let allocation: Allocation = (version.is_some() || mentions(entry, "\"address\"")).then(|| entry.decoded())??;
    let Allocation { spec, status, .. } = &allocation;
    let instances = if Bug::LeaversStayInService.is_planted() {
        &status.services
    } else {
        allocation.offered_services()
    };
    let version = version
        .and_then(|version| version.decoded::<JobVersion>())
        .unwrap_or_default();
    let group = version.spec.template.group(&spec.group);
    let mut offers = Vec::<Offer>::new();
    for mut new in instances
        .iter()
        .filter_map(|instance| offer(&allocation, group?, instance))
    {
        // Two ports of one service may default to one number. The first has it, so that no client gets them by turns.
        let is_rival = |old: &&Offer| {
            (&old.declared.service, old.declared.cluster_port) == (&new.declared.service, new.declared.cluster_port)
        };
        let taken = Vec::from_iter(offers.iter().filter(is_rival).flat_map(|old| old.protocols.clone()));
        new.protocols.retain(|protocol| !taken.contains(protocol));
        if !new.protocols.is_empty() {
            offers.push(new);
        }
    }
    let allowed = group.iter().flat_map(|group| &group.services).flat_map(allowed_by);
    let has_part = status.address.is_some() || group.is_some_and(|group| !group.services.is_empty());
    (has_part && allocation.is_reachable()).then(|| {
        Record::Member(Member {
            namespace: entry.key.namespace.clone(),
            name: Member::name_of(&spec.job, &spec.group, spec.index),
            node: spec.node_name.clone(),
            address: status.address,
            is_leaving: !allocation.is_wanted(),
            allowed: allowed.collect(),
            offers,
        })
    })
}

/// It goes by what an agent of any release reports.
pub fn offer(allocation: &Allocation, group: &Group, instance: &ServiceInstance) -> Option<Offer> {
    if instance.starting || !Endpoint::is_service_name(&instance.name) {
        return None;
    }
    let address: IpAddr = instance.address.parse().ok()?;
    let is_at_own_address = allocation.status.address.map(IpAddr::from) == Some(address);
    let candidates = group.ports.iter().filter(|port| {
        if is_at_own_address {
            return !port.is_published() && port.container_port == Some(instance.port);
        }
        let mut assigned = allocation.spec.ports.iter();
        assigned.any(|one| one.name == port.name && one.port == instance.port)
    });
    // A port for TCP and another for UDP may have the same number.
    let is_its_port = |name: &str| {
        group
            .services
            .iter()
            .any(|it| it.name == instance.name && it.port == name)
    };
    let named = Vec::from_iter(candidates.clone().filter(|port| is_its_port(&port.name)));
    let ports = if named.is_empty() { candidates.collect() } else { named };
    let port = ports.first()?;
    let protocols = BTreeSet::from_iter(ports.iter().flat_map(|port| port.protocols()).copied());
    Some(Offer {
        declared: Declared {
            service: ObjectKey::new(&allocation.metadata.namespace, &instance.name),
            cluster_port: instance.cluster_port.unwrap_or(port.default_cluster_port()),
            allow: with_ingress(
                instance.allow.clone(),
                !group.routes_to(instance, &allocation.spec.ports).is_empty(),
            ),
        },
        protocols: protocols.into_iter().collect(),
        own_port: port.container_port.unwrap_or(instance.port),
        published: port.is_published().then_some(SocketAddr::new(address, instance.port)),
        is_on_host_network: !port.host_network.is_empty(),
    })
}

/// The node on which it runs, or may still.
pub(crate) fn place_of(allocation: &Entry) -> Option<NodeName> {
    let is_finished = matches!(allocation.field("status.phase"), "Succeeded" | "Failed" | "Stopped");
    (!is_finished).then(|| allocation.field("spec.nodeName").into())
}

/// None unless it takes part, and has claimed a subnet.
pub fn peer(state: &State, node: &Node) -> Option<Peer> {
    node.status
        .agent
        .as_ref()
        .filter(|agent| agent.has(AgentInfo::SERVICE_NETWORK) || agent.has(AgentInfo::KEPT_ADDRESSES))?;
    let subnet = subnet_of(state, &node.name(), node.metadata.uid)?.spec;
    Some(Peer {
        subnet: subnet.cidr,
        endpoint: subnet.endpoint?,
        public_key: subnet.public_key,
        is_silent: node.status.agent_stopped || node.liveness() == Liveness::Expired,
    })
}

/// The namespaces of work that runs there unknown to the cluster, and needs its services like any other.
pub(crate) fn stray_namespaces(node: &Node) -> BTreeSet<Text> {
    node.status.strays.iter().map(|stray| stray.namespace.clone()).collect()
}

/// The namespaces whose tasks may reach what the record is about.
pub(crate) fn audiences(record: &Record) -> BTreeSet<&str> {
    match record {
        Record::Services(all) => all.iter().flat_map(Declared::audiences).collect(),
        Record::Member(member) => {
            let allowed = member.offers.iter().flat_map(|offer| offer.declared.audiences());
            allowed
                .chain(member.allowed.iter().map(String::as_str))
                .chain([member.namespace.as_str()])
                .collect()
        }
        Record::Settings(_) | Record::Namespaces(_) | Record::Proxies(_) | Record::Peer(_) => BTreeSet::new(),
    }
}
