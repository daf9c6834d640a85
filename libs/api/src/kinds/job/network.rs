//! The parts of a group that say how it is reached.

use std::collections::BTreeMap;

use crate::kinds::prelude::*;
use crate::{Route, Scalar};

fields! {
    /// The network of a group's tasks.
    pub struct Network {
        /// With `bridge` (default) the containers share an address of their own, and with `cluster` the processes too.
        /// `host` gives all the node's network.
        pub mode: NetworkMode,
        /// The containers' host name. Default: the allocation's name.
        pub hostname: String,
        /// How the containers resolve names, and with `cluster` the processes. Default: services, and all that the
        /// node resolves.
        pub dns: DnsSettings,
    }

    pub struct DnsSettings {
        /// Name servers, as IP addresses, in place of orch's.
        pub servers: Vec<String>,
        /// Search domains.
        pub searches: Vec<String>,
    }

    /// A port that a task listens on.
    pub struct Port {
        /// Required, and unique within the group. Up to 63 letters, digits, `-` and `_`.
        pub name: String,
        /// The number on the node. One below 1024 takes a right. Default: a free one.
        pub r#static: Option<u16>,
        /// The number at the allocation's own address. Default: the number on the node.
        pub container_port: Option<u16>,
        /// `tcp`, `udp` or both. Default `[tcp]`.
        pub protocols: Vec<Protocol>,
        /// A network that the agent names with `--host-network`. Default: the node's advertised address.
        pub host_network: String,
        /// With false it has no number on the node, so that only the service network reaches it. Default true.
        #[schemars(extend("x-since" = V0_2))]
        pub publish: Option<bool>,
        /// The node listens on this `static` TCP port, and passes the socket to the main process as systemd does.
        /// Connections then wait while the process is restarted or replaced. Default false.
        #[schemars(extend("x-since" = V0_2))]
        pub socket: bool,
    }

    /// A name under which healthy instances can be found.
    pub struct Service {
        /// Required. With its variables replaced, up to 63 lower-case letters, digits and inner `-`.
        pub name: String,
        /// Required. The name of a port of the group.
        pub port: String,
        /// Tasks reach it at `NAME:clusterPort`. Default: the port's `containerPort`, else its `static`, else 80.
        #[schemars(extend("x-since" = V0_2))]
        pub cluster_port: Option<u16>,
        /// The namespaces, besides its own, whose tasks may reach it over the service network.
        #[schemars(extend("x-since" = V0_2))]
        pub allow: Vec<Allowed>,
        /// Host names and ports at which the ingress passes on to it from outside the cluster. At most 64.
        #[schemars(extend("x-since" = V0_2))]
        pub routes: Vec<Route>,
        /// A list for those who find it, such as Traefik.
        pub tags: Vec<String>,
        /// A map for those who find it.
        pub meta: BTreeMap<String, Scalar>,
    }

    /// Who may reach a service.
    pub struct Allowed {
        /// Required. A namespace, or `"*"` for all.
        pub namespace: String,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum NetworkMode {
    /// The group's containers share an address of their own, and its processes use the node's.
    #[default]
    Bridge,
    /// All its tasks use the node's network. For containers, it takes a right.
    Host,
    /// All its tasks share an address of their own, on the service network.
    #[schemars(extend("x-since" = V0_2))]
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Protocol {
    /// TCP.
    Tcp,
    /// UDP. Only a command can check such a port.
    Udp,
}

impl Allowed {
    pub const ALL: &str = "*";
    /// Stands for the proxies of the ingress, which a route allows. No namespace can have this name.
    pub const INGRESS: &str = "@ingress";
}

impl Service {
    pub const MOST_ALLOWED: usize = 64;

    pub fn allowed_namespaces(&self) -> Vec<String> {
        self.allow.iter().map(|allowed| allowed.namespace.clone()).collect()
    }

    pub fn is_for_traefik(&self) -> bool {
        self.tags.iter().any(|tag| tag.starts_with("traefik."))
    }
}

impl Port {
    pub fn is_published(&self) -> bool {
        self.publish != Some(false)
    }

    /// For a service that names no `clusterPort`.
    pub fn default_cluster_port(&self) -> u16 {
        self.container_port.or(self.r#static).unwrap_or(80)
    }
    pub fn protocols(&self) -> &[Protocol] {
        if self.protocols.is_empty() {
            &[Protocol::Tcp]
        } else {
            &self.protocols
        }
    }
}
