//! Let's Encrypt's test authority, and a name server that gives it 127.0.0.1 for every host.

use std::net::SocketAddr;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::harness::{Process, Sandbox, Site, eventually};

pub(super) struct Pebble {
    pub(super) address: SocketAddr,
    /// That of its own HTTPS, as PEM.
    pub(super) certificate: String,
    /// Serves as Pebble does.
    pub(super) acceptor: TlsAcceptor,
    /// Trusts what it issues.
    pub(super) visitor: TlsConnector,
    _processes: [Process; 2],
}

impl Pebble {
    /// It checks challenges at `http_port`, and its certificates last for `life` seconds.
    pub(super) async fn start(sandbox: &Sandbox, http_port: u16, life: u64) -> Self {
        let [address, management, dns, unused] = [(); 4].map(|()| Site::Loopback.listen_address(0));
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let (certificate, key) = (own.cert.pem(), own.signing_key.serialize_pem());
        let config = json!({"pebble": {
            "listenAddress": address, "managementListenAddress": management,
            "certificate": sandbox.path("pebble.crt"), "privateKey": sandbox.path("pebble.key"),
            "httpPort": http_port, "tlsPort": unused.port(), "certificateValidityPeriod": life,
        }});
        for (name, text) in [("crt", &certificate), ("key", &key), ("json", &config.to_string())] {
            std::fs::write(sandbox.path(&format!("pebble.{name}")), text).unwrap();
        }
        let mut names = sandbox.command("pebble-challtestsrv");
        names.args([format!("-dns01={dns}"), format!("-management={unused}")]);
        names.args(["-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6="]);
        let mut pebble = sandbox.command("pebble");
        pebble.args(["-config", &sandbox.path("pebble.json"), "-dnsserver", &dns.to_string()]);
        // Left to chance, these would decide how many orders a test counts.
        pebble.envs([
            ("PEBBLE_VA_NOSLEEP", "1"),
            ("PEBBLE_WFE_NONCEREJECT", "0"),
            ("PEBBLE_AUTHZREUSE", "0"),
        ]);
        let processes = [("names", names), ("pebble", pebble)]
            .map(|(name, command)| Process::spawn(sandbox, Site::Loopback, name, command));

        let connector = trusting(&certificate);
        let root = eventually("pebble answers", async || {
            TcpStream::connect(dns).await.ok()?;
            TcpStream::connect(address).await.ok()?;
            let answer = exchange(&connector, management, b"GET /roots/0 HTTP/1.0\r\n\r\n").await?;
            answer.contains("BEGIN CERTIFICATE").then_some(answer)
        });
        let server = ServerConfig::builder_with_provider(orch_credentials::cryptography())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![own.cert.der().clone()],
                PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap(),
            );
        Self {
            address,
            visitor: trusting(&root.await),
            acceptor: Arc::new(server.unwrap()).into(),
            certificate,
            _processes: processes,
        }
    }
}

pub(super) fn trusting(pem: &str) -> TlsConnector {
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap())
        .unwrap();
    let builder = ClientConfig::builder_with_provider(orch_credentials::cryptography());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    // So that each handshake shows a certificate.
    config.resumption = rustls::client::Resumption::disabled();
    Arc::new(config).into()
}

pub(super) async fn connect(
    connector: &TlsConnector,
    address: SocketAddr,
    host: &str,
) -> std::io::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.to_owned()).unwrap();
    connector.connect(name, TcpStream::connect(address).await?).await
}

/// Sends a request of HTTP/1.0, and returns the whole answer.
pub(super) async fn exchange(connector: &TlsConnector, address: SocketAddr, request: &[u8]) -> Option<String> {
    let mut stream = connect(connector, address, "127.0.0.1").await.ok()?;
    stream.write_all(request).await.ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.ok()?;
    Some(answer)
}
