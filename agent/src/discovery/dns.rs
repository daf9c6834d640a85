//! Binds the DNS sockets, and keeps what they answer from up to date.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use orch_api::{Kind, ObjectKey};
use orch_network::dns::Resolver;
use parking_lot::RwLock;
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::Notify;

use super::options::DnsOptions;
use super::saved::{load, save};
use super::zone::PublishedPorts;
use crate::causes::RetryLog;
use crate::drivers::Drivers;
use crate::host::Subnet;
use crate::session::Sessions;
use crate::spawner::Spawner;
use crate::table::SharedTable;
use crate::watching::Watch;

pub(crate) struct Dns {
    sockets: Vec<(UdpSocket, TcpListener)>,
    forward: Option<SocketAddr>,
    allowed: Vec<Subnet>,
    file: PathBuf,
}

impl Dns {
    pub(crate) async fn bind(options: &DnsOptions, data_folder: &Path) -> Result<Self, String> {
        let mut sockets = Vec::new();
        for &address in &options.dns_listen {
            let bound = tokio::try_join!(UdpSocket::bind(address), TcpListener::bind(address));
            let refusal = |error| format!("cannot use --dns-listen {address}: {error}");
            sockets.push(bound.map_err(refusal)?);
        }
        Ok(Self {
            sockets,
            forward: options.dns_forward,
            allowed: options.dns_allow.clone(),
            file: data_folder.join("endpoints.json"),
        })
    }

    /// Ends at once if nothing listens.
    pub(crate) async fn serve(self, sessions: Sessions, table: SharedTable, drivers: Arc<Drivers>, spawner: Spawner) {
        if self.sockets.is_empty() {
            return;
        }
        let allowed = self.allowed;
        let is_welcome = Box::new(move |client| {
            allowed.iter().any(|subnet| subnet.contains(client)) || drivers.is_task_address(client)
        });
        let directory = RwLock::new(load(&self.file).await);
        let zone = Arc::new(PublishedPorts {
            directory,
            forward: self.forward,
            is_welcome,
        });
        for (datagrams, streams) in self.sockets {
            spawner.spawn(Resolver(zone.clone()).serve_datagrams(datagrams));
            spawner.spawn(Resolver(zone.clone()).serve_streams(streams));
        }
        let changed = Notify::new();
        tokio::join!(
            follow(sessions, &table, &zone, &changed),
            save(&self.file, &zone, &changed)
        );
    }
}

async fn follow(sessions: Sessions, table: &SharedTable, zone: &PublishedPorts, changed: &Notify) {
    let mut watch = Watch::new(sessions, Kind::Endpoint, &ObjectKey::default());
    let mut retry_log = RetryLog::default();
    loop {
        match watch.next().await {
            Ok(update) => {
                retry_log.succeeded();
                let runs_work_of = |cluster_id| table.lock().strays().iter().any(|it| it.cluster_id == cluster_id);

                zone.directory.write().get_or_insert_default().apply(
                    update,
                    watch.source,
                    &watch.replaced_clusters,
                    runs_work_of,
                );
                changed.notify_one();
            }
            // The heartbeat already speaks of an API that is away.
            Err(error) if error.is_transient() => {}
            Err(error) => retry_log.failed("watch the services", &error),
        }
    }
}
