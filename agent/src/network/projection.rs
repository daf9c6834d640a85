//! Tells a router what has changed: its rules, its names, its ports and its peers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::{Duration, Instant};

use orch_agent_core::network::{Target, Topic};
use orch_api::wire::network::Peer;
use orch_api::{Cidr, ObjectKey, Text, Uid};
use orch_network::keeper::{self, Request};
use orch_network::{Element, Frontend, NetworkError, Owner, Router, Step, Tenant};

use super::guest::Guest;
use super::ingress::Openings;
use super::knowledge::Knowledge;

/// How long the last packets of an allocation that is gone may take. Then its connections are cut, so that a client of
/// a dead node need not wait for its own timeout.
const LAST_PACKETS: Duration = Duration::from_secs(1);

pub(super) struct Projection {
    pub router: Router,
    /// Where ports are published that name no network.
    publish_on: IpAddr,
    fallback: Option<SocketAddr>,
    /// None until the router has been told everything.
    tenants: Option<BTreeMap<Tenant, BTreeSet<Text>>>,
    openings: Openings,
    /// With those that have just ceased to be.
    peers: BTreeMap<Cidr, Peer>,
    /// Everywhere that connections to each allocation have been sent.
    targets: BTreeMap<Uid, BTreeSet<SocketAddrV4>>,
    /// When to cut the connections to these, and to drop the peers that are no more.
    departures: VecDeque<(Instant, BTreeSet<SocketAddrV4>)>,
}

impl Projection {
    pub(super) fn new(router: Router, publish_on: Option<IpAddr>, fallback: Option<SocketAddr>) -> Self {
        Self {
            publish_on: publish_on.unwrap_or(router.plan.node_address),
            router,
            fallback,
            tenants: None,
            openings: Openings::default(),
            peers: BTreeMap::new(),
            targets: BTreeMap::new(),
            departures: VecDeque::new(),
        }
    }

    pub(super) fn update(&mut self, known: &mut Knowledge) -> Result<(), NetworkError> {
        let is_first = self.tenants.is_none();
        if is_first {
            known.touched_guests.extend(known.guests.keys());
        }
        let guests = std::mem::take(&mut known.touched_guests);
        if is_first || !guests.is_empty() || known.touched.contains(&Topic::Proxies) {
            self.update_guests(known, &guests);
        }
        let topics = std::mem::take(&mut known.touched);
        let mut names = Vec::new();
        for topic in &topics {
            match topic {
                Topic::Service(service) => {
                    self.update_service(known, service);
                    self.openings.update_service(&known.directory, service);
                    let ports = known.directory.service_ports(service).into_iter().map(SocketAddr::from);
                    names.push((format!("{}.{}", service.name, service.namespace), ports.collect()));
                }
                Topic::Instance(name) => names.push((name.clone(), instance_addresses(known, name))),
                Topic::Address(address) => self.update_address(known, *address),
                Topic::Allocation(allocation) if known.directory.member(*allocation).is_none() => {
                    let targets = self.targets.remove(allocation).unwrap_or_default();
                    self.departures.push_back((Instant::now() + LAST_PACKETS, targets));
                }
                Topic::Allocation(_) | Topic::Node(_) | Topic::Proxies => {}
            }
        }
        if let Some(elements) = self.openings.take_elements() {
            self.router.set(Owner::Ingress, elements);
        }
        if is_first || topics.iter().any(|topic| matches!(topic, Topic::Node(_))) {
            self.update_peers(known);
        }
        self.see_off(known)?;
        // The way is open before a rule leads there, and the rule stands before its name resolves.
        if let Some(key) = known.lease.key_in_use() {
            self.router.connect(key, &self.peers)?;
        }
        if is_first {
            self.router.repair()?;
            self.publish_all(known)?;
        }
        self.router.commit()?;
        if is_first || !names.is_empty() {
            let request = Request::Names {
                reset: is_first,
                names,
                fallback: self.fallback,
            };
            self.router.keeper.ask(&request).step("tell the keeper the names")?;
        }
        Ok(())
    }

    fn update_guests(&mut self, known: &mut Knowledge, guests: &BTreeSet<Uid>) {
        let tenants = known.tenants();
        if self.openings.set_tenants(&known.directory, &tenants) || self.tenants.as_ref() != Some(&tenants) {
            let slot = self.router.uplink.slot;
            let sources = tenants
                .keys()
                .filter_map(|&tenant| Some(Element::Source(slot.address_of(tenant)?, tenant)));
            self.router.set(Owner::Tenants, sources);
            self.tenants = Some(tenants);
            known.touched.extend(known.directory.topics());
        }
        for &allocation in guests {
            let guest = known.guests.get(&allocation);
            let address = known.address_of(allocation);
            let elements = guest.map(|guest| self.elements_of(guest, address)).unwrap_or_default();
            self.router.set(Owner::Allocation(allocation), elements);
            if let (Some(guest), Some(address)) = (guest, address) {
                known
                    .touched
                    .extend([Topic::Address(address), Topic::Instance(guest.full_name())]);
            }
        }
    }

    fn elements_of(&self, guest: &Guest, address: Option<Ipv4Addr>) -> Vec<Element> {
        let tenant = Tenant(guest.tenant);
        let on_node = guest.user.zip(self.router.uplink.slot.address_of(tenant));
        let mut elements = Vec::from_iter(
            on_node
                .into_iter()
                .flat_map(|(user, address)| [Element::User(user, address), Element::Steered(user)]),
        );
        let Some(address) = address else { return elements };
        elements.extend([Element::Attached(address), Element::Source(address, tenant)]);
        for (port, published) in guest.ports.iter().zip(self.published(guest)) {
            let target = SocketAddrV4::new(address, port.own_number);
            elements.push(Element::Door(port.protocol, published.door, target));
            let on_machine = match published.address.ip() {
                IpAddr::V4(address) => address,
                IpAddr::V6(address) if address.is_unspecified() => Ipv4Addr::UNSPECIFIED,
                // The keeper relays it.
                IpAddr::V6(_) => continue,
            };
            let on_machine = SocketAddrV4::new(on_machine, port.number);
            elements.push(Element::Published(port.protocol, on_machine, *published.door.ip()));
        }
        elements
    }

    fn published(&self, guest: &Guest) -> Vec<keeper::PublishedPort> {
        let ports = guest.ports.iter().map(|port| keeper::PublishedPort {
            protocol: port.protocol,
            address: SocketAddr::new(port.address.unwrap_or(self.publish_on), port.number),
            door: SocketAddrV4::new(self.router.uplink.slot.door(port.door), port.number),
        });
        ports.collect()
    }

    /// It fails if another program has one of the ports.
    pub(super) fn publish(&mut self, allocation: Uid, guest: &Guest) -> Result<(), NetworkError> {
        let ports = self.published(guest);
        self.router
            .keeper
            .ask(&Request::Publish { allocation, ports })
            .step("publish its port")
    }

    fn publish_all(&mut self, known: &Knowledge) -> Result<(), NetworkError> {
        let allocations = known.guests.keys().copied().collect();
        self.router
            .keeper
            .ask(&Request::Retain { allocations })
            .step("free the ports")?;
        for (allocation, guest) in known.guests.iter().filter(|(_, guest)| !guest.ports.is_empty()) {
            if let Err(error) = self.publish(*allocation, guest) {
                tracing::warn!("{}: {error}", guest.full_name());
            }
        }
        Ok(())
    }

    fn update_service(&mut self, known: &Knowledge, service: &ObjectKey) {
        let slot = self.router.uplink.slot;
        let mut elements = Vec::new();
        for (&tenant, namespaces) in self.tenants.iter().flatten() {
            let Some(address) = known.directory.service_address(service) else {
                break;
            };
            let mut frontends = BTreeMap::<_, BTreeSet<_>>::new();
            for backend in known.directory.backends(service, namespaces) {
                let target = match backend.target {
                    Target::Inside(target) => target,
                    Target::OnThisNode(port) => SocketAddrV4::new(slot.reach(self.router.plan.node_address), port),
                    Target::Outside(SocketAddr::V4(target)) => {
                        SocketAddrV4::new(slot.reach((*target.ip()).into()), target.port())
                    }
                    Target::Outside(SocketAddr::V6(_)) => continue,
                };
                let frontend = Frontend {
                    tenant,
                    address: SocketAddrV4::new(address, backend.cluster_port),
                    protocol: backend.protocol,
                };
                frontends.entry(frontend).or_default().insert(target);
                self.targets.entry(backend.allocation).or_default().insert(target);
            }
            if tenant == Tenant::NODE && !frontends.is_empty() {
                elements.push(Element::OpenToNode(address));
            }
            for (frontend, targets) in frontends {
                elements.extend((targets.len() > 1).then_some(Element::Count(frontend, targets.len())));
                elements.extend(
                    targets
                        .into_iter()
                        .enumerate()
                        .map(|(index, to)| Element::Backend(frontend, index, to)),
                );
            }
        }
        self.router.set(Owner::Service(service.clone()), elements);
    }

    fn update_address(&mut self, known: &Knowledge, address: Ipv4Addr) {
        let namespace = if self.router.plan.subnet.contains(address) {
            let mut guests = known.guests.iter();
            guests
                .find(|(allocation, _)| known.address_of(**allocation) == Some(address))
                .map(|(_, it)| &it.namespace)
        } else {
            known.directory.namespace_at(address)
        };
        let tenants = self.tenants.iter().flatten();
        let neighbours = tenants.filter(|(_, own)| namespace.is_some_and(|namespace| own.contains(namespace)));
        self.router.set(
            Owner::Address(address),
            neighbours.map(|(tenant, _)| Element::Neighbour(*tenant, address)),
        );
    }

    fn update_peers(&mut self, known: &Knowledge) {
        let present = present_peers(known);
        let keys = BTreeSet::from_iter(present.values().map(|peer| &peer.public_key));
        self.peers
            .retain(|subnet, peer| !present.contains_key(subnet) && !keys.contains(&peer.public_key));
        if !self.peers.is_empty() {
            self.departures
                .push_back((Instant::now() + LAST_PACKETS, BTreeSet::new()));
        }
        self.peers.extend(present);
    }

    fn see_off(&mut self, known: &Knowledge) -> Result<(), NetworkError> {
        let due = self.departures.partition_point(|(at, _)| *at <= Instant::now());
        if due == 0 {
            return Ok(());
        }
        let mut gone = BTreeSet::from_iter(self.departures.drain(..due).flat_map(|(_, targets)| targets));
        self.peers = present_peers(known);
        // It has come back, or its successor has its port.
        for target in self.targets.values().flatten() {
            gone.remove(target);
        }
        if gone.is_empty() {
            return Ok(());
        }
        let services = self.router.plan.settings.service_block();
        self.router
            .cut(|flow| services.contains(*flow.destination.ip()) && gone.contains(&flow.server))
    }
}

fn present_peers(known: &Knowledge) -> BTreeMap<Cidr, Peer> {
    let is_usable = |peer: &&Peer| {
        known.subnet() != Some(peer.subnet) && known.directory.settings().is_some_and(|it| it.is_subnet(peer.subnet))
    };
    let peers = known.directory.peers().map(|(_, peer)| peer).filter(is_usable);
    peers.map(|peer| (peer.subnet, peer.clone())).collect()
}

/// A task finds its own name from its start, before the cluster has heard of its address.
fn instance_addresses(known: &Knowledge, name: &str) -> Vec<SocketAddr> {
    let is_unheard = |allocation: Uid| {
        known
            .directory
            .member(allocation)
            .is_none_or(|member| member.address.is_none())
    };
    let is_named = |guest: &Guest| name.starts_with(&guest.name) && guest.full_name() == name;
    let mut guests = known
        .guests
        .iter()
        .filter(|(allocation, guest)| is_named(guest) && is_unheard(**allocation));
    let addresses = match guests.find_map(|(allocation, _)| known.address_of(*allocation)) {
        Some(address) => vec![address.into()],
        None => known.directory.instance_addresses(name),
    };
    addresses
        .into_iter()
        .map(|address| SocketAddr::new(address, 0))
        .collect()
}
