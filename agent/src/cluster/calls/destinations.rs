//! Where a forwarded connection may go.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use futures::TryFutureExt;
use orch_agent_core::{Fetch, MachineFacts, Report, Workload};
use orch_api::wire::forward::Destination;
use orch_api::{Phase, Protocol, Uid};
use tokio::net::TcpStream;

use crate::attributes::NodeAttributes;
use crate::network::Network;
use crate::table::SharedTable;
use crate::versions::Versions;

#[derive(Debug, thiserror::Error)]
pub(super) enum ConnectError {
    #[error("the allocation is not running")]
    NotRunning,
    #[error("the {0} is not healthy in this allocation")]
    Unhealthy(Destination),
    #[error("the {0} is not among the TCP ports that the allocation's group declares")]
    Undeclared(Destination),
    #[error("cannot connect to {address}: {cause}")]
    Unreachable { address: SocketAddr, cause: io::Error },
}

pub(crate) struct Destinations {
    pub table: SharedTable,
    pub versions: Arc<Versions>,
    pub attributes: Arc<NodeAttributes>,
    pub machine: Arc<MachineFacts>,
    pub network: Arc<Network>,
}

impl Destinations {
    /// Reaches every port of an allocation's own address, and on the node only those that the group declares. The
    /// caller sets the deadline.
    pub(super) async fn connect(&self, allocation: Uid, destination: &Destination) -> Result<TcpStream, ConnectError> {
        let (workload, report) = self.running(allocation).await.ok_or(ConnectError::NotRunning)?;
        let group = workload.group();
        let scope = workload.scope(self.attributes.get(), report.address, None);
        let mut ports = group
            .ports
            .iter()
            .filter(|port| port.protocols().contains(&Protocol::Tcp));
        let port = match destination {
            Destination::Service(name) => {
                if !report.services.iter().any(|healthy| healthy.name == *name) {
                    return Err(ConnectError::Unhealthy(destination.clone()));
                }
                let service = group.services.iter().find(|service| scope.fill(&service.name) == *name);
                service.and_then(|service| ports.find(|port| port.name == service.port))
            }
            Destination::Port(number) => {
                let inner = ports.clone().find(|port| port.container_port == Some(*number));
                inner.or_else(|| ports.find(|port| scope.address(&port.name).is_some_and(|it| it.port() == *number)))
            }
        };
        if let Some(own) = report.address {
            let declared = port.and_then(|port| port.container_port.or(Some(scope.address(&port.name)?.port())));
            let number = match destination {
                Destination::Port(number) => declared.unwrap_or(*number),
                Destination::Service(_) => declared.ok_or_else(|| ConnectError::Undeclared(destination.clone()))?,
            };
            let address = SocketAddr::from((own, number));
            let connect = |address| self.network.connect_within(allocation, address);
            // A port that is meant only for its owner is often on loopback.
            let connected = connect(address)
                .or_else(|_| connect((Ipv4Addr::LOCALHOST, number).into()))
                .await;
            return connected.map_err(|cause| ConnectError::Unreachable { address, cause });
        }
        let address = port.and_then(|port| scope.address(&port.name));
        let address = address.ok_or_else(|| ConnectError::Undeclared(destination.clone()))?;
        let connected = TcpStream::connect(address).await;
        connected.map_err(|cause| ConnectError::Unreachable { address, cause })
    }

    /// None unless it runs: before and after that, its ports may be another program's.
    async fn running(&self, allocation: Uid) -> Option<(Arc<Workload>, Report)> {
        let (assignment, report) = {
            let table = self.table.lock();
            let row = table.rows().find(|row| row.assignment.uid == allocation)?;
            let report = row.status.filter(|report| report.phase == Phase::Running)?;
            (row.assignment.clone(), report.clone())
        };
        let mut fetch = self.versions.subscribe(&assignment.version_key(), None);
        let fetched = fetch.wait_for(|fetch| matches!(fetch, Fetch::Done(_))).await.ok()?;
        let Fetch::Done(version) = &*fetched else {
            return None;
        };
        Some((Workload::new(&self.machine, &assignment, version.clone())?, report))
    }
}
