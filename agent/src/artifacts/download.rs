//! One HTTP or HTTPS download, with its redirects.

use std::fs::File;
use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, HOST, LOCATION, USER_AGENT};
use http::{Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Empty};
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use orch_api::Bytes;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use url::Url;

use super::checksum::Checksum;
use super::encoding::{Download, Encoding};
use super::{BROKE_OFF, Failure, Limits};

const MOST_REDIRECTS: usize = 10;
const SILENT: Failure = Failure::Refused("the server was silent for 30 s");
const MALFORMED: Failure = Failure::Refused("the address is not a valid HTTP or HTTPS URL");

pub(super) fn parse(url: &str) -> Result<Uri, Failure> {
    let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
    url.parse().ok().filter(is_http).ok_or(MALFORMED)
}

pub(super) async fn download(mut url: Uri, checksum: &str, file: File, limits: Limits) -> Result<Download, Failure> {
    for _ in 0..=MOST_REDIRECTS {
        let mut connection = JoinSet::new();
        let response = timeout(limits.silence, get(&url, &mut connection)).await.map_err(|_| SILENT)??;
        let location = response.headers().get(LOCATION).map(|location| String::from_utf8_lossy(location.as_bytes()));
        match (response.status(), location) {
            (StatusCode::OK, _) => {
                let (encoding, mut checksum) = (Encoding::of(response.headers()), Checksum::new(checksum));
                let file = receive(response.into_body(), &mut checksum, file, limits).await?;
                return Ok(Download { file, checksum, encoding });
            }
            (status, Some(location)) if status.is_redirection() => url = redirect(&url, &location)?,
            (status, _) => return Err(Failure::Answer(status)),
        }
    }
    Err(Failure::Refused("it is redirected more than 10 times"))
}

pub(super) fn redirect(from: &Uri, location: &str) -> Result<Uri, Failure> {
    let to =
        Url::parse(&from.to_string()).and_then(|from| from.join(location)).ok().and_then(|to| parse(to.as_str()).ok());
    let to = to.ok_or(Failure::Refused("it is redirected to an address that is not a valid HTTP or HTTPS URL"))?;
    if from.scheme_str() == Some("https") && to.scheme_str() != Some("https") {
        return Err(Failure::Refused("it is redirected from HTTPS to HTTP"));
    }
    Ok(to)
}

/// The connection lasts as long as `connection` does.
async fn get(url: &Uri, connection: &mut JoinSet<hyper::Result<()>>) -> Result<Response<Incoming>, Failure> {
    let authority = url.authority().ok_or(MALFORMED)?;
    let (login, address) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
    let mut request = Request::get(url.path_and_query().map_or("/", |path| path.as_str()))
        .header(HOST, address)
        // To say nothing would be to accept every encoding.
        .header(ACCEPT_ENCODING, "identity")
        .header(USER_AGENT, format!("orch/{}", orch_api::VERSION));
    if !login.is_empty() {
        request = request.header(AUTHORIZATION, format!("Basic {}", STANDARD.encode(unescape(login))));
    }
    let request = request.body(Empty::new()).map_err(|_| MALFORMED)?;
    let (host, is_secure) = (authority.host().trim_matches(['[', ']']), url.scheme_str() == Some("https"));
    let stream = TcpStream::connect((host, authority.port_u16().unwrap_or(if is_secure { 443 } else { 80 }))).await?;
    if !is_secure {
        return send(stream, request, connection).await;
    }
    let name = ServerName::try_from(host.to_owned()).map_err(|_| MALFORMED)?;
    let connector = tokio::task::spawn_blocking(connector).await.map_err(|_| BROKE_OFF)??;
    send(connector.connect(name, stream).await?, request, connection).await
}

fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece.split_at_checked(2).and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        let (byte, rest) = escape.unwrap_or((b'%', piece));
        bytes.push(byte);
        bytes.extend(rest.bytes());
    }
    bytes
}

/// The host's authorities are read each time: they are large, and an operator may add one.
fn connector() -> io::Result<TlsConnector> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let builder = rustls::ClientConfig::builder_with_provider(orch_credentials::cryptography());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}

async fn send(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Empty<bytes::Bytes>>,
    connection: &mut JoinSet<hyper::Result<()>>,
) -> Result<Response<Incoming>, Failure> {
    let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    connection.spawn(driver);
    Ok(sender.send_request(request).await?)
}

async fn receive(mut body: Incoming, checksum: &mut Checksum, file: File, limits: Limits) -> Result<File, Failure> {
    let (mut file, mut size) = (tokio::fs::File::from_std(file), 0_u64);
    loop {
        if size.saturating_add(body.size_hint().lower()) > limits.size {
            return Err(Failure::TooLarge(Bytes(limits.size)));
        }
        let Some(frame) = timeout(limits.silence, body.frame()).await.map_err(|_| SILENT)? else { break };
        let chunk = frame?.into_data().unwrap_or_default();
        size += chunk.len() as u64;
        checksum.update(&chunk);
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(file.into_std().await)
}
