//! Where in the cluster this proxy runs, and so at which address it reaches an instance.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use orch_api::NodeName;
use orch_api::wire::ingress::{Host, Instance, Offer, Record, Subject};

use super::Records;

/// On a node that can join the service network. One with no work does so only for an enlisted proxy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    pub(crate) node: NodeName,
    /// That of the task which the proxy is, if it is one.
    pub(crate) namespace: Option<String>,
}

impl Place {
    /// Whether the node lets this proxy through to routed services.
    pub(crate) fn is_enlisted(&self, records: &Records) -> bool {
        host(records, &self.node).is_some_and(|host| host.proxies.contains(&self.namespace))
    }
}

pub(crate) struct Locator {
    /// What the agent tells its tasks.
    told: Option<Place>,
    is_own: HashMap<IpAddr, bool>,
}

impl Locator {
    pub(crate) fn new() -> Self {
        let variables = std::env::var("ORCH_NODE")
            .ok()
            .zip(std::env::var("ORCH_NAMESPACE").ok());
        Self {
            told: variables.map(|(node, namespace)| Place {
                node: node.as_str().into(),
                namespace: Some(namespace),
            }),
            is_own: HashMap::new(),
        }
    }

    pub(crate) fn locate(&mut self, records: &Records) -> Option<Place> {
        if let Some(told) = &self.told {
            return host(records, &told.node).map(|_| told.clone());
        }
        records.iter().find_map(|found| {
            let (Subject::Node(node), Record::Node(host)) = found else {
                return None;
            };
            let address = host.address?;
            let is_own = self.is_own.entry(address).or_insert_with(|| is_own(address));
            is_own.then(|| Place {
                node: node.clone(),
                namespace: None,
            })
        })
    }
}

/// It asks the routing table, and sends nothing. Binding would succeed for any address under `ip_nonlocal_bind`.
fn is_own(address: IpAddr) -> bool {
    let any: IpAddr = match address {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let source = UdpSocket::bind((any, 0)).and_then(|socket| {
        socket.connect((address, 9))?;
        socket.local_addr()
    });
    source.is_ok_and(|source| source.ip() == address)
}

fn host<'a>(records: &'a Records, node: &NodeName) -> Option<&'a Host> {
    match records.get(&Subject::Node(node.clone()))? {
        Record::Node(host) => Some(host),
        _ => None,
    }
}

/// The service network comes first, since it is encrypted. None if the port is out of reach.
pub(super) fn address_of(
    records: &Records,
    place: Option<&Place>,
    instance: &Instance,
    offer: &Offer,
) -> Option<SocketAddr> {
    let gateway_of = |node| host(records, node)?.gateway;
    let place = place.filter(|place| place.is_enlisted(records) && gateway_of(&place.node).is_some());
    let Some((place, gateway)) = place.zip(gateway_of(&instance.node)) else {
        return offer.published;
    };
    match (offer.own, offer.published) {
        (Some(own), _) => Some(own.into()),
        (None, Some(published)) if !offer.is_on_host_network && instance.node != place.node => {
            Some((gateway, published.port()).into())
        }
        (None, published) => published,
    }
}
