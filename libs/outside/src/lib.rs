//! HTTP to the systems outside the cluster that an administrator names, such as Vault or an ACME authority.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{HeaderMap, RETRY_AFTER};
use http_body_util::{BodyExt, Limited};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error("this host trusts no authority; install ca-certificates, or set spec.caCertificate")]
    NoRoots,
    #[error("spec.caCertificate holds no certificate that can be read")]
    Unreadable,
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

/// For calls to `url`. They trust the PEM text `ca_certificate`, or the host's roots if that is empty. They use the proxy
/// of the environment, unless `url` is on loopback. The caller sets a timeout, and what to do with redirects.
pub async fn client_for(url: &str, ca_certificate: &str) -> Result<reqwest::ClientBuilder, TrustError> {
    let url = reqwest::Url::parse(url).ok();
    let is_plain = url.as_ref().is_some_and(|url| url.scheme() == "http");
    let mut roots = RootCertStore::empty();
    if ca_certificate.is_empty() {
        let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await;
        roots.add_parsable_certificates(found.into_iter().flat_map(|found| found.certs));
        if roots.is_empty() && !is_plain {
            return Err(TrustError::NoRoots);
        }
    } else {
        let pem = ca_certificate.trim_start_matches('\u{feff}');
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
        if roots.is_empty() {
            return Err(TrustError::Unreadable);
        }
    }
    let tls =
        ClientConfig::builder_with_provider(orch_credentials::cryptography()).with_safe_default_protocol_versions()?;
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
        .user_agent(format!("orch/{}", orch_api::VERSION))
        .https_only(!is_plain);
    let is_local = url.as_ref().and_then(reqwest::Url::host_str).is_some_and(is_loopback);
    Ok(if is_local { builder.no_proxy() } else { builder })
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// Fails on a body of more than `largest` bytes.
pub async fn read_whole(
    response: reqwest::Response,
    largest: usize,
) -> Result<http::Response<Bytes>, Box<dyn std::error::Error + Send + Sync>> {
    let (parts, body) = http::Response::from(response).into_parts();
    let body = Limited::new(body, largest).collect().await?;
    Ok(http::Response::from_parts(parts, body.to_bytes()))
}

/// An error and all its causes, on one line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

/// How long an answer asks its reader to stay away.
pub fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
        for (text, seconds) in [
            ("120", Some(120)),
            ("Thu, 01 Jan 1970 01:00:00 GMT", Some(3540)),
            ("Thu, 01 Jan 1970 00:00:00 GMT", None),
            ("-1", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
