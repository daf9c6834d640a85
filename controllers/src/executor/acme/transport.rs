//! HTTPS to an authority.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient};
use orch_outside::{retry_after, with_causes};
use parking_lot::Mutex;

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
        let broken = |error: &dyn std::error::Error| Failure::new(Fault::Passing, with_causes(error));
        let client = orch_outside::client_for(&authority.directory, &authority.ca_certificate).await;
        let client = client.map_err(|error| broken(&error))?.timeout(TIMEOUT).build();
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
        let whole = orch_outside::read_whole(response.map_err(other)?, LARGEST_ANSWER).await;
        let (parts, body) = whole.map_err(Error::Other)?.into_parts();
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
