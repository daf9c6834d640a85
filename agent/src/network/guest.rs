//! What the network keeps of each allocation that has started a task on this node.

use std::collections::BTreeSet;
use std::net::IpAddr;

use orch_api::{DnsSettings, Protocol, Text};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Guest {
    pub namespace: Text,
    /// As `GROUP-INDEX.JOB`.
    pub name: String,
    pub hostname: String,
    pub dns: DnsSettings,
    pub wants_address: bool,
    /// Its own user, if a process runs as that on the node's network.
    pub user: Option<u32>,
    /// It has a task on the node's network that nothing tells apart from the node itself.
    pub passes_for_node: bool,
    /// The processes on the node's network, or at its address, that have its `resolv.conf`. Each with whether `dns`
    /// applies.
    pub resolving: BTreeSet<(Text, bool)>,
    pub ports: Vec<PublishedPort>,
    /// How many namespaces it has had.
    pub attachments: u32,
    /// The number of its namespace on this node.
    pub tenant: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PublishedPort {
    pub protocol: Protocol,
    /// That of its `hostNetwork`. Without one it follows the node's.
    pub address: Option<IpAddr>,
    pub number: u16,
    /// The number at the allocation's address.
    pub own_number: u16,
    /// Tells it apart from the same number on other addresses.
    pub door: u8,
}

impl Guest {
    /// As DNS has it, without the zone.
    pub(super) fn full_name(&self) -> String {
        format!("{}.{}", self.name, self.namespace)
    }
}
