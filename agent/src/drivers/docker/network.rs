//! Where containers' ports are published, and which addresses containers have.

use std::net::IpAddr;

use super::DockerDriver;
use crate::addresses::{is_own, source_toward};
use crate::host::Subnet;

/// The interface of the network `bridge`, unless the engine was given another.
pub(super) const USUAL_BRIDGE: &str = "docker0";

impl DockerDriver {
    /// Behind a translating router the advertised address is not the machine's, and cannot be bound. What is sent to
    /// it then arrives at the address that faces that router.
    pub(in crate::drivers) async fn address_behind(&self, advertised: IpAddr) -> IpAddr {
        if is_own(advertised) || !self.engine.shares_our_network().await {
            return advertised;
        }
        source_toward(advertised).unwrap_or(advertised)
    }

    pub(in crate::drivers) fn is_on_bridge(&self, address: IpAddr) -> bool {
        self.bridge.lock().iter().any(|subnet| subnet.contains(address))
    }

    /// An engine may have no bridge at all.
    pub(super) async fn look_at_bridge(&self) {
        let Ok(client) = self.engine.client() else { return };
        if let Ok(network) = client.inspect_network("bridge", None).await {
            let ranges = network.ipam.and_then(|addresses| addresses.config).unwrap_or_default();
            *self.bridge.lock() = ranges.into_iter().filter_map(|range| range.subnet?.parse::<Subnet>().ok()).collect();
        }
    }
}
