//! What `--dns-listen` answers, and who may use its forwarder.

use std::net::{IpAddr, SocketAddr};

use orch_api::ObjectKey;
use orch_network::dns::Zone;
use parking_lot::RwLock;

use super::directory::Directory;
use crate::addresses::source_toward;

pub(super) struct PublishedPorts {
    /// None until something is known.
    pub directory: RwLock<Option<Directory>>,
    pub forward: Option<SocketAddr>,
    /// Who may use the forwarder, besides the machine's own processes.
    pub is_welcome: Box<dyn Fn(IpAddr) -> bool + Send + Sync>,
}

/// A process of this machine may speak from any of its addresses: Docker masquerades what is sent to its bridge's.
fn is_local(client: IpAddr, listener: IpAddr) -> bool {
    client.is_loopback() || client == listener || source_toward(client) == Some(client)
}

impl Zone for PublishedPorts {
    fn find(&self, name: &str) -> Option<Vec<SocketAddr>> {
        let (service, namespace) = name.split_once('.').unwrap_or_default();
        let key = ObjectKey::new(namespace, service);
        let directory = self.directory.read();
        let instances = directory.as_ref()?.catalog_with(&key).instances(&key);
        let places =
            instances.filter_map(|it| Some(SocketAddr::new(it.service.address.parse().ok()?, it.service.port)));
        Some(places.collect())
    }

    fn resolvers_for(&self, client: SocketAddr, listener: SocketAddr) -> Vec<SocketAddr> {
        let client = client.ip().to_canonical();
        if (self.is_welcome)(client) || is_local(client, listener.ip().to_canonical()) {
            self.forward.into_iter().collect()
        } else {
            Vec::new()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nodes_own_tasks_and_those_who_are_welcome_use_the_forwarder() {
        let zone = PublishedPorts {
            directory: RwLock::default(),
            forward: Some(([127, 0, 0, 1], 53).into()),
            is_welcome: Box::new(|client| client == IpAddr::from([198, 51, 100, 2])),
        };
        for (client, is_forwarded) in [
            ("127.0.0.5", true),
            ("198.51.100.2", true),
            ("::ffff:198.51.100.2", true),
            ("198.51.100.3", false),
        ] {
            let from = SocketAddr::new(client.parse().unwrap(), 4000);
            let resolvers = zone.resolvers_for(from, ([127, 0, 0, 1], 53).into());
            assert_eq!(!resolvers.is_empty(), is_forwarded, "{client}");
        }
    }
}
