//! Where containers' ports are published, and which addresses containers have.

use std::net::IpAddr;

use parking_lot::Mutex;

use crate::addresses::{is_own, source_toward, subnets_of};
use crate::drivers::docker::engine::Engine;
use crate::host::Subnet;

/// The interface of the network `bridge`, unless the engine was given another.
const USUAL_INTERFACE: &str = "docker0";

/// Where containers have their addresses.
pub(in crate::drivers::docker) struct Bridge(Mutex<Vec<Subnet>>);

impl Bridge {
    /// Until the engine has been asked.
    pub(in crate::drivers::docker) fn guess() -> Self {
        Self(Mutex::new(subnets_of(USUAL_INTERFACE)))
    }

    pub(in crate::drivers::docker) fn contains(&self, address: IpAddr) -> bool {
        self.0.lock().iter().any(|subnet| subnet.contains(address))
    }

    /// An engine may have no bridge at all.
    pub(in crate::drivers::docker) async fn refresh(&self, engine: &Engine) {
        let Ok(client) = engine.client() else { return };
        if let Ok(network) = client.inspect_network("bridge", None).await {
            let ranges = network.ipam.and_then(|addresses| addresses.config).unwrap_or_default();
            *self.0.lock() = ranges
                .into_iter()
                .filter_map(|range| range.subnet?.parse::<Subnet>().ok())
                .collect();
        }
    }
}

/// Behind a translating router the advertised address is not the machine's, and cannot be bound. What is sent to
/// it then arrives at the address that faces that router.
pub(in crate::drivers::docker) async fn address_for_ports(engine: &Engine, advertised: IpAddr) -> IpAddr {
    if is_own(advertised) || !engine.shares_our_network().await {
        return advertised;
    }
    source_toward(advertised).unwrap_or(advertised)
}
