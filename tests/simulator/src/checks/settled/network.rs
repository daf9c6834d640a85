//! What each node must come to know of the service network, and to hold of it.

use std::collections::BTreeSet;
use std::time::Duration;

use orch_agent_core::network::{Addresses, Target, Topic};
use orch_api::{Allocation, Group, Job, ObjectKey, Text};

use super::nodes::is_unconfirmed_dead;
use crate::agent::Machine;
use crate::checks::facts::Scene;
use crate::checks::traffic::{Traffic, audiences, includes};
use crate::clock::seconds;
use crate::host::{Host, Instance};
use crate::violation::{Invariant, Verdict};

/// Covers a check's interval, a report, and its way to the nodes.
const NOTICING: Duration = seconds(5);

/// Call this only once the last write has had time to reach the nodes.
pub(in crate::checks) fn check_network(instances: &[Instance], traffic: &Traffic, scene: &Scene) -> Verdict {
    let machines = scene.world.machines.iter();
    let members = machines.filter(|one| one.host.plan.is_networked() && is_in_cluster(one, scene));
    let hosts = Vec::from_iter(members.map(|machine| &machine.host));
    for host in &hosts {
        check_backends(host, instances, traffic, scene)?;
        check_records(host, scene)?;
        check_addresses(host, scene)?;
        for other in hosts.iter().filter(|other| other.number != host.number) {
            check_pair(host, other)?;
        }
    }
    Ok(())
}

/// An agent that waits for its node's name is told nothing, and nothing is told of it.
fn is_in_cluster(machine: &Machine, scene: &Scene) -> bool {
    let node = scene.node(&machine.host.plan.node);
    !machine.host.is_dead() && node.is_some_and(|node| !is_unconfirmed_dead(node, scene))
}

fn check_backends(host: &Host, instances: &[Instance], traffic: &Traffic, scene: &Scene) -> Verdict {
    let number = host.number;
    let routes = host.routes();
    for route in &routes {
        let allocation = route.backend.allocation;
        let health = traffic.health.get(&allocation);
        let was_healthy = health.is_some_and(|health| scene.now < health.until + NOTICING);
        let mut own = instances.iter().filter(|one| one.main.run.allocation() == allocation);
        let is_open = own.all(|one| allows(one, route.tenant));
        Invariant::ServicesLeadToTheHealthy.require(was_healthy && is_open, || {
            format!("machine {number} still sends {} to {:?}", route.tenant, route.backend)
        })?;
    }
    for one in instances {
        let run = &one.main.run;
        let health = traffic.health.get(&run.allocation());
        let is_steady = health.is_some_and(|it| it.until == scene.now && scene.now >= it.since + NOTICING);
        if !is_steady || !is_in_cluster(&scene.world.machines[run.machine], scene) {
            continue;
        }
        let group = one.group();
        for tenant in host.tenants().into_iter().filter(|tenant| allows(one, tenant)) {
            for service in &group.services {
                let key = ObjectKey::new(&run.slot.job.namespace, &service.name);
                let leading_here = routes
                    .iter()
                    .filter(|it| (it.tenant, &it.service, it.backend.allocation) == (tenant, &key, run.allocation()));
                let found = BTreeSet::from_iter(leading_here.map(|route| {
                    let backend = route.backend;
                    let is_at_address = |address| matches!(backend.target, Target::Inside(it) if *it.ip() == address);
                    (
                        backend.protocol,
                        backend.cluster_port,
                        run.address.is_none_or(is_at_address),
                    )
                }));
                let ports = group.ports.iter().filter(|port| port.name == service.port);
                let expected = BTreeSet::from_iter(ports.flat_map(|port| {
                    let number = service.cluster_port.or(port.container_port).or(port.r#static);
                    let protocols = port.protocols().iter();
                    protocols.map(move |protocol| (*protocol, number.unwrap_or(80), true))
                }));
                Invariant::ServicesLeadToTheHealthy.require(found == expected, || {
                    format!("machine {number} sends {tenant} to {run} as {found:?}, and not as {expected:?}")
                })?;
            }
        }
    }
    Ok(())
}

fn allows(instance: &Instance, tenant: &str) -> bool {
    audiences(&instance.main.run.slot.job.namespace, instance.group()).any(|audience| includes(audience, tenant))
}

fn check_records(host: &Host, scene: &Scene) -> Verdict {
    let store = &scene.world.plane.store;
    let node = &host.plan.node;
    let unfinished = || store.all::<Allocation>().filter(|one| !one.status.phase.is_finished());
    let is_reachable = |namespace: &Text, group: &Group| {
        let mut here = unfinished().filter(|one| one.spec.node_name == *node);
        here.any(|one| audiences(namespace, group).any(|audience| includes(audience, &one.metadata.namespace)))
    };
    let placed = || unfinished().filter_map(|one| Some((&one.metadata, scene.facts.group_of(one)?)));
    for topic in host.directory().topics() {
        let is_due = match &topic {
            Topic::Allocation(uid) => {
                placed().any(|(metadata, group)| metadata.uid == *uid && is_reachable(&metadata.namespace, group))
            }
            Topic::Service(service) => {
                let jobs = store.all::<Job>();
                let declared = jobs.flat_map(|job| job.spec.groups.iter().map(|group| (&job.metadata, group)));
                declared.chain(placed()).any(|(metadata, group)| {
                    metadata.namespace == service.namespace
                        && group.services.iter().any(|it| *it.name == *service.name)
                        && is_reachable(&metadata.namespace, group)
                })
            }
            Topic::Instance(_) | Topic::Address(_) | Topic::Node(_) | Topic::Proxies => continue,
        };
        Invariant::NodesKnowOnlyWhatTheyReach.require(is_due, || {
            format!("{node} knows of {topic:?}, which none of its tasks may reach")
        })?;
    }
    Ok(())
}

/// Where an agent has lost its records, only the sweep frees their addresses, and that is not modelled.
fn check_addresses(host: &Host, scene: &Scene) -> Verdict {
    let node = &host.plan.node;
    if scene.world.causes.forgetful.contains(node) {
        return Ok(());
    }
    for holder in host.folder.network.addresses.iter().flat_map(Addresses::holders) {
        let mut stored = scene.world.plane.store.all::<Allocation>();
        let goes_on = stored.any(|one| one.metadata.uid == holder && !one.status.phase.is_finished());
        Invariant::AddressesAreGivenBack.require(goes_on, || {
            format!("{node} holds an address for {holder}, which has ended")
        })?;
    }
    Ok(())
}

fn check_pair(host: &Host, other: &Host) -> Verdict {
    if !host.has_router() || !other.has_router() {
        return Ok(());
    }
    let (own_name, other_name) = (&host.plan.node, &other.plan.node);
    // Whatever a restore has lost, both have claimed by now.
    Invariant::AddressesAreUnique.require(host.subnet() != other.subnet(), || {
        format!("{own_name} and {other_name} keep one subnet")
    })?;
    let Some(peer) = host.directory().peer(other_name) else {
        return Ok(());
    };
    let is_mutual = other.directory().peer(own_name).is_some() && other.subnet() == Some(peer.subnet);
    Invariant::TunnelsHaveTwoEnds.require(is_mutual, || {
        format!("{own_name} has {other_name} as {peer:?}, and that end does not match")
    })
}
