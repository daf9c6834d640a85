//! What the kernel's routes say about an address. Nothing here sends a packet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use crate::host::Subnet;

pub(crate) fn is_own(address: IpAddr) -> bool {
    UdpSocket::bind((address, 0)).is_ok()
}

/// The address from which this machine would reach `remote`.
pub(crate) fn source_toward(remote: IpAddr) -> Option<IpAddr> {
    let any: IpAddr = if remote.is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((remote, 443)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// The IPv4 networks that lie behind one interface.
pub(crate) fn subnets_of(interface: &str) -> Vec<Subnet> {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap_or_default();
    let subnet = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let number = |index: usize| u32::from_str_radix(fields.get(index)?, 16).ok();
        let destination = Ipv4Addr::from(number(1)?.to_ne_bytes());
        let gateway = number(2)?;
        let mask = number(7)?;
        if fields[0] != interface || gateway != 0 {
            return None;
        }
        format!("{destination}/{}", mask.count_ones()).parse().ok()
    };
    routes.lines().filter_map(subnet).collect()
}
