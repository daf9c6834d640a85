//! Keeps the agent's part of the Node's status true.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::node::{NodeFacts, status_patch};
use orch_api::{AgentInfo, HostNetwork, NodeStatus, NodeStorage, Reason, ResourceVersion, Time, V0_2};
use orch_backoff::Backoff;
use orch_client::ClientError;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::labels::FlagLabels;
use crate::addresses::source_toward;
use crate::causes::RetryLog;
use crate::drivers::{Drivers, Fingerprint};
use crate::health::SharedHealth;
use crate::host::Host;
use crate::local::LocalVolumes;
use crate::machine::Machine;
use crate::network::Network;
use crate::session::{REQUEST_TIMEOUT, Session};
use crate::table::SharedTable;
use crate::tenancy::ServedNamespaces;
use crate::volumes::Volumes;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct NodeReporter {
    pub machine: Machine,
    pub labels: FlagLabels,
    pub table: SharedTable,
    pub health: SharedHealth,
    pub drivers: Arc<Drivers>,
    pub network: Arc<Network>,
    pub namespaces: Arc<ServedNamespaces>,
    pub volumes: Arc<Volumes>,
    pub local_volumes: Arc<LocalVolumes>,
}

/// How far one session has come.
struct Progress {
    needs_labels: bool,
    was_awaited: bool,
    address: Option<IpAddr>,
    /// So that it is not repeated while the feed lags.
    last_write: Option<Write>,
}

#[derive(PartialEq)]
struct Write {
    patch: Option<Value>,
    /// Of the Node that prompted it.
    version: ResourceVersion,
}

impl NodeReporter {
    /// Cancels `introduced` once the Node describes this machine.
    pub(super) async fn report(self: Arc<Self>, session: Session, needs_labels: bool, introduced: CancellationToken) {
        let mut changes = self.table.changes();
        let mut fingerprints = self.drivers.fingerprint_changes();
        let mut storage = self.volumes.listing.changes.subscribe();
        let mut health = self.health.changes();
        let mut progress = Progress {
            needs_labels,
            was_awaited: false,
            address: None,
            last_write: None,
        };
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
        let mut retry_log = RetryLog::default();
        loop {
            changes.mark_unchanged();
            let standing_changes = self.network.standing_changes();
            match self.reconcile(&session, &mut progress).await {
                Ok(is_described) => {
                    if is_described {
                        introduced.cancel();
                    }
                    backoff.reset();
                    retry_log.succeeded();
                    tokio::select! {
                        _ = changes.changed() => {}
                        Ok(()) = fingerprints.changed() => {}
                        Ok(()) = storage.changed() => {}
                        Ok(()) = health.changed() => {}
                        () = standing_changes => {}
                    }
                }
                Err(error) => {
                    if !error.is_transient() && error.reason() != Some(Reason::Conflict) {
                        retry_log.failed("update the node", &error);
                    }
                    backoff.wait().await;
                }
            }
        }
    }

    /// False while the Node has not been seen.
    async fn reconcile(&self, session: &Session, progress: &mut Progress) -> Result<bool, ClientError> {
        let Some(node) = self.table.lock().node().cloned() else {
            return Ok(false);
        };
        // Taints go first: with its capacity, the node can be given work. A snapshot may have the Node from before
        // that.
        if progress.needs_labels || node.status.agent.is_none() {
            self.labels.apply(session, &node).await?;
            progress.needs_labels = false;
        }
        if progress.last_write.is_none() {
            progress.address = match self.machine.advertise {
                None => tokio::time::timeout(LOOKUP_TIMEOUT, own_address(session))
                    .await
                    .ok()
                    .flatten(),
                advertised => advertised,
            };
        }
        // The first report after a silence must not miss a local volume that a restore has forgotten.
        if node.status.awaiting_report && !progress.was_awaited {
            self.volumes.listing.list_again();
        }
        progress.was_awaited = node.status.awaiting_report;
        let facts = self.facts(&node.status, progress.address);
        let patch = status_patch(&node.status, facts, &mut self.table.lock(), Time::now());
        let write = Write {
            patch,
            version: node.metadata.resource_version,
        };
        if let Some(patch) = &write.patch
            && progress.last_write.as_ref() != Some(&write)
        {
            session.patch_node("/status", patch, REQUEST_TIMEOUT).await?;
        }
        progress.last_write = Some(write);
        Ok(true)
    }

    fn facts(&self, shown: &NodeStatus, address: Option<IpAddr>) -> NodeFacts {
        let known_address = || {
            shown
                .agent
                .as_ref()
                .map(|agent| agent.address.clone())
                .unwrap_or_default()
        };
        let address = address.map_or_else(known_address, |one| one.to_string());
        let fingerprint = self.drivers.fingerprint(&shown.drivers);
        let mut agent = describe(&self.machine.host, &fingerprint, address);
        agent.features.extend(self.namespaces.features());
        // An older cluster has no place for it.
        if *self.table.lock().cluster_version() >= V0_2 {
            agent.network_obstacle = fingerprint.network_obstacle;
        }
        NodeFacts {
            agent,
            drivers: fingerprint.drivers,
            capacity: self.machine.capacity,
            reserved: self.machine.reserved,
            health: self.health.get(),
            storage: NodeStorage {
                unlisted_folders: self.local_volumes.unlisted(),
                ..self.volumes.storage()
            },
        }
    }
}

fn describe(host: &Host, fingerprint: &Fingerprint, address: String) -> AgentInfo {
    let privileged = host.allow_privileged.then_some(AgentInfo::PRIVILEGED);
    let features = privileged
        .into_iter()
        .chain(fingerprint.features.iter().copied())
        .map(Into::into);
    let users = host
        .users
        .iter()
        .map(|user| format!("{}{user}", AgentInfo::USER_PREFIX));
    let paths = host.paths.iter().flat_map(|(written, real)| [written, real]);
    let paths: BTreeSet<_> = paths.map(|path| path.display().to_string()).collect();
    let network = |(name, address): (&String, &IpAddr)| HostNetwork {
        name: name.clone(),
        address: address.to_string(),
    };
    AgentInfo {
        version: orch_api::VERSION.into(),
        address,
        os: std::env::consts::OS.into(),
        architecture: std::env::consts::ARCH.into(),
        features: features.chain(users).collect(),
        isolation: fingerprint.isolation.into(),
        host_paths: paths.into_iter().collect(),
        host_volumes: host.volumes.keys().cloned().collect(),
        host_networks: host.networks.iter().map(network).collect(),
        dynamic_ports: host.ports.clone(),
        network_obstacle: String::new(),
    }
}

/// The address from which this machine reaches the API.
async fn own_address(session: &Session) -> Option<IpAddr> {
    let server = session.client.server().await.ok()?;
    tokio::net::lookup_host((server.host(), 443))
        .await
        .ok()?
        .find_map(|remote| source_toward(remote.ip()))
}
