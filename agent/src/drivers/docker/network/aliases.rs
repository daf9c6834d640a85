//! Names for the containers of an `orch dev` that cannot have the service network, from Docker's own resolver.
//!
//! Each namespace has an internal network, beside the bridge that still carries everything else.

use std::collections::BTreeSet;
use std::sync::Arc;

use bollard::models::{EndpointSettings, NetworkConnectRequest, NetworkCreateRequest};
use parking_lot::Mutex;

use crate::drivers::docker::engine::Engine;
use crate::drivers::{DriverError, Launch};

/// Older engines would make two networks of one name, and the nodes of `orch dev` share theirs.
static MAKING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub(in crate::drivers::docker) struct Aliases {
    engine: Arc<Engine>,
    networks: Mutex<BTreeSet<String>>,
}

impl Aliases {
    pub(in crate::drivers::docker) fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            networks: Mutex::default(),
        }
    }

    /// For a container that is about to start. It runs without names if the engine will not give them.
    pub(in crate::drivers::docker) async fn give(&self, container: &str, launch: &Launch<'_>) {
        if let Some(aliases) = &launch.service_network.aliases
            && let Err(error) = self.connect(container, launch, aliases).await
        {
            tracing::warn!("the containers of {} have no names: {error}", launch.key);
        }
    }

    async fn connect(&self, container: &str, launch: &Launch<'_>, aliases: &[String]) -> Result<(), DriverError> {
        let client = self.engine.client()?;
        let name = format!("orch-{}-{}", launch.cluster_id, launch.key.namespace);
        self.networks.lock().insert(name.clone());
        let making = MAKING.lock().await;
        if client.inspect_network(&name, None).await.is_err() {
            let network = NetworkCreateRequest {
                name: name.clone(),
                internal: Some(true),
                ..NetworkCreateRequest::default()
            };
            client.create_network(network).await?;
        }
        drop(making);
        let request = NetworkConnectRequest {
            container: container.into(),
            endpoint_config: Some(EndpointSettings {
                aliases: Some(aliases.into()),
                ..EndpointSettings::default()
            }),
        };
        Ok(client.connect_network(&name, request).await?)
    }

    /// Docker keeps a network that another node's containers are still on, for that node to remove.
    pub(in crate::drivers::docker) async fn remove_networks(&self) {
        let networks = std::mem::take(&mut *self.networks.lock());
        let Ok(client) = self.engine.client() else { return };
        for name in networks {
            let _ = client.remove_network(&name).await;
        }
    }
}
