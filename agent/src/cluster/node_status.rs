//! Keeps the agent's part of the Node's status true.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{AgentInfo, HostNetwork, Kind, NodeProblem, NodeStatus, NodeStorage, Reason, Stray, Time};
use orch_backoff::Backoff;
use orch_client::ClientError;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::{REQUEST_TIMEOUT, Session, marks};
use crate::addresses::source_toward;
use crate::agent::Agent;
use crate::drivers::Fingerprint;
use crate::error::Complaint;
use crate::host::Host;
use crate::local;
use crate::vitals::Vitals;

/// Keeps the Node well below the largest object. The rest are listed as these go.
const MOST_STRAYS: usize = 1000;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

/// Cancels `introduced` once the Node describes this machine.
pub(super) async fn report(agent: Arc<Agent>, session: Session, needs_marks: bool, introduced: CancellationToken) {
    let mut changes = agent.ledger.book().changes();
    let mut fingerprints = agent.drivers.fingerprint_changes();
    let (mut storage, mut vitals) = (agent.volumes.changes(), agent.vitals.subscribe());
    let mut reporter = Reporter { agent, session, needs_marks, was_awaited: false, address: None, written: None };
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
                tokio::select! {
                    _ = changes.changed() => {}
                    Ok(()) = fingerprints.changed() => {}
                    Ok(()) = storage.changed() => {}
                    Ok(()) = vitals.changed() => {}
                }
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
    was_awaited: bool,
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
        let (strays, forgotten_work, is_reported) = {
            let mut book = agent.ledger.book();
            (book.strays(), book.forgotten_work(Time::now()), node.status.awaiting_report && book.is_reported())
        };
        let mut changes = corrections(&node.status, agent, self.address, strays, is_reported);
        if node.status.forgotten_work != forgotten_work {
            changes.insert("forgottenWork".into(), json!(forgotten_work));
        }
        // The first report after a silence must not miss a local volume that a restore has forgotten.
        if node.status.awaiting_report && !std::mem::replace(&mut self.was_awaited, true) {
            agent.volumes.list_again();
        }
        self.was_awaited = node.status.awaiting_report;
        let storage = NodeStorage { unlisted_folders: local::unlisted(agent), ..agent.volumes.storage() };
        if node.status.storage != storage {
            changes.insert("storage".into(), replacement(json!(node.status.storage), json!(storage)));
        }
        let mut patch = json!({"status": changes});
        Kind::Node.withhold(&mut patch, &agent.ledger.book().cluster_version);
        let is_needed = patch["status"] != json!({});
        let write = (patch, node.metadata.resource_version);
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
    Agent { machine, drivers, tenancy, vitals, .. }: &Agent,
    address: Option<IpAddr>,
    mut strays: Vec<Stray>,
    is_reported: bool,
) -> Map<String, Value> {
    strays.truncate(MOST_STRAYS);
    let known_address = || shown.agent.as_ref().map(|agent| agent.address.clone()).unwrap_or_default();
    let (fingerprint, address) =
        (drivers.fingerprint(&shown.drivers), address.map_or_else(known_address, |one| one.to_string()));
    let mut agent = describe(&machine.host, &fingerprint, address);
    agent.features.extend(tenancy.features());
    let drivers = fingerprint.drivers;
    let Vitals { problems, clock_ahead_seconds, is_shutting_down, .. } = vitals.borrow().clone();
    let last = is_shutting_down.then(|| NodeProblem::new(NodeProblem::SHUTTING_DOWN, "it is shutting down"));
    let problems = Vec::from_iter(problems.iter().cloned().chain(last));
    let fields = [
        (shown.problems != problems).then(|| ("problems", json!(problems))),
        (shown.clock_ahead_seconds != clock_ahead_seconds).then(|| ("clockAheadSeconds", json!(clock_ahead_seconds))),
        (shown.capacity != machine.capacity).then(|| ("capacity", json!(machine.capacity))),
        (shown.reserved != machine.reserved).then(|| ("reserved", json!(machine.reserved))),
        (shown.drivers != drivers).then(|| ("drivers", json!(drivers))),
        (shown.agent.as_ref() != Some(&agent)).then(|| ("agent", replacement(json!(shown.agent), json!(agent)))),
        (shown.strays != strays).then(|| ("strays", json!(strays))),
        shown.agent_stopped.then_some(("agentStopped", json!(false))),
        (shown.awaiting_report && is_reported).then_some(("awaitingReport", json!(false))),
    ];
    fields.into_iter().flatten().map(|(name, value)| (name.into(), value)).collect()
}

fn describe(host: &Host, fingerprint: &Fingerprint, address: String) -> AgentInfo {
    let privileged = host.allow_privileged.then_some(AgentInfo::PRIVILEGED);
    let features = privileged.into_iter().chain(fingerprint.features.iter().copied()).map(Into::into);
    let users = host.users.iter().map(|user| format!("{}{user}", AgentInfo::USER_PREFIX));
    let paths = host.paths.iter().flat_map(|(written, real)| [written, real]);
    let paths: BTreeSet<_> = paths.map(|path| path.display().to_string()).collect();
    let network =
        |(name, address): (&String, &IpAddr)| HostNetwork { name: name.clone(), address: address.to_string() };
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
    }
}

/// A merge patch that turns `old` into `new`. An empty list is left out of `new`, and would otherwise stay as it was.
fn replacement(old: Value, new: Value) -> Value {
    let (Value::Object(mut old), Value::Object(fields)) = (old, &new) else { return new };
    let mut patch: Map<_, _> = old.keys().map(|name| (name.clone(), Value::Null)).collect();
    for (name, value) in fields {
        patch.insert(name.clone(), replacement(old.remove(name).unwrap_or_default(), value.clone()));
    }
    patch.into()
}

/// The address from which this machine reaches the API.
async fn own_address(session: &Session) -> Option<IpAddr> {
    let server = session.client.server().await.ok()?;
    tokio::net::lookup_host((server.host(), 443)).await.ok()?.find_map(|remote| source_toward(remote.ip()))
}
