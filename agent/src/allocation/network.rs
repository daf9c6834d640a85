//! An allocation's steps on the service network: before a start, once it runs, and before a stop.

use std::net::SocketAddr;
use std::time::Duration;

use orch_agent_core::{Event, LONGEST_OPENING, Scope};
use orch_api::wire::ingress::{LONGEST_RELEASE, requests_patience};
use orch_api::wire::network::Member;
use orch_api::{DnsSettings, EventType, Kind, Network, NetworkMode, Port, Task};
use orch_client::Request;
use orch_network::dns::ZONE;

use super::context::Context;
use crate::drivers::{DriverError, Launch, LaunchNetwork};
use crate::network::{self, Guest, PublishedPort, Refusal};

/// As the kernel has it.
const LONGEST_HOSTNAME: usize = 63;

impl From<Refusal> for DriverError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotYet(_) => Self::Unavailable(refusal.to_string()),
            Refusal::Failed(cause) => Self::Failed(cause),
        }
    }
}

/// The group's, with its variables replaced.
pub(super) fn settings(context: &Context, scope: &Scope) -> Network {
    let Network { mode, hostname, dns } = &context.group().network;
    let name = &context.assignment.key.name;
    let default =
        name[name.floor_char_boundary(name.len().saturating_sub(LONGEST_HOSTNAME))..].trim_start_matches(['-', '.']);
    let has_default = hostname.is_empty() && *mode != NetworkMode::Host;
    Network {
        mode: *mode,
        hostname: if has_default {
            default.into()
        } else {
            scope.fill(hostname)
        },
        dns: DnsSettings {
            servers: scope.fill_all(&dns.servers),
            searches: scope.fill_all(&dns.searches),
        },
    }
}

fn follows_group(context: &Context, task: &Task) -> bool {
    let group = context.group();
    group.network.dns != DnsSettings::default() && (task.driver().isolates_network() || group.isolates_network_of(task))
}

/// Returns once the task would find its services, and its allocation has the address that it is to have.
pub(super) async fn admit(context: &Context, task: &Task) -> Result<(), DriverError> {
    let services = &context.services;
    let group = context.group();
    let spec = &context.assignment.spec;
    let is_on_node = !group.isolates_network_of(task);
    let is_process = !task.driver().isolates_network();
    let folders = services.folders.task(context.uid(), &task.name);
    let user = if is_on_node {
        services.drivers.own_user(task, &folders)?
    } else {
        None
    };
    let mut obstacle = None;
    if group.has_own_address()
        && services.network.address_of(context.uid()).is_none()
        && services.network.obstacle().is_none()
    {
        obstacle = services.drivers.network_obstacle(context.uid(), group).await?;
    }
    let Network { hostname, dns, .. } = settings(context, &context.scope(Some(task)));
    let guest = Guest {
        namespace: context.assignment.key.namespace.clone(),
        name: Member::name_of(&spec.job, &spec.group, spec.index),
        hostname: hostname.replace(char::is_whitespace, "-"),
        dns,
        wants_address: group.has_own_address() && obstacle.is_none(),
        user,
        passes_for_node: is_on_node && user.is_none(),
        resolving: is_process
            .then(|| (task.name.clone(), follows_group(context, task)))
            .into_iter()
            .collect(),
        ..Guest::default()
    };
    let refusal = services.network.admit(context.uid(), guest).await?;
    let Some(obstacle) = refusal.map(|refusal| obstacle.unwrap_or(refusal)) else {
        return Ok(());
    };
    if group.needs_service_network() {
        return Err(DriverError::Forbidden(format!(
            "the node is not on the service network: {obstacle}"
        )));
    }
    if !is_on_node {
        let message = format!(
            "task {} is on Docker's network, and not on the service network: {obstacle}",
            task.name
        );
        context.record_event(EventType::Normal, "NoServiceNetwork", &message);
    }
    Ok(())
}

/// Puts the allocation's address where the task will run.
pub(super) async fn attach(context: &Context, launch: &Launch<'_>) -> Result<LaunchNetwork, DriverError> {
    let services = &context.services;
    let is_apart = launch.group.isolates_network_of(launch.task);
    let has_address = services.network.address_of(launch.allocation).is_some();
    let mut given = LaunchNetwork {
        namespace: None,
        files: services.network.resolver_files(launch.allocation),
        follows_group: follows_group(context, launch.task),
        aliases: None,
    };
    if is_apart && has_address {
        let namespace = services.drivers.provide_network(launch).await?;
        let mut ports = Vec::new();
        for (port, map) in launch.group.published_ports().zip(&launch.ports) {
            ports.extend(map.protocols.iter().map(|&protocol| PublishedPort {
                protocol,
                address: (!port.host_network.is_empty()).then_some(map.host_ip),
                number: map.host_port,
                own_number: map.container_port,
                door: 0,
            }));
        }
        given.namespace = Some(services.network.attach(launch.allocation, namespace, ports).await?);
    } else if is_apart && launch.group.needs_service_network() {
        return Err(DriverError::Failed("its allocation has lost its address".into()));
    } else if is_apart {
        given.files = None;
        given.aliases = services.network.leaves_names_to_docker.then(|| aliases(context));
    }
    Ok(given)
}

fn aliases(context: &Context) -> Vec<String> {
    let spec = &context.assignment.spec;
    let namespace = &context.assignment.key.namespace;
    let scope = context.scope(None);
    let services = context.group().services.iter().map(|service| scope.fill(&service.name));
    services
        .chain([Member::name_of(&spec.job, &spec.group, spec.index).to_string()])
        .flat_map(|name| [format!("{name}.{namespace}.{ZONE}"), name])
        .collect()
}

/// Where the agent itself reaches a port, if that is not where others do.
pub(super) fn own_address(context: &Context, port: &str) -> Option<SocketAddr> {
    let address = context.services.network.address_of(context.uid())?;
    let port = context.group().ports.iter().find(|declared| declared.name == port)?;
    Some(SocketAddr::new(address.into(), own_number(context, port)?))
}

/// The number at which a connection from the service network arrives.
fn own_number(context: &Context, port: &Port) -> Option<u16> {
    let has_address = context.services.network.address_of(context.uid()).is_some();
    let mut assigned = context.assignment.spec.ports.iter();
    let on_node = assigned
        .find(|assigned| assigned.name == port.name)
        .map(|assigned| assigned.port);
    if has_address {
        port.container_port.or(on_node)
    } else {
        on_node
    }
}

fn ports_of_services(context: &Context) -> impl Iterator<Item = (u16, &Port)> {
    let group = context.group();
    let ports = group
        .ports
        .iter()
        .filter(|port| group.services.iter().any(|service| service.port == port.name));
    ports.filter_map(|port| Some((own_number(context, port)?, port)))
}

pub(super) async fn await_listening(context: Context) {
    let ports = Vec::from_iter(ports_of_services(&context).map(|(number, port)| (number, port.protocols())));
    let listening = network::await_listening(&context.services.network, context.uid(), &ports);
    let _ = tokio::time::timeout(LONGEST_OPENING, listening).await;
    context.send(Event::Listening);
}

pub(super) async fn drain(context: Context, patience: Duration) {
    let ports = Vec::from_iter(ports_of_services(&context).map(|(number, _)| number));
    let deadline = tokio::time::Instant::now() + requests_patience(context.group());
    if context.group().is_behind_proxy() && !is_released(&context).await {
        // Nobody can say which of the proxies' connections carry a request, so all are waited for.
        let unused = network::await_no_client(&context.services.network, context.uid(), &ports);
        let _ = tokio::time::timeout_at(deadline, unused).await;
    }
    network::drain(&context.services.network, context.uid(), &ports, patience).await;
    context.send(Event::Drained);
}

/// Whether the API says that the proxies have let go of it.
async fn is_released(context: &Context) -> bool {
    let session = context.services.sessions.borrow().clone();
    let Some(session) = session else { return false };
    let request = Request::post(Kind::Allocation.path(&context.assignment.key) + "/release");
    let request = request.repeatable().timeout(LONGEST_RELEASE);
    // A server that refuses is of 0.1, or has lost the allocation and told the proxies so.
    !(session.client.send(request).await).is_err_and(|error| error.is_transient())
}
