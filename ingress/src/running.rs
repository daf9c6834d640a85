//! Starts a proxy's parts, and stops them in the order that fails no request.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use orch_client::{Client, Config, CurrentCredential, Kubeconfig};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::control::{Control, DataFolder, follow};
use crate::downstream::Acceptor;
use crate::error::IngressError;
use crate::listeners::{Listeners, Purpose};
use crate::options::{Options, Settings};
use crate::proxy::Proxy;
use crate::reporting::access_log::AccessLog;
use crate::reporting::probes;

/// For the connections that were open when it was told to stop.
const DRAIN: Duration = Duration::from_secs(15);
/// For those that it took meanwhile.
const LAST_DRAIN: Duration = Duration::from_secs(5);

pub async fn run(options: Options, listeners: Listeners, shutdown: CancellationToken) -> Result<(), IngressError> {
    let kubeconfig = Kubeconfig::load(&options.kubeconfig)?;
    let config = Config {
        memory_file: Some(options.data_dir.join("servers")),
        ..kubeconfig.config()?
    };
    let client = kubeconfig
        .client(config)?
        .following(CurrentCredential::in_file(options.kubeconfig, None))?;
    let mut ingress = Ingress::start(client, &options.data_dir, options.settings)?;
    for (purpose, listener) in listeners.public {
        ingress.serve(purpose, listener).map_err(IngressError::Inherit)?;
    }
    if let Some(listener) = listeners.status {
        let router = probes::router(ingress.control.clone(), ingress.acceptor.connections.clone());
        let serving = axum::serve(adopt(listener).map_err(IngressError::Inherit)?, router);
        ingress.chores.spawn(async { drop(serving.await) });
    }
    shutdown.cancelled().await;
    ingress.stop().await;
    Ok(())
}

/// A proxy at work. Dropping it closes its ports.
pub struct Ingress {
    control: Arc<Control>,
    acceptor: Arc<Acceptor>,
    accepting: JoinSet<()>,
    chores: JoinSet<()>,
    saving: JoinHandle<()>,
    stop_saving: CancellationToken,
}

impl Ingress {
    /// For `orch dev`: `HOST.localhost` stands for each host, and a route with TLS is served without.
    pub fn start_local(client: Client, data_dir: &Path) -> Result<Self, IngressError> {
        let settings = Settings {
            is_local: true,
            ..Settings::default()
        };
        Self::start(client, data_dir, settings)
    }

    fn start(client: Client, data_dir: &Path, settings: Settings) -> Result<Self, IngressError> {
        let folder = DataFolder::open(data_dir)?;
        let access_log = settings.access_log.then(AccessLog::start);
        let proxy = Arc::new(Proxy {
            access_log: access_log.transpose().map_err(IngressError::AccessLog)?,
            settings,
            ..Proxy::default()
        });
        let control = Arc::new(Control::new(proxy.clone(), &folder));
        let acceptor = Arc::new(Acceptor::new(proxy.clone())?);
        let mut chores = JoinSet::new();
        chores.spawn(follow(control.clone(), client));
        chores.spawn(acceptor.connections.clone().keep_time());
        chores.spawn(close_unused_connections(proxy));
        let stop_saving = CancellationToken::new();
        Ok(Self {
            saving: tokio::spawn(control.clone().keep_saved(folder, stop_saving.clone())),
            stop_saving,
            control,
            acceptor,
            accepting: JoinSet::new(),
            chores,
        })
    }

    /// From when it has routes. Returns the listener's address.
    pub fn serve(&mut self, purpose: Purpose, listener: std::net::TcpListener) -> io::Result<SocketAddr> {
        let address = listener.local_addr()?;
        let listener = adopt(listener)?;
        let mut identity = self.control.identity.lock();
        match purpose {
            Purpose::Http => identity.http = Some(address),
            Purpose::Https => {
                identity.https = Some(address);
                let _ = self.control.proxy.https_port.set(address.port());
            }
            Purpose::Tcp => identity.tcp.push(address),
        }
        tracing::info!(%address, ?purpose, "listening");
        let (control, acceptor) = (self.control.clone(), self.acceptor.clone());
        self.accepting.spawn(async move {
            control.has_routes.wait().await;
            acceptor.serve(listener, purpose, address.port()).await;
        });
        Ok(address)
    }

    /// It goes on accepting while it drains, since its successor can start only when it has gone.
    async fn stop(mut self) {
        let connections = &self.acceptor.connections;
        tracing::info!(connections = connections.count(), "finishing its requests");
        let _ = timeout(DRAIN, connections.drain()).await;
        self.accepting.shutdown().await;
        let _ = timeout(LAST_DRAIN, connections.drain()).await;
        self.stop_saving.cancel();
        let _ = self.saving.await;
    }
}

fn adopt(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

async fn close_unused_connections(proxy: Arc<Proxy>) {
    loop {
        sleep(Duration::from_secs(5)).await;
        let endpoints = proxy.table.read().live_endpoints();
        for endpoint in endpoints {
            endpoint.pool.close_unused(Instant::now());
        }
    }
}
