//! A cluster with an authority, and a job whose routes have `tls: auto`.

use std::net::SocketAddr;

use orch_api::{Certificate, CertificateIssuer, CertificateStatus, ControllerName, Job, ObjectKey};
use rustls::pki_types::CertificateDer;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::pebble::{Pebble, connect};
use super::relay::Relay;
use crate::harness::{Cluster, Plan, Process, Site, eventually, key, until};

pub(super) const HOST: &str = "shop.example";
pub(super) const YEAR: u64 = 365 * 86_400;
const SERVE: &str = "echo welcome > $ORCH_LOCAL_DIR/index.html; \
    exec /bin/busybox httpd -f -p 127.0.0.1:$ORCH_PORT_http -h $ORCH_LOCAL_DIR";

pub(super) struct Shop {
    /// The certificates controller, which has a process and a token of its own.
    pub(super) controller: Process,
    pub(super) relay: Relay,
    /// Where each proxy serves HTTPS.
    pub(super) proxies: Vec<SocketAddr>,
    /// Where the authority checks, and the next proxy serves HTTP.
    pub(super) http: SocketAddr,
    pebble: Pebble,
    processes: Vec<Process>,
    pub(super) cluster: Cluster,
}

impl Shop {
    /// With no issuer, proxy, node or job. Certificates last for `life` seconds.
    pub(super) async fn start(life: u64) -> Self {
        let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
        let others = ControllerName::ALL
            .iter()
            .filter(|name| **name != ControllerName::Certificates);
        let mut command = cluster.sandbox.command(&cluster.sandbox.orch);
        command.args([
            "controller",
            &Vec::from_iter(others.map(|name| name.as_str())).join(","),
        ]);
        command.args(["--kubeconfig", &cluster.servers[0].file("controllers/all.kubeconfig")]);
        let others = Process::spawn(&cluster.sandbox, Site::Loopback, "controllers", command);
        let controller = cluster.spawn_controller(ControllerName::Certificates, "certificates", &[]);
        let http = Site::Loopback.listen_address(80);
        let pebble = Pebble::start(&cluster.sandbox, http.port(), life).await;
        cluster.leader_of(ControllerName::Certificates).await;
        Self {
            controller,
            relay: Relay::start(&pebble).await,
            proxies: Vec::new(),
            http,
            pebble,
            processes: vec![others],
            cluster,
        }
    }

    pub(super) async fn add_issuer(&self) {
        let spec = json!({
            "directory": self.relay.directory, "caCertificate": self.pebble.certificate,
            "email": "ops@shop.example", "acceptTerms": true,
        });
        let issuer = serde_json::from_value(json!({"metadata": {"name": "default"}, "spec": spec}));
        self.cluster
            .admin
            .create::<CertificateIssuer>(&issuer.unwrap())
            .await
            .unwrap();
    }

    pub(super) async fn add_proxy(&mut self) {
        let name = format!("proxy-{}", self.proxies.len());
        let http = std::mem::replace(&mut self.http, Site::Loopback.listen_address(80));
        let proxy = self.cluster.start_proxy_at(http, &name, &[]).await;
        self.processes.push(proxy.process);
        self.proxies.push(proxy.https);
    }

    /// Creates the job `name`, with one route.
    pub(super) async fn route(&self, name: &str, host: &str) {
        let mut job = json!(self.cluster.job(name, 1, SERVE));
        let group = &mut job["spec"]["groups"][0];
        group["ports"] = json!([{"name": "http"}]);
        group["services"] = json!([{"name": name, "port": "http", "routes": [{"host": host, "tls": "auto"}]}]);
        let job: Job = serde_json::from_value(job).unwrap();
        self.cluster.admin.create(&job).await.unwrap();
    }

    pub(super) async fn unroute(&self, name: &str) {
        self.cluster.admin.delete::<Job>(&key(name)).await.unwrap();
        until("the job is gone", async || {
            self.cluster.admin.get::<Job>(&key(name)).await.is_err()
        })
        .await;
    }

    pub(super) async fn status(&self, host: &str) -> Option<CertificateStatus> {
        let found = self.cluster.admin.get::<Certificate>(&ObjectKey::global(host)).await;
        Some(found.ok()?.status)
    }

    pub(super) async fn says(&self, host: &str, words: &str) -> CertificateStatus {
        eventually(&format!("the Certificate says {words:?}"), async || {
            self.status(host).await.filter(|status| status.message.contains(words))
        })
        .await
    }

    /// The certificate that the proxy shows, if a client that trusts only the authority accepts it.
    pub(super) async fn shake_hands(&self, proxy: usize, host: &str) -> std::io::Result<CertificateDer<'static>> {
        let stream = connect(&self.pebble.visitor, self.proxies[proxy], host).await?;
        Ok(stream.get_ref().1.peer_certificates().unwrap()[0].clone())
    }

    pub(super) async fn is_trusted(&self, proxy: usize, host: &str) -> CertificateDer<'static> {
        let what = format!("proxy-{proxy} has a certificate for {host}");
        eventually(&what, async || self.shake_hands(proxy, host).await.ok()).await
    }

    /// Whether the job's page comes, over trusted HTTPS.
    pub(super) async fn visit(&self, proxy: usize) -> Result<(), String> {
        let mut answer = String::new();
        let visiting = async {
            let mut stream = connect(&self.pebble.visitor, self.proxies[proxy], HOST).await?;
            let request = format!("GET / HTTP/1.1\r\nhost: {HOST}\r\nconnection: close\r\n\r\n");
            stream.write_all(request.as_bytes()).await?;
            stream.read_to_string(&mut answer).await
        };
        visiting.await.map_err(|error| error.to_string())?;
        if answer.contains("welcome") {
            Ok(())
        } else {
            Err(answer)
        }
    }
}
