//! The parts of a group that say how it is reached.

use std::collections::BTreeMap;

use crate::Scalar;
use crate::kinds::prelude::*;

fields! {
    /// The network of a group's containers.
    pub struct Network {
        /// `bridge` (default) gives the containers a network of their own; `host` gives them the node's.
        pub mode: NetworkMode,
        /// The containers' host name. Default: Docker's.
        pub hostname: String,
        /// How the containers resolve names. Default: as Docker has them do.
        pub dns: DnsSettings,
    }

    pub struct DnsSettings {
        /// Name servers, as IP addresses.
        pub servers: Vec<String>,
        /// Search domains.
        pub searches: Vec<String>,
    }

    /// A port on the node.
    pub struct Port {
        /// Required, and unique within the group. Up to 63 letters, digits, `-` and `_`.
        pub name: String,
        /// The number on the node. One below 1024 takes a right. Default: a free one.
        pub r#static: Option<u16>,
        /// The number inside a container on a bridge network. Default: the number on the node.
        pub container_port: Option<u16>,
        /// `tcp`, `udp` or both. Default `[tcp]`.
        pub protocols: Vec<Protocol>,
        /// A network that the agent names with `--host-network`. Default: the node's advertised address.
        pub host_network: String,
    }

    /// A name under which healthy instances can be found.
    pub struct Service {
        /// Required. With its variables replaced, up to 63 lower-case letters, digits and inner `-`.
        pub name: String,
        /// Required. The name of a port of the group.
        pub port: String,
        /// A list for those who find it, such as Traefik.
        pub tags: Vec<String>,
        /// A map for those who find it.
        pub meta: BTreeMap<String, Scalar>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum NetworkMode {
    /// The group's containers share a network of their own.
    #[default]
    Bridge,
    /// They use the node's network, as processes always do. It takes a right.
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Protocol {
    /// TCP.
    Tcp,
    /// UDP. Only a command can check such a port.
    Udp,
}

impl Port {
    pub fn protocols(&self) -> &[Protocol] {
        if self.protocols.is_empty() {
            &[Protocol::Tcp]
        } else {
            &self.protocols
        }
    }
}
