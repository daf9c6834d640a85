//! Keeps the agent's part of the Node's status true.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use orch_api::{AgentInfo, NodeStatus, Reason, Stray};
use orch_client::{Backoff, ClientError};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::{REQUEST_TIMEOUT, Session, marks};
use crate::agent::Agent;
use crate::error::Complaint;
use crate::machine::Machine;

/// Keeps the Node well below the largest object. The rest are listed as these go.
const MOST_STRAYS: usize = 1000;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

/// Cancels `introduced` once the Node describes this machine.
pub(super) async fn report(agent: Arc<Agent>, session: Session, needs_marks: bool, introduced: CancellationToken) {
    let mut changes = agent.ledger.book().changes();
    let mut reporter = Reporter { agent, session, needs_marks, address: None, written: None };
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
    let mut complaint = Complaint::default();
    loop {
        changes.mark_unchanged();
        match reporter.pass().await {
            Ok(is_described) => {
                if is_described {
                    introduced.cancel();
                }
                backoff.reset();
                complaint.withdraw();
                let _ = changes.changed().await;
            }
            Err(error) => {
                if !error.is_transient() && error.reason() != Some(Reason::Conflict) {
                    complaint.raise("update the node", &error);
                }
                backoff.wait().await;
            }
        }
    }
}

struct Reporter {
    agent: Arc<Agent>,
    session: Session,
    needs_marks: bool,
    address: Option<IpAddr>,
    /// The last patch and the version of the Node that prompted it, so that it is not repeated while the feed lags.
    written: Option<(Value, orch_api::ResourceVersion)>,
}

impl Reporter {
    /// False while the Node has not been seen.
    async fn pass(&mut self) -> Result<bool, ClientError> {
        let Self { agent, session, .. } = self;
        let Some(node) = agent.ledger.book().node().cloned() else { return Ok(false) };
        // Taints go first: with its capacity, the node can be given work.
        if self.needs_marks {
            marks::apply(agent, session, &node).await?;
            self.needs_marks = false;
        }
        if self.written.is_none() {
            self.address = match agent.machine.advertise {
                None => tokio::time::timeout(LOOKUP_TIMEOUT, own_address(session)).await.ok().flatten(),
                advertised => advertised,
            };
        }
        let (strays, is_reported) = {
            let book = agent.ledger.book();
            (book.strays(), node.status.awaiting_report && book.is_reported())
        };
        let changes = corrections(&node.status, &agent.machine, self.address, strays, is_reported);
        let is_needed = !changes.is_empty();
        let write = (json!({"status": changes}), node.metadata.resource_version);
        if is_needed && self.written.as_ref() != Some(&write) {
            session.patch_node("/status", &write.0, REQUEST_TIMEOUT).await?;
        }
        self.written = Some(write);
        Ok(true)
    }
}

/// The fields that `shown` has wrong, with their true values.
fn corrections(
    shown: &NodeStatus,
    machine: &Machine,
    address: Option<IpAddr>,
    mut strays: Vec<Stray>,
    is_reported: bool,
) -> Map<String, Value> {
    strays.truncate(MOST_STRAYS);
    let known_address = || shown.agent.as_ref().map(|agent| agent.address.clone()).unwrap_or_default();
    let agent = Some(AgentInfo {
        version: orch_api::VERSION.into(),
        address: address.map_or_else(known_address, |address| address.to_string()),
        os: std::env::consts::OS.into(),
        architecture: std::env::consts::ARCH.into(),
        ..AgentInfo::default()
    });
    let drivers = ["process"];
    let fields = [
        (shown.capacity != machine.capacity).then(|| ("capacity", json!(machine.capacity))),
        (shown.reserved != machine.reserved).then(|| ("reserved", json!(machine.reserved))),
        (shown.drivers != drivers).then(|| ("drivers", json!(drivers))),
        (shown.agent != agent).then(|| ("agent", json!(agent))),
        (shown.strays != strays).then(|| ("strays", json!(strays))),
        shown.agent_stopped.then_some(("agentStopped", json!(false))),
        (shown.awaiting_report && is_reported).then_some(("awaitingReport", json!(false))),
    ];
    fields.into_iter().flatten().map(|(name, value)| (name.into(), value)).collect()
}

/// The address from which this machine reaches the API. Connecting a UDP socket picks the route and sends nothing.
async fn own_address(session: &Session) -> Option<IpAddr> {
    let server = session.client.server().await.ok()?;
    tokio::net::lookup_host((server.host(), 443)).await.ok()?.find_map(|remote| {
        let any: IpAddr = if remote.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket.connect(remote).ok()?;
        Some(socket.local_addr().ok()?.ip())
    })
}
