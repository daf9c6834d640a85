//! One HTTP or TCP probe. The caller sets the deadline.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, HOST, USER_AGENT};
use http::{HeaderValue, Request};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use orch_api::{HttpCheck, Scheme};
use orch_credentials::cryptography;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// Docker's proxy accepts a connection before it tries the container, and hangs up within this time if that fails.
const PROXY_PATIENCE: Duration = Duration::from_millis(50);

static TLS: LazyLock<Result<Arc<ClientConfig>, rustls::Error>> = LazyLock::new(|| {
    let builder = ClientConfig::builder_with_provider(cryptography());
    let builder = builder.with_safe_default_protocol_versions()?.dangerous();
    Ok(builder
        .with_custom_certificate_verifier(Arc::new(AnyCertificate))
        .with_no_client_auth()
        .into())
});

#[derive(Debug, thiserror::Error)]
pub(super) enum ProbeError {
    #[error("cannot connect to {address}")]
    Connect {
        address: SocketAddr,
        source: std::io::Error,
    },
    #[error("nothing in the container listens behind the port")]
    HungUp,
    #[error("TLS failed")]
    Tls(#[source] std::io::Error),
    #[error("cannot form the request")]
    Request(#[from] http::Error),
    #[error("the request failed")]
    Http(#[from] hyper::Error),
    #[error("the answer was {0}")]
    Status(http::StatusCode),
}

pub(super) async fn tcp(mut stream: TcpStream, is_proxied: bool) -> Result<(), ProbeError> {
    if is_proxied && let Ok(Ok(0) | Err(_)) = tokio::time::timeout(PROXY_PATIENCE, stream.read(&mut [0])).await {
        return Err(ProbeError::HungUp);
    }
    Ok(())
}

/// `address` is for the Host header.
pub(super) async fn http(stream: TcpStream, address: SocketAddr, check: &HttpCheck) -> Result<(), ProbeError> {
    let request = Request::builder().method(check.method.as_str()).uri(&check.path);
    let request = check
        .headers
        .iter()
        .fold(request, |request, (name, value)| request.header(name, &value.0));
    let mut request = request.body(Empty::new())?;
    for (name, value) in [
        (HOST, address.to_string()),
        (USER_AGENT, "orch-check".into()),
        (CONNECTION, "close".into()),
    ] {
        request
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::try_from(value).map_err(http::Error::from)?);
    }

    if check.scheme == Scheme::Http {
        return exchange(stream, request).await;
    }
    // A server with several certificates picks one by the name in the Host header.
    let host = request
        .headers()
        .get(HOST)
        .and_then(|host| host.to_str().ok()?.split(':').next());
    let name = host
        .and_then(|host| ServerName::try_from(host.to_owned()).ok())
        .unwrap_or(address.ip().into());
    let connector = TlsConnector::from(
        TLS.clone()
            .map_err(|error| ProbeError::Tls(std::io::Error::other(error)))?,
    );
    exchange(connector.connect(name, stream).await.map_err(ProbeError::Tls)?, request).await
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Empty<Bytes>>,
) -> Result<(), ProbeError> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let mut answer = std::pin::pin!(sender.send_request(request));
    let response = tokio::select! {
        response = &mut answer => response,
        _ = connection => answer.await,
    };
    match response?.status() {
        status if status.is_success() || status.is_redirection() => Ok(()),
        status => Err(ProbeError::Status(status)),
    }
}

/// A check asks whether a task of this node answers, not who it is, and no certificate names a dynamic address.
#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        cryptography().signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use super::*;

    /// Answers one request, and returns it.
    async fn serve(answer: &'static str) -> (SocketAddr, tokio::task::JoinHandle<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let serving = tokio::spawn(async move {
            let mut stream = listener.accept().await.unwrap().0;
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n") {
                request.push(stream.read_u8().await.unwrap());
            }
            stream.write_all(answer.as_bytes()).await.unwrap();
            String::from_utf8(request).unwrap()
        });
        (address, serving)
    }

    #[tokio::test]
    async fn an_http_check_passes_on_a_status_of_200_to_399() {
        let check = serde_json::json!({"path": "/up?deep", "method": "HEAD", "headers": {"Host": "shop"}});
        let check = serde_json::from_value(check).unwrap();
        for (answer, passes) in [
            ("HTTP/1.0 200 OK\r\n\r\n", true),
            ("HTTP/1.1 302 Found\r\n\r\n", true),
            ("HTTP/1.1 400 Bad\r\n\r\n", false),
            ("HTTP/1.1 503 Away\r\n\r\n", false),
            ("SSH-2.0\r\n", false),
            ("", false),
        ] {
            let (address, serving) = serve(answer).await;
            assert_eq!(
                http(TcpStream::connect(address).await.unwrap(), address, &check)
                    .await
                    .is_ok(),
                passes,
                "{answer}"
            );
            let request = serving.await.unwrap();
            assert!(
                request.starts_with("HEAD /up?deep HTTP/1.1\r\nhost: shop\r\n"),
                "{request}"
            );
        }
    }

    #[tokio::test]
    async fn a_tcp_check_behind_a_proxy_fails_if_that_hangs_up() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        for (hangs_up, is_proxied, passes) in [(false, true, true), (true, false, true), (true, true, false)] {
            let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            let _accepted = Some(listener.accept().await.unwrap()).take_if(|_| !hangs_up);
            assert_eq!(tcp(stream, is_proxied).await.is_ok(), passes);
        }
    }
}
