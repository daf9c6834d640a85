//! The router's way to the other nodes.

mod kernel;

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv6Addr;

use netlink_packet_route::link::{InfoData, InfoKind, InfoVxlan, LinkAttribute, LinkInfo};
use orch_api::Cidr;
use orch_api::wire::network::{Peer, gateway_of};
use rustix::io::Errno;

use crate::firewall::TUNNEL;
use crate::keeper::{Keeper, Request};
use crate::key::PrivateKey;
use crate::links::{Links, Route, hardware_address};
use crate::uplink::Uplink;

/// "orc" in ASCII.
const VXLAN_ID: u32 = 0x6f_7263;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    KernelWireGuard,
    /// The keeper has a TUN device.
    UserWireGuard,
    Vxlan,
}

pub(crate) struct Terms {
    pub is_encrypted: bool,
    pub is_over_ipv6: bool,
    pub subnet: Cidr,
    pub mtu: u32,
}

pub(crate) struct Tunnel {
    kind: Kind,
    link: u32,
    subnet: Cidr,
    key: Option<PrivateKey>,
    /// By their subnets.
    peers: BTreeMap<Cidr, Peer>,
}

/// What a tunnel is changed through.
pub(crate) struct Site<'a> {
    pub uplink: &'a Uplink,
    /// Those of the router.
    pub links: &'a Links,
    pub keeper: &'a mut Keeper,
}

impl Tunnel {
    /// One that an earlier run has left carries on, if it is of the right kind.
    pub(crate) fn open(Site { uplink, links, keeper }: Site, terms: &Terms) -> io::Result<Self> {
        let found = match links.kind(TUNNEL) {
            Some(InfoKind::Wireguard) => Some(Kind::KernelWireGuard),
            Some(InfoKind::Tun) => Some(Kind::UserWireGuard),
            Some(InfoKind::Vxlan) => Some(Kind::Vxlan),
            _ => None,
        };
        let port = uplink.slot.tunnel_port();
        let kind = match found {
            Some(kind) if (kind != Kind::Vxlan) == terms.is_encrypted => kind,
            _ => {
                links.remove(TUNNEL)?;
                keeper.ask(&Request::CloseTunnel)?;
                make(uplink, keeper, terms, port)?
            }
        };
        let mut settings = vec![LinkAttribute::Mtu(terms.mtu)];
        if kind == Kind::Vxlan {
            settings.push(LinkAttribute::Address(hardware_address(gateway_of(terms.subnet))));
        }
        Ok(Self {
            kind,
            link: links.bring_up(TUNNEL, settings)?,
            subnet: terms.subnet,
            key: None,
            peers: BTreeMap::new(),
        })
    }

    pub(crate) fn describe(&self) -> &'static str {
        match self.kind {
            Kind::KernelWireGuard => "WireGuard in the kernel",
            Kind::UserWireGuard => "WireGuard in user space",
            Kind::Vxlan => "VXLAN, without encryption",
        }
    }

    /// The sessions with the peers that stay as they are go on.
    pub(crate) fn connect(&mut self, site: Site, key: PrivateKey, peers: &BTreeMap<Cidr, Peer>) -> io::Result<()> {
        let Site { uplink, links, keeper } = site;
        if self.key == Some(key) && self.peers == *peers {
            return Ok(());
        }
        let route = |subnet| Route {
            to: subnet,
            link: self.link,
            via: (self.kind == Kind::Vxlan).then(|| gateway_of(subnet)),
            source: Some(gateway_of(self.subnet)),
            ..Route::default()
        };
        for stale in links
            .routes()?
            .iter()
            .filter(|it| it.link == self.link && !peers.contains_key(&it.to))
        {
            links.remove_route(route(stale.to))?;
            if let (Kind::Vxlan, Some(peer)) = (self.kind, self.peers.get(&stale.to)) {
                links.remove_far_end(self.link, gateway_of(peer.subnet), peer.endpoint)?;
            }
        }
        let changed = Vec::from_iter(peers.values().filter(|peer| self.peers.get(&peer.subnet) != Some(peer)));
        for peer in &changed {
            links.put_route(route(peer.subnet))?;
        }
        match self.kind {
            Kind::KernelWireGuard => {
                let port = uplink.slot.tunnel_port();
                uplink.router.run(|| kernel::configure(key, port, peers, &changed))?;
            }
            Kind::UserWireGuard => keeper.ask(&Request::Connect {
                key,
                peers: peers.values().cloned().collect(),
            })?,
            Kind::Vxlan => {
                for peer in changed {
                    match links.put_far_end(self.link, gateway_of(peer.subnet), peer.endpoint) {
                        // It has IPv4 where this node has IPv6, or the reverse, which must not cut off the rest.
                        Err(error) if Errno::from_io_error(&error) == Some(Errno::AFNOSUPPORT) => {}
                        outcome => outcome?,
                    }
                }
            }
        }
        self.key = Some(key);
        self.peers.clone_from(peers);
        Ok(())
    }
}

fn make(uplink: &Uplink, keeper: &mut Keeper, terms: &Terms, port: u16) -> io::Result<Kind> {
    let add = |details| Links::open()?.add_tunnel(TUNNEL, &uplink.router, details);
    if !terms.is_encrypted {
        let mut settings = vec![
            InfoVxlan::Id(VXLAN_ID),
            InfoVxlan::Port(port),
            InfoVxlan::Learning(false),
        ];
        settings.extend(terms.is_over_ipv6.then_some(InfoVxlan::Local6(Ipv6Addr::UNSPECIFIED)));
        add(vec![
            LinkInfo::Kind(InfoKind::Vxlan),
            LinkInfo::Data(InfoData::Vxlan(settings)),
        ])?;
        return Ok(Kind::Vxlan);
    }
    match add(vec![LinkInfo::Kind(InfoKind::Wireguard)]) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::OPNOTSUPP) => {
            keeper.ask(&Request::OpenTunnel { port })?;
            Ok(Kind::UserWireGuard)
        }
        outcome => outcome.map(|()| Kind::KernelWireGuard),
    }
}
