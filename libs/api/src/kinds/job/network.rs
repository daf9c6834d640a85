//! The parts of a group that say how it is reached.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::kinds::prelude::*;
use crate::{Group, Scalar};

fields! {
    /// The network of a group's containers.
    pub struct Network {
        /// `bridge` (default) gives the containers a network of their own; `host` gives them the node's.
        pub mode: NetworkMode,
        pub hostname: String,
        pub dns: DnsSettings,
    }

    pub struct DnsSettings {
        /// IP addresses.
        pub servers: Vec<String>,
        pub searches: Vec<String>,
    }

    /// A port on the node.
    pub struct Port {
        /// Letters, digits, `-` and `_`; unique within the group.
        pub name: String,
        /// The number on the node. Default: a free one.
        pub r#static: Option<u16>,
        /// The number inside a container on a bridge network. Default: the number on the node.
        pub container_port: Option<u16>,
        /// Default `[tcp]`.
        pub protocols: Vec<Protocol>,
        /// A network that the agent names with `--host-network`. Default: all the node's addresses.
        pub host_network: String,
    }

    /// A name under which healthy instances can be found.
    pub struct Service {
        pub name: String,
        /// The name of a port of the group.
        pub port: String,
        pub tags: Vec<String>,
        pub meta: BTreeMap<String, Scalar>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum NetworkMode {
    #[default]
    Bridge,
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Protocol {
    Tcp,
    Udp,
}

impl Port {
    pub fn protocols(&self) -> &[Protocol] {
        if self.protocols.is_empty() { &[Protocol::Tcp] } else { &self.protocols }
    }
}

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    let Network { mode, hostname, dns } = &group.network;
    let has_containers = group.tasks.iter().any(|task| task.is_container());
    let is_bridged = has_containers && *mode == NetworkMode::Bridge;
    let is_plain = hostname.is_empty() && *dns == DnsSettings::default();
    problems.require(has_containers || is_plain, format_args!("{path}.network"), "applies only to tasks with an image");
    for server in dns.servers.iter().filter(|server| server.parse::<IpAddr>().is_err() && !server.contains("${")) {
        problems.add(format_args!("{path}.network.dns.servers"), format_args!("{server:?} is not an IP address"));
    }
    let (mut names, mut numbers) = (BTreeSet::new(), BTreeSet::new());
    for (path, port) in problems.each(path, "ports", &group.ports) {
        let is_word = port.name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        let field = format_args!("{path}.name");
        problems.require(
            is_word && (1..=63).contains(&port.name.len()),
            field,
            "must be 1 to 63 letters, digits, - or _",
        );
        problems.require(names.insert(port.name.replace('-', "_")), field, "is used twice");
        problems.require(port.r#static != Some(0), format_args!("{path}.static"), "must be 1 to 65535");
        let field = format_args!("{path}.containerPort");
        problems.require(port.container_port != Some(0), field, "must be 1 to 65535");
        problems.require(is_bridged || port.container_port.is_none(), field, "needs a container on a bridge network");
        if let Some(number) = port.r#static {
            let is_new = port.protocols().iter().all(|protocol| numbers.insert((number, protocol, &port.host_network)));
            problems.require(is_new, format_args!("{path}.static"), "is used twice");
        }
    }
    for (path, service) in problems.each(path, "services", &group.services) {
        if !service.name.contains("${") {
            problems.name(format_args!("{path}.name"), &service.name, 63, "-");
        }
        problems.reference(format_args!("{path}.port"), &service.port, group.ports.iter().map(|port| &*port.name));
    }
}
