//! What the rules look up. No text of a user's gets into them.

use std::net::{Ipv4Addr, SocketAddrV4};

use orch_api::{ObjectKey, Protocol, Uid};

use crate::uplink::Tenant;

/// Elements are replaced an owner at a time. No two owners may have the same one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Service(ObjectKey),
    Address(Ipv4Addr),
    Allocation(Uid),
    Tenants,
    Ingress,
    Machine,
}

/// One port of a service, as one tenant reaches it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frontend {
    pub tenant: Tenant,
    pub address: SocketAddrV4,
    pub protocol: Protocol,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Element {
    /// An allocation has this address here, and no other link may send from it.
    Attached(Ipv4Addr),
    /// What comes from this address is of this tenant.
    Source(Ipv4Addr, Tenant),
    /// The tenant may reach all ports of this address.
    Neighbour(Tenant, Ipv4Addr),
    /// The tenant is the ingress, and may reach this port over TCP.
    Routed(Tenant, SocketAddrV4),
    /// On the machine: the node itself has a [`Self::Routed`] for this port.
    RoutedFromNode(SocketAddrV4),
    /// How many backends it has, if more than one.
    Count(Frontend, usize),
    /// They are numbered from 0.
    Backend(Frontend, usize, SocketAddrV4),
    /// What comes through this door goes to this port of an allocation.
    Door(Protocol, SocketAddrV4, SocketAddrV4),
    /// On the machine: what comes to this port goes to this door. The unspecified address stands for all.
    Published(Protocol, SocketAddrV4, Ipv4Addr),
    /// On the machine: the router sees this user's processes come from this address.
    User(u32, Ipv4Addr),
    /// On the machine: this user has a [`Self::User`]. Older kernels cannot ask a map whether it has a key.
    Steered(u32),
    /// On the machine: the node itself may reach this address of a service.
    OpenToNode(Ipv4Addr),
    /// On the machine: a link to containers that are not on the service network.
    Bridge(String),
    /// On the machine: a link that did not forward before.
    Closed(String),
}

/// As nft reads it.
pub(super) struct Written {
    pub set: &'static str,
    pub key: String,
    pub value: Option<String>,
}

fn word(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Tcp => "tcp",
        Protocol::Udp => "udp",
    }
}

fn port_of(protocol: Protocol, address: &SocketAddrV4) -> String {
    format!("{} . {} . {}", address.ip(), word(protocol), address.port())
}

impl Frontend {
    fn key(&self) -> String {
        format!("{} . {}", self.tenant.0, port_of(self.protocol, &self.address))
    }
}

impl Element {
    pub(super) fn is_of_machine(&self) -> bool {
        matches!(
            self,
            Self::Published(..)
                | Self::User(..)
                | Self::Steered(_)
                | Self::OpenToNode(_)
                | Self::RoutedFromNode(_)
                | Self::Bridge(_)
                | Self::Closed(_)
        )
    }

    pub(super) fn written(&self) -> Written {
        let member = |set, key| Written { set, key, value: None };
        let entry = |set, key, value| Written {
            set,
            key,
            value: Some(value),
        };
        let target = |to: &SocketAddrV4| format!("{} . {}", to.ip(), to.port());
        match self {
            Self::Attached(address) => member("attached", format!("{:?} . {address}", super::rules::link_to(*address))),
            Self::Source(address, tenant) => entry("tenants", address.to_string(), tenant.0.to_string()),
            Self::Neighbour(tenant, address) => member("neighbours", format!("{} . {address}", tenant.0)),
            Self::Routed(tenant, to) => member("routed", format!("{} . {}", tenant.0, target(to))),
            Self::RoutedFromNode(to) => member("routed", target(to)),
            Self::Count(frontend, count) => entry("counts", frontend.key(), count.to_string()),
            Self::Backend(frontend, index, to) => {
                entry("backends", format!("{} . {index}", frontend.key()), target(to))
            }
            Self::Door(protocol, door, to) => entry("doors", port_of(*protocol, door), target(to)),
            Self::Published(protocol, at, door) if at.ip().is_unspecified() => entry(
                "everywhere",
                format!("{} . {}", word(*protocol), at.port()),
                door.to_string(),
            ),
            Self::Published(protocol, at, door) => entry("published", port_of(*protocol, at), door.to_string()),
            Self::User(uid, address) => entry("users", uid.to_string(), address.to_string()),
            Self::Steered(uid) => member("steered", uid.to_string()),
            Self::OpenToNode(address) => member("services", address.to_string()),
            Self::Bridge(link) => member("bridges", format!("{link:?}")),
            Self::Closed(link) => member("closed", format!("{link:?}")),
        }
    }
}
