//! Picks the certificate for each handshake from the present table.

use std::fmt;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::proxy::Proxy;

pub(super) fn acceptor(proxy: Arc<Proxy>) -> Result<TlsAcceptor, rustls::Error> {
    let mut config = ServerConfig::builder_with_provider(orch_credentials::cryptography())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Certificates(proxy)));
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    // Clients hold their own sessions, so that any number can resume.
    config.ticketer = rustls::crypto::ring::Ticketer::new()?;
    Ok(Arc::new(config).into())
}

struct Certificates(Arc<Proxy>);

impl fmt::Debug for Certificates {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Certificates")
    }
}

impl ResolvesServerCert for Certificates {
    /// A client that names no host, or an unknown one, learns of no other.
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0
            .table
            .read()
            .certificate(hello.server_name()?.trim_end_matches('.'))
    }
}
