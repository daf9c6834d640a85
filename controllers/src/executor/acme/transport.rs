//! HTTPS to an authority.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::StatusCode;
use http::header::{HeaderMap, RETRY_AFTER};
use http_body_util::{BodyExt, Limited};
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::failure::with_causes;
use crate::errand::acme::{Authority, Failure, Fault};

const TIMEOUT: Duration = Duration::from_secs(20);
const LARGEST_ANSWER: usize = 128 << 10;

#[derive(Clone)]
pub(super) struct Transport {
    client: reqwest::Client,
    last: Arc<Mutex<Head>>,
}

/// What the ACME library drops of an answer.
#[derive(Clone, Copy, Default)]
pub(super) struct Head {
    /// None if there was no answer.
    pub(super) status: Option<StatusCode>,
    pub(super) retry_after: Option<Duration>,
}

impl Transport {
    pub(super) async fn to(authority: &Authority) -> Result<Self, Failure> {
        let broken = |error: &dyn std::error::Error| {
            Failure::new(Fault::Passing, format!("cannot set up TLS: {}", with_causes(error)))
        };
        let mut roots = RootCertStore::empty();
        if authority.ca_certificate.is_empty() {
            let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await;
            roots.add_parsable_certificates(found.map_err(|error| broken(&error))?.certs);
        } else {
            roots.add_parsable_certificates(
                CertificateDer::pem_slice_iter(authority.ca_certificate.as_bytes()).flatten(),
            );
        }
        if roots.is_empty() {
            let message = match authority.ca_certificate.as_str() {
                "" => "the controller's host trusts no authority; install ca-certificates, or set spec.caCertificate",
                _ => "spec.caCertificate holds no certificate that can be read",
            };
            return Err(Failure::new(Fault::Passing, message));
        }
        let tls = ClientConfig::builder_with_provider(orch_credentials::cryptography())
            .with_safe_default_protocol_versions()
            .map_err(|error| broken(&error))?;
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
            .user_agent(format!("orch/{}", orch_api::VERSION))
            .https_only(true)
            .timeout(TIMEOUT)
            .build();
        Ok(Self {
            client: client.map_err(|error| broken(&error))?,
            last: Arc::default(),
        })
    }

    pub(super) fn last(&self) -> Head {
        *self.last.lock()
    }

    pub(super) async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, Error> {
        *self.last.lock() = Head::default();
        let other = |error: reqwest::Error| Error::Other(error.into());
        let response = self.client.execute(request.try_into().map_err(other)?).await;
        let (parts, body) = http::Response::from(response.map_err(other)?).into_parts();
        let body = Limited::new(body, LARGEST_ANSWER).collect().await;
        let body = body.map_err(Error::Other)?.to_bytes();
        *self.last.lock() = Head {
            status: Some(parts.status),
            retry_after: retry_after(&parts.headers, SystemTime::now()),
        };
        Ok(http::Response::from_parts(parts, body))
    }
}

impl HttpClient for Transport {
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let this = self.clone();
        Box::pin(async move {
            let (parts, body) = request.into_parts();
            let Ok(body) = body.collect().await;
            let response = this.send(http::Request::from_parts(parts, body.to_bytes())).await?;
            let (parts, body) = response.into_parts();
            let body = Box::new(body);
            Ok(BytesResponse { parts, body })
        })
    }
}

fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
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
