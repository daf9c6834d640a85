//! Starts proxies, and gives them jobs and certificates to serve.

use std::net::SocketAddr;
use std::sync::Arc;

use orch_api::Job;
use orch_api::wire::ingress::{Overview, path_of};
use orch_client::Request;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::*;

pub(crate) const HOST: &str = "shop.test";

/// Answers with its version and allocation, and fails that share of its requests but for `/health`. The versions `hangs`
/// and `breaks` do so to each answer. `/held` waits for the file `go`. It has no manners: SIGTERM ends it at once.
const SERVER: &str = r#"
import http.server, itertools, os, sys, threading, time
count, version, one_in = itertools.count(1), sys.argv[1], int(sys.argv[2])
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    def do_GET(self):
        self.rfile.read(int(self.headers["content-length"] or 0))
        fault = "" if self.path == "/health" else version
        while self.path == "/held" and not os.path.exists(sys.argv[3]):
            open(sys.argv[3] + ".awaited", "w").close()
            time.sleep(0.05)
        time.sleep(900 if fault == "hangs" else 0.5 if self.path == "/slow" else 0)
        body = (version + " " + os.environ["ORCH_ALLOCATION"]).encode()
        self.send_response(500 if one_in and self.path != "/health" and next(count) % one_in == 0 else 200)
        self.send_header("content-length", len(body) + (fault == "breaks"))
        self.close_connection |= fault == "breaks"
        self.end_headers()
        self.wfile.write(body)
    do_POST = do_GET
    def log_message(*_): pass
http.server.ThreadingHTTPServer.request_queue_size = 128
server = http.server.ThreadingHTTPServer(("", int(os.environ["ORCH_PORT_http"])), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
time.sleep(900)
"#;

pub(crate) struct Proxy {
    pub(crate) process: Process,
    pub(crate) http: SocketAddr,
    pub(crate) https: SocketAddr,
    pub(crate) status: SocketAddr,
}

impl Cluster {
    /// A kubeconfig with the role `ingress`.
    pub(crate) async fn proxy_credentials(&self, name: &str) -> String {
        let file = self.sandbox.path(&format!("{name}.kubeconfig"));
        let line = format!("token create {name} --role ingress -A --output-file {file}");
        self.orchctl(&Vec::from_iter(line.split(' '))).await;
        file
    }

    /// Returns once it has the routes.
    pub(crate) async fn start_proxy(&self, name: &str, flags: &[&str]) -> Proxy {
        self.start_proxy_at(Site::Loopback.listen_address(80), name, flags)
            .await
    }

    pub(crate) async fn start_proxy_at(&self, http: SocketAddr, name: &str, flags: &[&str]) -> Proxy {
        let [https, status] = [443, 9000].map(|port| Site::Loopback.listen_address(port));
        let mut command = self.sandbox.command(ORCH);
        command.args(["ingress", "--kubeconfig", &self.proxy_credentials(name).await]);
        command.args(["--data-dir", &self.sandbox.path(name)]).args(flags);
        command.args([("http", http), ("https", https), ("listen", status)].map(|(flag, at)| format!("--{flag}={at}")));
        let process = Process::spawn(&self.sandbox, Site::Loopback, name, command);
        process.prints("has the routes").await;
        Proxy {
            process,
            http,
            https,
            status,
        }
    }

    /// The service `web`, of [`SERVER`]. It fails one request in `one_in`, unless that is 0.
    pub(crate) fn web(&self, count: u32, version: &str, one_in: u32, route: Value) -> Value {
        let script = format!(
            "exec python3 -c '{SERVER}' {version} {one_in} {}",
            self.sandbox.path("go")
        );
        routed(self.job("web", count, &script), json!({"name": "http"}), json!([route]))
    }

    /// It returns once the rollout has ended.
    pub(crate) async fn roll_out(&self, job: &Value) -> Result<String, String> {
        self.submit_routed(job, &["--wait", "--timeout=38s"]).await
    }

    pub(crate) async fn submit_routed(&self, job: &Value, flags: &[&str]) -> Result<String, String> {
        let file = self.sandbox.path("routed.json");
        std::fs::write(&file, job.to_string()).unwrap();
        run(self.orchctl_command(&[&["apply", "-f", &file], flags].concat())).await
    }

    /// Returns once each proxy knows of this many instances, of all routes together.
    pub(crate) async fn is_served_by(&self, count: u32) {
        let instances = async || {
            let response = self.admin.send(Request::get(path_of("routes"))).await.unwrap();
            let overview: Overview = response.json().await.unwrap();
            overview.routes.iter().map(|route| route.instances).sum::<u32>()
        };
        // The proxies have answered only the second question since the first answer's state.
        until("the instances are routed", async || {
            instances().await == count && instances().await == count
        })
        .await;
    }

    /// Puts a certificate for these hosts in the Secret `tls`, and returns the file that it is in.
    pub(crate) async fn certify(&self, hosts: &[&str]) -> String {
        let made = rcgen::generate_simple_self_signed(Vec::from_iter(hosts.iter().map(|it| it.to_string()))).unwrap();
        let data = json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}, "stringData": data});
        self.roll_out(&secret).await.unwrap();
        let file = self.sandbox.path("tls.crt");
        std::fs::write(&file, made.cert.pem()).unwrap();
        file
    }
}

/// With one port, and a service of the job's name on it.
pub(crate) fn routed(job: Job, port: Value, routes: Value) -> Value {
    let service = json!({"name": job.metadata.name, "port": port["name"], "routes": routes});
    let mut job = json!(job);
    let group = &mut job["spec"]["groups"][0];
    group["services"] = json!([service]);
    group["ports"] = json!([port]);
    group["update"] = json!({"minHealthyTime": "200ms"});
    job
}

pub(crate) fn secure_route() -> Value {
    json!({"host": HOST, "tls": {"secret": "tls"}})
}

/// It believes only the certificates in that file.
pub(crate) fn trusting(file: &str) -> Arc<rustls::ClientConfig> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_file_iter(file).unwrap().flatten());
    let builder = rustls::ClientConfig::builder_with_provider(orch_credentials::cryptography());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
}

/// All that comes back for these bytes, until the other side closes.
pub(crate) async fn converse(address: SocketAddr, sent: impl AsRef<[u8]>) -> String {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(sent.as_ref()).await.unwrap();
    let mut answer = Vec::new();
    let read = tokio::time::timeout(PATIENCE, stream.read_to_end(&mut answer)).await;
    drop(read.expect("the connection stayed open"));
    String::from_utf8_lossy(&answer).into()
}

/// The whole answer, from its status code on. Each of `headers` ends its line.
pub(crate) async fn get(address: SocketAddr, host: &str, path: &str, headers: &str) -> String {
    let request = format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n{headers}Connection: close\r\n\r\n");
    converse(address, request).await.replacen("HTTP/1.1 ", "", 1)
}

impl Proxy {
    pub(crate) async fn answers(&self, host: &str, path: &str, status: &str) -> String {
        eventually(&format!("{host}{path} gives {status}"), async || {
            TcpStream::connect(self.http).await.ok()?;
            Some(get(self.http, host, path, "").await).filter(|answer| answer.starts_with(status))
        })
        .await
    }

    pub(crate) async fn metrics(&self) -> String {
        get(self.status, "localhost", "/metrics", "").await
    }
}
