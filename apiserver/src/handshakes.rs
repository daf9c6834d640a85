//! Paces TLS handshakes.
//!
//! A task that wakes waits for all that are ready to run. Were hundreds of key exchanges among those, each step of a
//! heartbeat or a lease's renewal would wait for them all.

use std::io;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

const AT_ONCE: usize = 8;

pub(crate) struct Handshakes {
    config: Arc<ServerConfig>,
    permits: Semaphore,
}

impl Handshakes {
    pub(crate) fn new(config: Arc<ServerConfig>) -> Self {
        Self {
            config,
            permits: Semaphore::new(AT_ONCE),
        }
    }

    /// A permit covers only the computing, so a slow client holds none.
    pub(crate) async fn accept<S: AsyncRead + AsyncWrite + Unpin>(&self, socket: S) -> io::Result<TlsStream<S>> {
        let hello = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
        let permit = self.permits.acquire().await;
        // Otherwise a permit would end in the poll that took it, and none would ever be waited for.
        tokio::task::yield_now().await;
        let rest = hello.into_stream(self.config.clone());
        drop(permit);
        rest.await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use orch_credentials::cryptography;
    use rustls::server::{ClientHello, ResolvesServerCert};
    use rustls::sign::CertifiedKey;
    use rustls::{ClientConfig, ClientConnection, RootCertStore};
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[derive(Debug, Default)]
    struct Counter(AtomicUsize);

    impl ResolvesServerCert for Counter {
        fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
            self.0.fetch_add(1, Ordering::Relaxed);
            None
        }
    }

    fn hello() -> Vec<u8> {
        let builder = ClientConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .unwrap();
        let config = builder
            .with_root_certificates(RootCertStore::empty())
            .with_no_client_auth();
        let mut bytes = Vec::new();
        ClientConnection::new(config.into(), "localhost".try_into().unwrap())
            .unwrap()
            .write_tls(&mut bytes)
            .unwrap();
        bytes
    }

    #[tokio::test]
    async fn other_work_runs_between_the_handshakes_of_a_crowd_and_silent_clients_delay_none() {
        const CROWD: usize = 200;
        let begun = Arc::new(Counter::default());
        let hello = hello();
        let builder = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .unwrap();
        let config = builder.with_no_client_auth().with_cert_resolver(begun.clone());
        let handshakes = Arc::new(Handshakes::new(config.into()));
        let mut clients = Vec::new();
        for sent in [&[][..], &hello].into_iter().flat_map(|sent| [sent; CROWD]) {
            let (mut client, socket) = tokio::io::duplex(4096);
            tokio::task::unconstrained(client.write_all(sent)).await.unwrap();
            clients.push(client);
            let handshakes = handshakes.clone();
            tokio::spawn(async move { handshakes.accept(socket).await.is_ok() });
        }
        let other_work = tokio::spawn(async move {
            let mut seen = 0;
            for _ in 0..CROWD {
                let before = std::mem::replace(&mut seen, begun.0.load(Ordering::Relaxed));
                assert!(
                    seen - before <= 4 * AT_ONCE,
                    "it waited for {} handshakes",
                    seen - before
                );
                tokio::task::yield_now().await;
            }
            seen
        });
        assert_eq!(other_work.await.unwrap(), CROWD);
    }
}
