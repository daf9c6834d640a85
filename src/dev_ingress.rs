//! The proxy of `orch dev`, which starts with the first route and opens the ports that routes name.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;

use anyhow::Context;
use orch_api::{Job, Kind, Object, Route};
use orch_client::{Change, Client, Feed};
use orch_ingress::{Ingress, Purpose};
use tokio::sync::mpsc::UnboundedSender;

const USUAL_PORT: u16 = 8080;

pub(crate) struct DevIngress {
    data_dir: PathBuf,
    /// The one that the user chose, until the proxy takes it.
    listener: Option<TcpListener>,
    running: Option<(Ingress, SocketAddr)>,
    tcp_ports: BTreeSet<u16>,
}

impl DevIngress {
    pub(crate) fn new(address: Option<SocketAddr>, data_dir: PathBuf) -> anyhow::Result<Self> {
        let bind = |address| TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"));
        Ok(Self {
            data_dir,
            listener: address.map(bind).transpose()?,
            running: None,
            tcp_ports: BTreeSet::new(),
        })
    }

    /// Sends a line about each new route to `news`.
    pub(crate) async fn follow(&mut self, client: &Client, news: UnboundedSender<String>) -> anyhow::Result<()> {
        let mut feed = Feed::new(client.clone(), &[Kind::Job]);
        let mut told = BTreeSet::new();
        loop {
            for change in feed.next().await.map(|update| update.changes).unwrap_or_default() {
                let Change::Put(Object::Job(job)) = change else {
                    continue;
                };
                for route in routes_of(&job) {
                    if told.insert((job.metadata.uid, route.clone())) {
                        let _ = news.send(format!("{} {}", job.metadata.name, self.serve(client, &route)?));
                    }
                }
            }
        }
    }

    /// Says where.
    fn serve(&mut self, client: &Client, route: &Route) -> anyhow::Result<String> {
        let (ingress, address) = match &mut self.running {
            Some(running) => running,
            none => {
                let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
                let listener = self
                    .listener
                    .take()
                    .map_or_else(|| bind(USUAL_PORT).or_else(|_| bind(0)), Ok);
                let mut ingress = Ingress::start_local(client.clone(), &self.data_dir)?;
                let address = listener.and_then(|listener| ingress.serve(Purpose::Http, listener));
                none.insert((ingress, address.context("cannot open a port for routes")?))
            }
        };
        let Some(port) = route.port else {
            let name = route.host.replace('*', "any");
            let suffix = if name == "localhost" || name.ends_with(".localhost") {
                ""
            } else {
                ".localhost"
            };
            let path = route.path.trim_end_matches('/');
            return Ok(format!("is at http://{name}{suffix}:{}{path}", address.port()));
        };
        let address = SocketAddr::new(address.ip(), port);
        if !self.tcp_ports.contains(&port) {
            if let Err(error) = TcpListener::bind(address).and_then(|it| ingress.serve(Purpose::Tcp, it)) {
                return Ok(format!("cannot be served at {address}: {error}"));
            }
            self.tcp_ports.insert(port);
        }
        Ok(format!("is at {address}"))
    }
}

fn routes_of(job: &Job) -> Vec<Route> {
    let key = job.metadata.key();
    let routes = job.spec.groups.iter().flat_map(|group| group.routes(&key));
    routes.map(|(_, route)| route).collect()
}
