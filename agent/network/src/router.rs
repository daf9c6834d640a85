//! A node's router, as its agent changes it.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;
use std::path::{Path, PathBuf};

use netlink_packet_route::link::LinkAttribute;
use orch_api::wire::network::{Peer, gateway_of};
use orch_api::{Cidr, ServiceNetwork, Uid};

use crate::conntrack::{Flow, Flows};
use crate::error::{Result, Step};
use crate::firewall::{Element, Layout, Owner, Tables, Vigil, link_to};
use crate::forwarding;
use crate::keeper::{Keeper, Request};
use crate::key::PrivateKey;
use crate::links::{Links, Route};
use crate::namespace::{Namespace, tune};
use crate::tunnel::{Site, Terms, Tunnel};
use crate::uplink::{Slot, UPLINK, Uplink};

/// The allocation's end of its link.
const TASK_LINK: &str = "eth0";

/// What a router is made for. For another plan, open it again.
#[derive(Clone, PartialEq)]
pub struct Plan {
    pub settings: ServiceNetwork,
    pub subnet: Cidr,
    /// The one of the machine's at which tasks on its network are reached.
    pub node_address: IpAddr,
    pub mtu: u32,
    /// The users that allocations run as, under any agent.
    pub task_users: Range<u32>,
}

/// Dropping it leaves all as it is.
pub struct Router {
    pub plan: Plan,
    pub uplink: Uplink,
    pub keeper: Keeper,
    links: Links,
    tables: Tables,
    tunnel: Tunnel,
    vigil: Vigil,
}

impl Router {
    /// What an earlier run has left keeps working, and the first [`Self::commit`] replaces its rules.
    pub fn open(uplink: Uplink, mut keeper: Keeper, plan: Plan) -> Result<Self> {
        let slot = uplink.slot;
        let links = uplink.router.run(|| prepare(slot, &plan)).step("set up the router")?;
        let address = slot.router();
        keeper.ask(&Request::ServeDns { address }).step("serve DNS")?;
        let terms = Terms {
            is_encrypted: !plan.settings.unencrypted,
            is_over_ipv6: plan.node_address.is_ipv6(),
            subnet: plan.subnet,
            mtu: plan.mtu,
        };
        let site = Site {
            uplink: &uplink,
            links: &links,
            keeper: &mut keeper,
        };
        let tunnel = Tunnel::open(site, &terms).step("open the tunnel")?;
        let layout = Layout {
            slot,
            settings: plan.settings.clone(),
            subnet: plan.subnet,
            node: slot.reach(plan.node_address),
            loopback: match plan.node_address {
                IpAddr::V4(address) if address.is_loopback() => address,
                _ => Ipv4Addr::LOCALHOST,
            },
            task_users: plan.task_users.clone(),
        };
        Ok(Self {
            tables: Tables::new(layout, uplink.router.clone()),
            vigil: Vigil::begin().step("watch the firewall")?,
            plan,
            uplink,
            keeper,
            links,
            tunnel,
        })
    }

    pub fn describe_tunnel(&self) -> &'static str {
        self.tunnel.describe()
    }

    /// It takes effect at the next commit.
    pub fn set(&mut self, owner: Owner, elements: impl IntoIterator<Item = Element>) {
        self.tables.set(owner, elements);
    }

    /// Connections that are open stay with their backend, even if that is gone.
    pub fn commit(&mut self) -> Result<()> {
        let closing = self.tables.closing();
        self.tables.commit().step("load the rules")?;
        if closing.is_empty() {
            return Ok(());
        }
        // A sender of datagrams would stay with it for as long as it sends.
        self.cut(|flow| !flow.is_connected && closing.contains(&(flow.protocol, flow.destination, flow.server)))
    }

    pub fn cut(&self, is_over: impl Fn(&Flow) -> bool) -> Result<()> {
        let cut = || {
            let flows = Flows::of(&self.uplink.router)?;
            flows
                .list()?
                .into_iter()
                .filter(is_over)
                .try_for_each(|flow| flows.cut(flow))
        };
        cut().step("end the flows to an instance that has gone")
    }

    pub fn connect(&mut self, key: PrivateKey, peers: &BTreeMap<Cidr, Peer>) -> Result<()> {
        let site = Site {
            uplink: &self.uplink,
            links: &self.links,
            keeper: &mut self.keeper,
        };
        self.tunnel.connect(site, key, peers).step("connect to the other nodes")
    }

    /// Whether the machine's rules have been touched since this was last asked.
    pub fn is_disturbed(&self) -> bool {
        self.vigil.has_news()
    }

    /// Commits, and makes or mends all that is on the machine, where other programs change things too.
    pub fn repair(&mut self) -> Result<()> {
        let slot = self.uplink.slot;
        let closed = forwarding::closed_links(&self.uplink.folder).step("see whether the machine forwards")?;
        let bridges = forwarding::container_bridges().into_iter().map(Element::Bridge);
        self.set(Owner::Machine, bridges.chain(closed.into_iter().map(Element::Closed)));
        self.tables.inspect();
        self.commit()?;
        // Only now that the rules stand.
        route_machine(slot, &self.plan).step("route the machine's traffic")?;
        forwarding::allow(&slot.name()).step("have the machine forward")
    }

    /// Where an allocation's namespace can be opened, in a router's folder.
    pub fn path_of(folder: &Path, allocation: Uid) -> PathBuf {
        folder.join(allocation.to_string())
    }

    /// Gives an allocation its address in `given`, or else in the namespace that it has, or a new one. Returns whether
    /// that is another namespace than before.
    pub fn attach(&mut self, allocation: Uid, address: Ipv4Addr, given: Option<Namespace>) -> Result<bool> {
        let earlier = self.namespace_of(allocation);
        let is_new = !earlier
            .as_ref()
            .is_some_and(|earlier| given.as_ref().is_none_or(|given| given.is_same_as(earlier)));
        let namespace = given
            .or(earlier)
            .map_or_else(Namespace::new, Ok)
            .step("make the allocation's namespace")?;
        if is_new {
            self.links
                .remove(&link_to(address))
                .step("remove the allocation's old link")?;
        }
        self.adopt(allocation, address, &namespace).map(|()| is_new)
    }

    pub fn namespace_of(&self, allocation: Uid) -> Option<Namespace> {
        Namespace::open(&Self::path_of(&self.uplink.folder, allocation)).ok()
    }

    /// For a namespace in which tasks may be running. If it is linked, it stays so.
    pub fn adopt(&mut self, allocation: Uid, address: Ipv4Addr, namespace: &Namespace) -> Result<()> {
        let action = "give the allocation its address";
        self.plug(namespace, address).step(action)?;
        self.keeper.hold(&allocation.to_string(), Some(namespace)).step(action)
    }

    fn plug(&self, namespace: &Namespace, address: Ipv4Addr) -> io::Result<()> {
        let name = link_to(address);
        let gateway = gateway_of(self.plan.subnet);
        let mtu = || vec![LinkAttribute::Mtu(self.plan.mtu)];
        let inside = namespace.run(|| {
            // As in a container of Docker's. No port here is anyone else's.
            tune("ipv4/ip_unprivileged_port_start", "0")?;
            let _ = tune("ipv4/ping_group_range", "0 2147483647");
            Links::open()
        })?;
        if self.links.index(&name).is_err() {
            inside.remove(TASK_LINK)?;
            self.links.add_pair(&name, address, namespace, TASK_LINK)?;
        }
        self.links.put_route(Route {
            to: Cidr::around(address, 32),
            link: self.links.bring_up(&name, mtu())?,
            source: Some(gateway),
            ..Route::default()
        })?;
        inside.bring_up("lo", Vec::new())?;
        let link = inside.bring_up(TASK_LINK, mtu())?;
        inside.put_address(link, address, 32)?;
        inside.put_route(Route {
            link,
            via: Some(gateway),
            ..Route::default()
        })
    }

    pub fn detach(&mut self, allocation: Uid, address: Ipv4Addr) -> Result<()> {
        let action = "take back the allocation's address";
        // A process that has escaped its task may keep the namespace alive.
        self.links.remove(&link_to(address)).step(action)?;
        self.keeper.hold(&allocation.to_string(), None).step(action)
    }
}

/// In the router's namespace, which may have inherited any of the machine's settings.
fn prepare(slot: Slot, plan: &Plan) -> io::Result<Links> {
    tune("ipv4/ip_forward", "1")?;
    for scope in ["all", "default", UPLINK] {
        for name in [
            "rp_filter",
            "send_redirects",
            "accept_redirects",
            "arp_ignore",
            "arp_filter",
            "route_localnet",
        ] {
            tune(&format!("ipv4/conf/{scope}/{name}"), "0")?;
        }
        let _ = tune(&format!("ipv6/conf/{scope}/disable_ipv6"), "1");
    }
    // A refusal must come at once, however many there are.
    tune("ipv4/icmp_ratemask", "0")?;

    let links = Links::open()?;
    links.put_address(links.bring_up("lo", Vec::new())?, gateway_of(plan.subnet), 32)?;
    let link = links.bring_up(UPLINK, vec![LinkAttribute::Mtu(plan.mtu)])?;
    links.put_address(link, slot.router(), 30)?;
    links.put_route(Route {
        link,
        via: Some(slot.machine()),
        ..Route::default()
    })?;
    Ok(links)
}

fn route_machine(slot: Slot, plan: &Plan) -> io::Result<()> {
    let name = slot.name();
    // For a port that is published on loopback. The router forwards nothing to such an address.
    tune(&format!("ipv4/conf/{name}/route_localnet"), "1")?;
    // Loose, since the way back may be through another agent's uplink. It outranks a strict `all`.
    tune(&format!("ipv4/conf/{name}/rp_filter"), "2")?;
    let links = Links::open()?;
    let link = links.bring_up(&name, vec![LinkAttribute::Mtu(plan.mtu)])?;
    links.put_address(link, slot.machine(), 30)?;
    let range = plan.settings.range();
    for (to, table) in [(slot.block(), None), (range, None), (range, Some(slot.mark()))] {
        links.put_route(Route {
            to,
            link,
            via: Some(slot.router()),
            source: None,
            metric: slot.number(),
            table,
        })?;
    }
    links.put_rule(slot.mark())
}
