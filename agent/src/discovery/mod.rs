//! Finding services from a node. With `--dns-listen`, the agent follows every Endpoint and answers DNS queries.

mod answers;
mod catalog;
mod directory;
mod listeners;

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Kind, ObjectKey, Uid, V0_2};
use parking_lot::RwLock;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::Notify;

pub(crate) use self::catalog::{Catalog, Instance};
use self::directory::Directory;
use self::listeners::Resolver;
use crate::AgentError;
use crate::agent::Agent;
use crate::error::Complaint;
use crate::host::Subnet;
use crate::watching::Watch;

const FORMAT: u32 = 1;
/// The whole catalog is written each time, so not after every change.
const SAVING_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args, Clone, Debug, Default)]
pub struct DnsOptions {
    /// Answer DNS queries for SERVICE.NAMESPACE.orch.internal here, over UDP and TCP; may be repeated
    #[arg(long, value_name = "IP[:PORT]", value_delimiter = ',', value_parser = parse_address)]
    pub dns_listen: Vec<SocketAddr>,
    /// The resolver that is asked for all other names [default: they are refused]
    #[arg(long, value_name = "IP[:PORT]", value_parser = parse_address, requires = "dns_listen")]
    pub dns_forward: Option<SocketAddr>,
    /// A network that may use the forwarder besides the node's own tasks; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',', requires = "dns_forward")]
    pub dns_allow: Vec<Subnet>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let bare = || text.parse().map(|address: IpAddr| SocketAddr::new(address, 53));
    text.parse().or_else(|_| bare()).map_err(|_| "write an IP address, with or without a port")
}

/// What a restarted agent answers from, until it has heard from the API.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Saved {
    format: u32,
    endpoints: Vec<(ObjectKey, Vec<Instance>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    cluster_id: Option<Uid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    former: Option<Former>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Former {
    cluster_id: Uid,
    endpoints: Vec<(ObjectKey, Vec<Instance>)>,
}

pub(crate) struct Dns {
    sockets: Vec<(UdpSocket, TcpListener)>,
    forward: Option<SocketAddr>,
    allowed: Vec<Subnet>,
    file: PathBuf,
}

impl Dns {
    pub(crate) async fn bind(options: &DnsOptions, data_folder: &Path) -> Result<Self, AgentError> {
        let mut sockets = Vec::new();
        for &address in &options.dns_listen {
            let bound = tokio::try_join!(UdpSocket::bind(address), TcpListener::bind(address));
            let refusal = |error| AgentError::Options(format!("cannot use --dns-listen {address}: {error}"));
            sockets.push(bound.map_err(refusal)?);
        }
        let (forward, allowed) = (options.dns_forward, options.dns_allow.clone());
        Ok(Self { sockets, forward, allowed, file: data_folder.join("endpoints.json") })
    }

    /// Ends at once if nothing listens.
    pub(crate) async fn serve(self, agent: Arc<Agent>) {
        if self.sockets.is_empty() {
            return;
        }
        let (allowed, node) = (self.allowed, agent.clone());
        let is_welcome = Box::new(move |client| {
            allowed.iter().any(|subnet| subnet.contains(client)) || node.drivers.is_task_address(client)
        });
        let directory = RwLock::new(load(&self.file).await);
        let resolver = Arc::new(Resolver { directory, forward: self.forward, is_welcome });
        for (datagrams, streams) in self.sockets {
            agent.spawn(resolver.clone().serve_datagrams(datagrams));
            agent.spawn(resolver.clone().serve_streams(streams));
        }
        let changed = Notify::new();
        tokio::join!(follow(&agent, &resolver, &changed), save(&self.file, &resolver, &changed));
    }
}

async fn follow(agent: &Agent, resolver: &Resolver, changed: &Notify) {
    let (mut watch, mut complaint) = (Watch::new(agent, Kind::Endpoint, &ObjectKey::default()), Complaint::default());
    loop {
        match watch.next().await {
            Ok(update) => {
                complaint.withdraw();
                let runs_work_of =
                    |cluster_id| agent.ledger.book().strays().iter().any(|it| it.cluster_id == cluster_id);
                let (cluster_id, replaced) = &watch.source;
                resolver.directory.write().get_or_insert_default().apply(update, *cluster_id, replaced, runs_work_of);
                changed.notify_one();
            }
            // The heartbeat already speaks of an API that is away.
            Err(error) if error.is_transient() => {}
            Err(error) => complaint.raise("watch the services", &error),
        }
    }
}

impl Saved {
    fn of(Directory { cluster_id, present, former }: &Directory) -> Self {
        let former = former
            .as_ref()
            .map(|(cluster_id, catalog)| Former { cluster_id: *cluster_id, endpoints: catalog.entries() });
        Self { format: FORMAT, endpoints: present.entries(), cluster_id: Some(*cluster_id), former }
    }
}

async fn load(file: &Path) -> Option<Directory> {
    let Saved { format, endpoints, cluster_id, former } =
        serde_json::from_slice(&tokio::fs::read(file).await.ok()?).ok()?;
    let former = former.map(|former| (former.cluster_id, Catalog::of(former.endpoints)));
    (format == FORMAT).then(|| Directory {
        cluster_id: cluster_id.unwrap_or_default(),
        present: Catalog::of(endpoints),
        former,
    })
}

async fn save(file: &Path, resolver: &Resolver, changed: &Notify) {
    let mut complaint = Complaint::default();
    loop {
        changed.notified().await;
        let Some(saved) = resolver.directory.read().as_ref().map(Saved::of) else { continue };
        let file = file.to_owned();
        let write = move || orch_files::write_private(&file, &serde_json::to_vec(&saved)?);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(write).await {
            complaint.raise("store the services", &error);
            changed.notify_one();
        }
        tokio::time::sleep(SAVING_INTERVAL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default().with::<Saved>("endpoints").assert_compatible("agent-endpoints");
    }
}
