//! Answers for `orch.internal`, and passes other names on.

mod answers;
mod listeners;

use std::net::{Ipv4Addr, SocketAddr};

pub use self::answers::{ZONE, Zone};
pub use self::listeners::Resolver;

pub const RESOLV_CONF: &str = "/etc/resolv.conf";

/// As the C library reads it, which passes over what it does not understand.
pub fn machine_configuration() -> resolv_conf::Config {
    resolv_conf::Config::parse_with_errors(&std::fs::read(RESOLV_CONF).unwrap_or_default()).0
}

pub(crate) fn machine_resolvers() -> Vec<SocketAddr> {
    let named = machine_configuration().nameservers;
    let mut resolvers = Vec::from_iter(named.iter().take(3).map(|address| SocketAddr::new(address.into(), 53)));
    if resolvers.is_empty() {
        resolvers.push((Ipv4Addr::LOCALHOST, 53).into());
    }
    resolvers
}
