//! The settings of the service network, and how its addresses are divided.

use std::net::Ipv4Addr;

use crate::Cidr;
use crate::kinds::prelude::*;

fields! {
    /// The network on which allocations and services have their addresses.
    pub struct ServiceNetwork {
        /// Where those addresses come from: a private block of /8 to /20. Default `10.48.0.0/12`.
        pub range: Option<Cidr>,
        /// Sends traffic between nodes as it is, and not through WireGuard. Default false.
        pub unencrypted: bool,
        /// Each node takes a new key when this changes.
        pub key_generation: u32,
    }
}

impl ServiceNetwork {
    /// The default lies between those of Kubernetes, k3s, Weave, Podman and the large clouds.
    pub fn range(&self) -> Cidr {
        self.range.unwrap_or(Cidr::around(Ipv4Addr::new(10, 48, 0, 0), 12))
    }

    /// The first eighth of the range, which is for services.
    pub fn service_block(&self) -> Cidr {
        Cidr::around(self.range().first(), self.range().prefix() + 3)
    }

    /// The rest, as the subnets that nodes can have.
    pub fn subnets(&self) -> impl ExactSizeIterator<Item = Cidr> + Clone + use<> {
        let range = self.range();
        let prefix = (range.prefix() + 8).clamp(22, 26);
        let offsets = (self.service_block().size()..range.size()).step_by(1 << (32 - prefix));
        offsets.map(move |offset| Cidr::around(range.nth(offset), prefix))
    }

    pub fn is_subnet(&self, block: Cidr) -> bool {
        let is_of_size = self.subnets().next().is_some_and(|one| one.prefix() == block.prefix());
        is_of_size && self.range().overlaps(block) && !self.service_block().overlaps(block)
    }

    pub(super) fn validate(&self, problems: &mut Problems) {
        let range = self.range();
        let field = "spec.network.range";
        problems.require(
            (8..=20).contains(&range.prefix()),
            field,
            "must have a size of /8 to /20",
        );
        let private = [
            "10.0.0.0/8",
            "172.16.0.0/12",
            "192.168.0.0/16",
            "100.64.0.0/10",
            "198.18.0.0/15",
        ];
        let holds_it = |block: Cidr| block.contains(range.first()) && block.prefix() <= range.prefix();
        problems.require(
            private.iter().flat_map(|block| block.parse()).any(holds_it),
            field,
            format_args!("must lie within one of {}", private.join(", ")),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_divided_between_services_and_nodes() {
        for (range, services, first_subnet, subnets) in [
            (None, "10.48.0.0/15", "10.50.0.0/22", 896),
            (Some("10.0.0.0/8"), "10.0.0.0/11", "10.32.0.0/22", 14_336),
            (Some("172.30.0.0/16"), "172.30.0.0/19", "172.30.32.0/24", 224),
            (Some("192.168.16.0/20"), "192.168.16.0/23", "192.168.18.0/26", 56),
        ] {
            let network = ServiceNetwork {
                range: range.map(|range| range.parse().unwrap()),
                ..ServiceNetwork::default()
            };
            assert_eq!(network.service_block().to_string(), services);
            assert_eq!(network.subnets().next().unwrap().to_string(), first_subnet);
            assert_eq!(network.subnets().len(), subnets);
        }
    }
}
