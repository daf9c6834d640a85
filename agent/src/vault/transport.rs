//! HTTP to Vault.

use std::time::{Duration, SystemTime};

use http::{Method, StatusCode};
use orch_agent_core::vault::{Failure, Fault};
use orch_api::VaultSpec;
use orch_outside::{read_whole, retry_after, with_causes};
use reqwest::redirect::Policy;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_ANSWER: usize = 2 << 20;

#[derive(Clone)]
pub(super) struct Transport {
    pub spec: VaultSpec,
    client: reqwest::Client,
    address: Url,
}

/// Vault's own answer, and not that of something in front of it.
pub(super) struct Answer {
    pub status: StatusCode,
    pub body: Body,
    /// By Vault's clock.
    pub date: SystemTime,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Body {
    pub lease_id: String,
    pub lease_duration: u64,
    pub renewable: bool,
    pub data: Value,
    pub auth: Option<Auth>,
    errors: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Auth {
    pub client_token: String,
    pub lease_duration: u64,
    pub renewable: bool,
}

impl Answer {
    /// Why it is no success.
    pub(super) fn complaint(&self) -> String {
        let words = self
            .body
            .errors
            .iter()
            .flatten()
            .flat_map(|error| error.split_whitespace());
        let words = Vec::from_iter(words).join(" ");
        match words.trim_start_matches("1 error occurred: * ") {
            "" if self.status == StatusCode::NOT_FOUND => "there is nothing at that path".into(),
            "" => format!("Vault answers {}", self.status),
            words => format!("Vault says: {words:.300}"),
        }
    }
}

impl Transport {
    pub(super) async fn to(spec: VaultSpec) -> Result<Self, String> {
        let builder = orch_outside::client_for(&spec.address, &spec.ca_certificate).await;
        // A standby sends its callers to the active server.
        let builder = builder.map_err(|error| error.to_string())?.redirect(Policy::limited(2));
        let client = builder.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build();
        Ok(Self {
            client: client.map_err(|error| with_causes(&error))?,
            address: Url::parse(&spec.address).map_err(|error| format!("its address is no URL: {error}"))?,
            spec,
        })
    }

    /// Fails if Vault is away. `path` may end in a query, such as `?version=2`.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        token: &str,
        body: Option<Value>,
    ) -> Result<Answer, Failure> {
        let mut request = self.client.request(method, self.url(path));
        for (name, value) in [("X-Vault-Token", token), ("X-Vault-Namespace", &self.spec.namespace)] {
            if !value.is_empty() {
                request = request.header(name, value);
            }
        }
        if let Some(body) = body {
            request = request
                .header(http::header::CONTENT_TYPE, "application/json")
                .body(body.to_string());
        }
        let address = &self.spec.address;
        let silent = |error: &dyn std::error::Error| {
            let innermost = std::iter::successors(Some(error), |error| error.source()).last();
            Failure::new(
                Fault::Away,
                format!("cannot reach Vault at {address}: {}", innermost.unwrap_or(error)),
            )
        };
        // Its path may have a secret in it.
        let response = request.send().await.map_err(|error| silent(&error.without_url()))?;
        let response = read_whole(response, LARGEST_ANSWER)
            .await
            .map_err(|error| silent(&*error))?;
        let (status, headers) = (response.status(), response.headers());
        let date = headers
            .get(http::header::DATE)
            .and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        let date = date.unwrap_or_else(SystemTime::now);
        let away = |cause| Failure {
            retry_after: retry_after(headers, date),
            ..Failure::new(Fault::Away, cause)
        };
        let is_vaults = |body: &Body| status.is_success() || body.errors.is_some() || !body.data.is_null();
        let body = match serde_json::from_slice(response.body()).ok().filter(is_vaults) {
            Some(body) => body,
            None if status == StatusCode::NO_CONTENT => Body::default(),
            // Such as that of a KV mount, for a path that is of its other version.
            None if status == StatusCode::NOT_FOUND && response.body().starts_with(b"{") => Body::default(),
            None => return Err(away(format!("{address} answers {status}, and not as Vault would"))),
        };
        let answer = Answer { status, body, date };
        // 412 comes from a replica that is behind.
        if status.is_server_error() || matches!(status.as_u16(), 412 | 429 | 472..=474) {
            return Err(away(answer.complaint()));
        }
        Ok(answer)
    }

    fn url(&self, path: &str) -> Url {
        let (path, query) = path
            .split_once('?')
            .map_or((path, None), |(path, query)| (path, Some(query)));
        let mut url = self.address.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path.split('/'));
        }
        url.set_query(query);
        url
    }
}
