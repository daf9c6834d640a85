//! What an agent and an API server say of the service network, at `nodes/NAME/network`.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Allowed, Cidr, NodeName, ObjectKey, Protocol, ServiceNetwork, Text, Uid};

/// One line of a GET, which gives a node what its tasks may reach and no more. Empty lines keep the stream alive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    /// These are all the records that there are. So it is on the first line.
    pub reset: bool,
    /// A subject without a record is gone, or no longer concerns the node.
    pub changes: Vec<(Subject, Option<Record>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    Settings,
    Namespaces,
    Proxies,
    Job(ObjectKey),
    Allocation(Uid),
    Node(NodeName),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Record {
    Settings(ServiceNetwork),
    /// Those whose work the node runs, and for which it has therefore been told.
    Namespaces(#[schemars(with = "Vec<String>")] BTreeSet<Text>),
    /// Who on the node may reach routed services: the tasks of these namespaces, and with None the node's own processes.
    Proxies(BTreeSet<Option<String>>),
    /// What a job declares has a name and an address, even with no instance.
    Services(Vec<Declared>),
    Member(Member),
    Peer(Peer),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Declared {
    pub service: ObjectKey,
    pub cluster_port: u16,
    pub allow: Vec<String>,
}

/// An allocation that may still run, and has services or an address of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    #[schemars(with = "String")]
    pub namespace: Text,
    /// As `GROUP-INDEX.JOB`.
    pub name: String,
    pub node: NodeName,
    pub address: Option<Ipv4Addr>,
    /// It has been told to stop, so its name passes to its successor.
    pub is_leaving: bool,
    /// The namespaces that any of its services allows, whether it offers that just now or not.
    pub allowed: BTreeSet<String>,
    pub offers: Vec<Offer>,
}

/// A service for which an allocation takes new connections.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    pub declared: Declared,
    pub protocols: Vec<Protocol>,
    /// The number at the allocation's own address.
    pub own_port: u16,
    /// Where it is reached from outside the service network.
    pub published: Option<SocketAddr>,
    /// That is on a `hostNetwork`, and not at the node's advertised address.
    pub is_on_host_network: bool,
}

/// A node that takes part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Peer {
    pub subnet: Cidr,
    pub endpoint: SocketAddr,
    pub public_key: String,
    /// Its agent is known to be away, so nothing waits for its answers.
    pub is_silent: bool,
}

/// The body of a POST, whose answer is the node's Subnet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The one that it uses, and would keep.
    pub held: Option<Cidr>,
    pub endpoint: SocketAddr,
    pub public_key: String,
}

/// One of the answers to `GET nodes/NAME/tunnels`: a large packet does not get to this peer and back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailingTunnel {
    pub node: NodeName,
    pub endpoint: SocketAddr,
    /// The size of the large packet, which is the largest that a task may send.
    pub mtu: u32,
    /// A small one does get through.
    pub passes_small: bool,
}

impl Declared {
    /// The namespaces whose tasks may reach it. One may stand for all.
    pub fn audiences(&self) -> impl Iterator<Item = &str> {
        let allowed = self.allow.iter().map(String::as_str);
        allowed.chain([self.service.namespace.as_str()])
    }

    pub fn is_open_to(&self, namespace: &str) -> bool {
        self.audiences()
            .any(|audience| audience == namespace || audience == Allowed::ALL)
    }
}

impl Member {
    pub fn name_of(job: &str, group: &str, index: u32) -> String {
        format!("{group}-{index}.{job}")
    }
}

/// The node's own address in its subnet.
pub fn gateway_of(subnet: Cidr) -> Ipv4Addr {
    subnet.nth(1)
}
