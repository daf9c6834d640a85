//! One HTTP or HTTPS download, with its redirects, through the proxy that the agent's variables name.

use std::fs::File;
use std::io;

use http::header::{ACCEPT_ENCODING, LOCATION};
use http::{StatusCode, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use orch_api::Bytes;
use reqwest::redirect::Policy;
use reqwest::{Client, Response};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;
use url::Url;

use super::checksum::Checksum;
use super::encoding::{Download, Encoding};
use super::error::{BROKE_OFF, Failure};
use super::limits::Limits;
use super::urls::{MALFORMED, is_local, redirect};

const MOST_REDIRECTS: usize = 10;
const SILENT: Failure = Failure::Refused("the server was silent for 30 s");

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Route {
    Direct,
    Proxy,
}

impl Route {
    pub(super) fn to(url: &Url) -> Self {
        let has_proxy = url
            .as_str()
            .parse()
            .is_ok_and(|url| Matcher::from_env().intercept(&url).is_some());
        if has_proxy && !is_local(url) {
            Self::Proxy
        } else {
            Self::Direct
        }
    }

    fn explain(self, failure: Failure) -> Failure {
        match self {
            Self::Direct => failure,
            Self::Proxy => Failure::Proxied(failure.into()),
        }
    }
}

/// Redirects are followed here, so that each has its own route and its own time to answer, and a login goes only with
/// the URL that has it.
pub(super) async fn download(mut url: Uri, checksum: &str, file: File, limits: Limits) -> Result<Download, Failure> {
    for _ in 0..=MOST_REDIRECTS {
        let target = Url::parse(&url.to_string()).map_err(|_| MALFORMED)?;
        let route = Route::to(&target);
        let response = timeout(limits.silence, get(target, route)).await.unwrap_or(Err(SILENT));
        let response = response.map_err(|failure| route.explain(failure))?;
        let location = response
            .headers()
            .get(LOCATION)
            .map(|location| String::from_utf8_lossy(location.as_bytes()));
        match (response.status(), location) {
            (StatusCode::OK, _) => return receive(response, Checksum::new(checksum), file, limits).await,
            (status, Some(location)) if status.is_redirection() => url = redirect(&url, &location)?,
            (status, _) => return Err(route.explain(Failure::Answer(status))),
        }
    }
    Err(Failure::Refused("it is redirected more than 10 times"))
}

async fn get(url: Url, route: Route) -> Result<Response, Failure> {
    let mut roots = RootCertStore::empty();
    // The host's authorities are read each time: they are large, and an operator may add one. A proxy may use TLS too.
    if url.scheme() == "https" || route == Route::Proxy {
        let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs)
            .await
            .map_err(|_| BROKE_OFF)?;
        roots.add_parsable_certificates(found.certs);
    }
    let tls = ClientConfig::builder_with_provider(orch_credentials::cryptography());
    let tls = tls.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let mut client = Client::builder()
        .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
        .user_agent(format!("orch/{}", orch_api::VERSION))
        .redirect(Policy::none())
        // Only the checksum and the name can tell whether an encoding is to be undone.
        .no_decompression();
    if route == Route::Direct {
        client = client.no_proxy();
    }
    // To say nothing would be to accept every encoding.
    Ok(client
        .build()?
        .get(url)
        .header(ACCEPT_ENCODING, "identity")
        .send()
        .await?)
}

async fn receive(
    mut response: Response,
    mut checksum: Checksum,
    file: File,
    limits: Limits,
) -> Result<Download, Failure> {
    let too_large = Failure::TooLarge(Bytes(limits.size));
    if response.content_length().is_some_and(|length| length > limits.size) {
        return Err(too_large);
    }
    let mut file = tokio::fs::File::from_std(file);
    let mut size = 0;
    while let Some(chunk) = timeout(limits.silence, response.chunk()).await.map_err(|_| SILENT)?? {
        size += chunk.len() as u64;
        if size > limits.size {
            return Err(too_large);
        }
        checksum.update(&chunk);
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(Download {
        file: file.into_std().await,
        checksum,
        encoding: Encoding::of(response.headers()),
    })
}
