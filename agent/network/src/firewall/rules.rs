//! The rules, in nft's own language.

use std::net::Ipv4Addr;
use std::ops::Range;

use orch_api::wire::network::gateway_of;
use orch_api::{Cidr, ServiceNetwork};

use crate::uplink::{PROBE_PORT, Slot, Tenant, UPLINK};

pub(super) const ROUTER_TABLE: &str = "orch";
pub(crate) const TUNNEL: &str = "tunnel";

/// The router's end of an allocation's link.
pub(crate) fn link_to(address: Ipv4Addr) -> String {
    format!("task{:08x}", address.to_bits())
}

/// All that the rules depend on.
#[derive(Clone)]
pub(crate) struct Layout {
    pub slot: Slot,
    pub settings: ServiceNetwork,
    pub subnet: Cidr,
    /// Where the router reaches the ports that tasks have on the node.
    pub node: Ipv4Addr,
    /// The one of the machine's that [`Slot::loopback`] stands for.
    pub loopback: Ipv4Addr,
    /// The users that allocations run as, under any agent.
    pub task_users: Range<u32>,
}

/// Sends a connection to the backend whose number is in the packet's mark.
const TO_BACKEND: &str =
    "meta l4proto { tcp, udp } dnat ip to ct mark . ip daddr . meta l4proto . th dport . meta mark map @backends";

/// A chain that picks one of so many backends. nft can take a remainder only by a constant.
pub(super) fn picker(count: usize) -> String {
    format!(
        "add chain ip {ROUTER_TABLE} pick_{count}
        add rule ip {ROUTER_TABLE} pick_{count} meta mark set numgen random mod {count} {TO_BACKEND}
        add element ip {ROUTER_TABLE} pickers {{ {count} : jump pick_{count} }}
        "
    )
}

impl Layout {
    /// VXLAN believes whoever sends to its port, so no task may.
    fn guard_tunnels(&self, sender: &str) -> String {
        let ports = Slot::TUNNEL_PORTS;
        if self.settings.unencrypted {
            format!("{sender} udp dport {}-{} drop", ports.start(), ports.end())
        } else {
            String::new()
        }
    }

    /// A connection is judged where it begins, by the tenant in its mark. So what the tunnel brings is let through.
    pub(super) fn of_router(&self) -> String {
        let range = self.settings.range();
        let services = self.settings.service_block();
        let gateway = gateway_of(self.subnet);
        let node = self.node;
        let link = self.slot.block();
        let router = self.slot.router();
        let guard_tunnels = self.guard_tunnels(&format!("oifname {UPLINK}"));
        format!(
            r#"table ip {ROUTER_TABLE} {{
            set attached {{ type ifname . ipv4_addr; }}
            map tenants {{ type ipv4_addr : mark; }}
            set neighbours {{ type mark . ipv4_addr; }}
            set routed {{ type mark . ipv4_addr . inet_service; }}
            map counts {{ type mark . ipv4_addr . inet_proto . inet_service : mark; }}
            map pickers {{ type mark : verdict; }}
            map backends {{ type mark . ipv4_addr . inet_proto . inet_service . mark : ipv4_addr . inet_service; }}
            map doors {{ type ipv4_addr . inet_proto . inet_service : ipv4_addr . inet_service; }}

            chain forgery {{
                type filter hook prerouting priority raw;
                iifname "task*" iifname . ip saddr != @attached drop
                iifname "{UPLINK}" ip saddr {range} drop
                iifname "{TUNNEL}" ip saddr != {range} drop
            }}
            chain destination {{
                type nat hook prerouting priority dstnat;
                iifname "{TUNNEL}" ip daddr {gateway} udp dport {PROBE_PORT} accept
                iifname "{TUNNEL}" ip daddr {gateway} meta l4proto {{ tcp, udp }} dnat to {node}
                iifname "{UPLINK}" meta l4proto {{ tcp, udp }} dnat ip to ip daddr . meta l4proto . th dport map @doors
                ct mark set ip saddr map @tenants
                ip daddr != {services} accept
                meta mark set ct mark . ip daddr . meta l4proto . th dport map @counts meta mark vmap @pickers
                # The only backend, or the first if the one that was picked has just gone.
                meta mark set 0 {TO_BACKEND}
            }}
            chain passage {{
                type filter hook forward priority filter; policy drop;
                ip daddr {services} goto refuse
                # Nothing leaves unencrypted. A client that is a moment too early tries again.
                oifname "{UPLINK}" ip daddr {range} ct state new drop
                oifname "{UPLINK}" ip daddr {range} goto refuse
                ct state established,related accept
                ct state invalid goto refuse
                {guard_tunnels}
                ct status dnat accept
                iifname "{TUNNEL}" oifname "task*" accept
                ct mark . ip daddr @neighbours accept
                ct mark . ip daddr . tcp dport @routed accept
                iifname "task*" oifname "{UPLINK}" ip daddr != {link} accept
            }}
            chain refuse {{
                meta l4proto tcp reject with tcp reset
                reject
            }}
            chain probes {{
                type filter hook input priority filter;
                iifname != "{TUNNEL}" udp dport {PROBE_PORT} drop
            }}
            chain source {{
                type nat hook postrouting priority srcnat;
                oifname "{UPLINK}" snat to {router}
                ct mark != 0 ip saddr {link} snat to {gateway}
                # A task that is sent to itself would answer past the router.
                oifname . ip saddr @attached snat to {gateway}
            }}
        }}
        "#
        )
    }

    /// A process on the machine's network is known by its user. One that has no user of an allocation's is the node's.
    pub(super) fn of_machine(&self) -> String {
        let name = self.slot.name();
        let range = self.settings.range();
        let router = self.slot.router();
        let machine = self.slot.machine();
        let mark = self.slot.mark();
        let stand_in = self.slot.loopback();
        let loopback = self.loopback;
        let of_node = self.slot.address_of(Tenant::NODE).unwrap_or(machine);
        let tasks = format!("{}-{}", self.task_users.start, self.task_users.end - 1);
        let guard_tunnels = self.guard_tunnels(&format!("meta skuid {tasks}"));
        format!(
            r#"table ip {name} {{
            map published {{ type ipv4_addr . inet_proto . inet_service : ipv4_addr; }}
            map everywhere {{ type inet_proto . inet_service : ipv4_addr; }}
            map users {{ type uid : ipv4_addr; }}
            set steered {{ type uid; }}
            set services {{ type ipv4_addr; }}
            set routed {{ type ipv4_addr . inet_service; }}
            set bridges {{ type ifname; }}
            set closed {{ type ifname; }}

            chain publish {{
                meta l4proto {{ tcp, udp }} dnat ip to ip daddr . meta l4proto . th dport map @published
                meta l4proto {{ tcp, udp }} fib daddr type local dnat ip to meta l4proto . th dport map @everywhere
            }}
            chain arriving {{
                type nat hook prerouting priority -101;
                iifname "{name}" ip daddr {stand_in} dnat to {loopback}
                ip daddr != 127.0.0.0/8 jump publish
            }}
            chain sent {{
                type nat hook output priority -101;
                jump publish
            }}
            chain steer {{
                type route hook output priority mangle;
                {guard_tunnels}
                ip daddr != {range} accept
                ct state new meta skuid @steered ct mark set {mark}
                ct state new meta skuid != {tasks} ip daddr @services ct mark set {mark}
                ct state new meta skuid != {tasks} ip daddr . tcp dport @routed ct mark set {mark}
                ct mark {mark} meta mark set {mark}
            }}
            chain passage {{
                type filter hook forward priority -1;
                ct state established,related accept
                ct status dnat accept
                oifname "{name}" drop
                iifname "{name}" oifname @bridges drop
                iifname @closed oifname @closed drop
            }}
            chain source {{
                type nat hook postrouting priority 99;
                oifname "{name}" ip daddr {range} snat to meta skuid map @users
                oifname "{name}" ip daddr {range} meta skuid != {tasks} snat to {of_node}
                oifname "{name}" ip saddr 127.0.0.0/8 snat to {machine}
                ip saddr {router} masquerade
            }}
        }}
        "#
        )
    }
}
