//! The links, addresses and routes of one namespace. Each change can be repeated.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use netlink_packet_core::{NLM_F_CREATE, NLM_F_DUMP, NLM_F_EXCL, NLM_F_REPLACE};
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage};
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteFlags, RouteHeader, RouteMessage, RouteProtocol, RouteType,
};
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use netlink_sys::protocols::NETLINK_ROUTE;
use orch_api::Cidr;
use rustix::io::Errno;

use crate::namespace::Namespace;
use crate::netlink::Netlink;

/// Before the main table, and before the rules with which a VPN takes all traffic.
const RULE_PRIORITY: u32 = 90;

pub(crate) struct Links(Netlink);

#[derive(Clone, Copy, Default)]
pub(crate) struct Route {
    pub to: Cidr,
    pub link: u32,
    /// It need not lie in a network of the link.
    pub via: Option<Ipv4Addr>,
    pub source: Option<Ipv4Addr>,
    pub metric: u32,
    /// None for the main one.
    pub table: Option<u32>,
}

/// A hardware address that follows from an IP address, so that nobody need be told it.
pub(crate) fn hardware_address(address: Ipv4Addr) -> Vec<u8> {
    [&[0x02, 0x6f][..], &address.octets()].concat()
}

fn link(attributes: Vec<LinkAttribute>) -> LinkMessage {
    let mut message = LinkMessage::default();
    message.attributes = attributes;
    message
}

fn named(name: &str) -> LinkAttribute {
    LinkAttribute::IfName(name.into())
}

impl Links {
    pub(crate) fn open() -> io::Result<Self> {
        Netlink::open(NETLINK_ROUTE).map(Self)
    }

    fn put(&self, message: Message) -> io::Result<()> {
        self.0.ask(message, NLM_F_CREATE | NLM_F_REPLACE).map(drop)
    }

    /// What is not there is gone already.
    fn delete(&self, message: Message) -> io::Result<()> {
        match self.0.ask(message, 0) {
            Err(error)
                if matches!(
                    Errno::from_io_error(&error),
                    Some(Errno::NODEV | Errno::NOENT | Errno::SRCH)
                ) =>
            {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    pub(crate) fn index(&self, name: &str) -> io::Result<u32> {
        Ok(rustix::net::netdevice::name_to_index(&self.0.0, name)?)
    }

    pub(crate) fn name(&self, index: u32) -> io::Result<String> {
        Ok(rustix::net::netdevice::index_to_name(&self.0.0, index)?)
    }

    fn attributes(&self, name: &str) -> Vec<LinkAttribute> {
        match self
            .0
            .ask(Message::GetLink(link(vec![named(name)])), 0)
            .unwrap_or_default()
            .pop()
        {
            Some(Message::NewLink(found)) => found.attributes,
            _ => Vec::new(),
        }
    }

    pub(crate) fn mtu(&self, name: &str) -> Option<u32> {
        self.attributes(name).into_iter().find_map(|attribute| match attribute {
            LinkAttribute::Mtu(mtu) => Some(mtu),
            _ => None,
        })
    }

    pub(crate) fn kind(&self, name: &str) -> Option<InfoKind> {
        let mut details = self.attributes(name).into_iter().flat_map(|attribute| match attribute {
            LinkAttribute::LinkInfo(details) => details,
            _ => Vec::new(),
        });
        details.find_map(|detail| match detail {
            LinkInfo::Kind(kind) => Some(kind),
            _ => None,
        })
    }

    /// A pair of links, of which the second is in `other`. It fails if the name is taken.
    pub(crate) fn add_pair(
        &self,
        name: &str,
        address: Ipv4Addr,
        other: &Namespace,
        other_name: &str,
    ) -> io::Result<()> {
        let peer = link(vec![named(other_name), LinkAttribute::NetNsFd(other.descriptor())]);
        let details = vec![
            LinkInfo::Kind(InfoKind::Veth),
            LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer))),
        ];
        // systemd would replace a hardware address that the kernel has chosen.
        let hardware = LinkAttribute::Address(hardware_address(address));
        self.add(vec![named(name), hardware, LinkAttribute::LinkInfo(details)])
    }

    /// A tunnel whose link is in `inside`, and whose socket is here.
    pub(crate) fn add_tunnel(&self, name: &str, inside: &Namespace, details: Vec<LinkInfo>) -> io::Result<()> {
        let place = LinkAttribute::NetNsFd(inside.descriptor());
        self.add(vec![named(name), place, LinkAttribute::LinkInfo(details)])
    }

    fn add(&self, attributes: Vec<LinkAttribute>) -> io::Result<()> {
        self.0
            .ask(Message::NewLink(link(attributes)), NLM_F_CREATE | NLM_F_EXCL)
            .map(drop)
    }

    /// Returns its index.
    pub(crate) fn bring_up(&self, name: &str, settings: Vec<LinkAttribute>) -> io::Result<u32> {
        let index = self.index(name)?;
        let mut message = link(settings);
        message.header.index = index;
        message.header.flags = LinkFlags::Up;
        message.header.change_mask = LinkFlags::Up;
        self.0.ask(Message::SetLink(message), 0).map(|_| index)
    }

    pub(crate) fn remove(&self, name: &str) -> io::Result<()> {
        self.delete(Message::DelLink(link(vec![named(name)])))
    }

    pub(crate) fn put_address(&self, link: u32, address: Ipv4Addr, prefix: u8) -> io::Result<()> {
        let mut message = AddressMessage::default();
        message.header.family = AddressFamily::Inet;
        message.header.prefix_len = prefix;
        message.header.index = link;
        message.attributes = vec![
            AddressAttribute::Local(address.into()),
            AddressAttribute::Address(address.into()),
        ];
        self.put(Message::NewAddress(message))
    }

    /// Each with the index of its link.
    pub(crate) fn addresses(&self) -> io::Result<Vec<(IpAddr, u32)>> {
        let mut all = Vec::new();
        for answer in self.0.ask(Message::GetAddress(AddressMessage::default()), NLM_F_DUMP)? {
            let Message::NewAddress(found) = answer else { continue };
            for attribute in found.attributes {
                if let AddressAttribute::Address(address) | AddressAttribute::Local(address) = attribute {
                    all.push((address, found.header.index));
                }
            }
        }
        Ok(all)
    }

    pub(crate) fn put_route(&self, route: Route) -> io::Result<()> {
        self.put(Message::NewRoute(route.message()))
    }

    pub(crate) fn remove_route(&self, route: Route) -> io::Result<()> {
        self.delete(Message::DelRoute(route.message()))
    }

    /// Those of every table, with only their destination and link.
    pub(crate) fn routes(&self) -> io::Result<Vec<Route>> {
        let mut query = RouteMessage::default();
        query.header.address_family = AddressFamily::Inet;
        let mut all = Vec::new();
        for answer in self.0.ask(Message::GetRoute(query), NLM_F_DUMP)? {
            let Message::NewRoute(found) = answer else { continue };
            let mut route = Route::default();
            for attribute in found.attributes {
                match attribute {
                    RouteAttribute::Destination(RouteAddress::Inet(first)) => {
                        route.to = Cidr::around(first, found.header.destination_prefix_length);
                    }
                    RouteAttribute::Oif(link) => route.link = link,
                    _ => {}
                }
            }
            all.push(route);
        }
        Ok(all)
    }

    /// Has packets with this mark routed by the table of the same number.
    pub(crate) fn put_rule(&self, mark: u32) -> io::Result<()> {
        match self.0.ask(Message::NewRule(rule(mark)), NLM_F_CREATE | NLM_F_EXCL) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    pub(crate) fn remove_rule(&self, mark: u32) -> io::Result<()> {
        self.delete(Message::DelRule(rule(mark)))
    }

    /// Tells a VXLAN link at which endpoint a gateway is.
    pub(crate) fn put_far_end(&self, link: u32, gateway: Ipv4Addr, endpoint: SocketAddr) -> io::Result<()> {
        let [neighbour, forwarding] = far_end(link, gateway, endpoint);
        self.put(Message::NewNeighbour(neighbour))?;
        self.put(Message::NewNeighbour(forwarding))
    }

    pub(crate) fn remove_far_end(&self, link: u32, gateway: Ipv4Addr, endpoint: SocketAddr) -> io::Result<()> {
        let [neighbour, forwarding] = far_end(link, gateway, endpoint);
        self.delete(Message::DelNeighbour(neighbour))?;
        self.delete(Message::DelNeighbour(forwarding))
    }
}

impl Route {
    fn message(self) -> RouteMessage {
        let mut message = RouteMessage::default();
        message.header.address_family = AddressFamily::Inet;
        message.header.destination_prefix_length = self.to.prefix();
        message.header.protocol = RouteProtocol::Static;
        message.header.kind = RouteType::Unicast;
        message.header.flags.set(RouteFlags::Onlink, self.via.is_some());
        message.attributes = vec![
            RouteAttribute::Destination(RouteAddress::Inet(self.to.first())),
            RouteAttribute::Oif(self.link),
            RouteAttribute::Priority(self.metric),
            RouteAttribute::Table(self.table.unwrap_or(RouteHeader::RT_TABLE_MAIN.into())),
        ];
        message
            .attributes
            .extend(self.via.map(RouteAddress::Inet).map(RouteAttribute::Gateway));
        message
            .attributes
            .extend(self.source.map(RouteAddress::Inet).map(RouteAttribute::PrefSource));
        message
    }
}

fn rule(mark: u32) -> RuleMessage {
    let mut message = RuleMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.action = RuleAction::ToTable;
    message.attributes = vec![
        RuleAttribute::Priority(RULE_PRIORITY),
        RuleAttribute::FwMark(mark),
        RuleAttribute::Table(mark),
    ];
    message
}

/// From the gateway to its hardware address, and from that to the endpoint.
fn far_end(link: u32, gateway: Ipv4Addr, endpoint: SocketAddr) -> [NeighbourMessage; 2] {
    let entry = |family, destination| {
        let mut message = NeighbourMessage::default();
        message.header.family = family;
        message.header.ifindex = link;
        message.header.state = NeighbourState::Permanent;
        message.attributes = vec![
            NeighbourAttribute::Destination(match destination {
                IpAddr::V4(address) => NeighbourAddress::Inet(address),
                IpAddr::V6(address) => NeighbourAddress::Inet6(address),
            }),
            NeighbourAttribute::LinkLayerAddress(hardware_address(gateway)),
        ];
        message
    };
    let mut forwarding = entry(AddressFamily::Bridge, endpoint.ip());
    forwarding.header.flags = NeighbourFlags::Own;
    forwarding.attributes.push(NeighbourAttribute::Port(endpoint.port()));
    [entry(AddressFamily::Inet, gateway.into()), forwarding]
}
