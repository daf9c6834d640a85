//! The calls to one provider.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::StatusCode;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use orch_api::{IdentityProvider, IdentityProviderSpec};
use orch_jwt::KeySet;
use orch_outside::{TrustError, client_for, read_whole, with_causes};
use serde::Deserialize;
use serde::de::DeserializeOwned;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Keys are stored with the provider's object, which has a limit.
const LARGEST_ANSWER: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub(super) enum RemoteError {
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error("cannot reach {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{url} answers {code}")]
    Failed { url: String, code: StatusCode },
    #[error("{url} does not answer as OpenID Connect says")]
    Malformed { url: String },
    #[error("it calls itself {0:?}, and spec.issuer must be exactly that")]
    OtherIssuer(String),
    #[error("it names {0:?}, which is not an https URL")]
    Exposed(String),
    #[error("it publishes no keys")]
    NoKeys,
    /// In the provider's words.
    #[error("{0}")]
    Refused(String),
}

/// What a provider says of itself. One for CI may have only keys.
#[derive(Deserialize)]
pub(super) struct Discovery {
    issuer: String,
    jwks_uri: String,
    pub(super) authorization_endpoint: Option<String>,
    pub(super) token_endpoint: Option<String>,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

impl Discovery {
    fn urls(&self) -> impl Iterator<Item = &String> {
        let optional = [
            &self.authorization_endpoint,
            &self.token_endpoint,
            &self.revocation_endpoint,
        ];
        optional.into_iter().flatten().chain([&self.jwks_uri])
    }
}

#[derive(Deserialize)]
pub(super) struct Granted {
    pub(super) id_token: Option<String>,
    pub(super) refresh_token: Option<String>,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
    error_description: Option<String>,
}

/// An OAuth error, fit to be shown.
pub(super) fn describe_refusal(error: &str, description: &str) -> String {
    let colon = if description.is_empty() { "" } else { ": " };
    format!("{error:.64}{colon}{description:.256}").replace(char::is_control, " ")
}

pub(super) struct Remote {
    http: reqwest::Client,
    client_id: String,
    pub(super) discovery: Discovery,
}

impl Remote {
    pub(super) async fn discover(spec: &IdentityProviderSpec) -> Result<Self, RemoteError> {
        let url = format!("{}/.well-known/openid-configuration", spec.issuer.trim_end_matches('/'));
        let builder = client_for(&spec.issuer, &spec.ca_certificate).await?;
        // A redirect could take the client's secret elsewhere. Calls are rare, and an idle connection may have died.
        let builder = builder
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(0);
        let http = builder
            .timeout(TIMEOUT)
            .build()
            .map_err(|error| unreachable(&url, &error))?;
        let discovery: Discovery = parse(&url, &send(&url, http.get(&url)).await?)?;
        if discovery.issuer != spec.issuer {
            return Err(RemoteError::OtherIssuer(format!("{:.256}", discovery.issuer)));
        }
        if let Some(exposed) = discovery.urls().find(|url| !IdentityProvider::is_private_url(url)) {
            return Err(RemoteError::Exposed(format!("{exposed:.256}")));
        }
        Ok(Self {
            http,
            client_id: spec.client_id.clone(),
            discovery,
        })
    }

    pub(super) async fn keys(&self) -> Result<KeySet, RemoteError> {
        let url = &self.discovery.jwks_uri;
        let set: KeySet = parse(url, &send(url, self.http.get(url)).await?)?;
        if set.keys.is_empty() {
            return Err(RemoteError::NoKeys);
        }
        Ok(set)
    }

    /// Sends a form as the cluster's client.
    pub(super) async fn post(
        &self,
        url: &str,
        secret: Option<&str>,
        form: &[(&str, &str)],
    ) -> Result<Bytes, RemoteError> {
        let methods = self.discovery.token_endpoint_auth_methods_supported.as_deref();
        let offers = |method: &str| methods.unwrap_or_default().iter().any(|offered| offered == method);
        let mut request = self
            .http
            .post(url)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = form.to_vec();
        match secret {
            None => form.push(("client_id", &self.client_id)),
            Some(secret) if offers("client_secret_post") && !offers("client_secret_basic") => {
                form.extend([("client_id", self.client_id.as_str()), ("client_secret", secret)]);
            }
            Some(secret) => {
                let escaped = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
                let pair = format!("{}:{}", escaped(&self.client_id), escaped(secret));
                request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(pair)));
            }
        }
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(form)
            .finish();
        send(url, request.body(body)).await
    }
}

fn unreachable(url: &str, error: &dyn std::error::Error) -> RemoteError {
    RemoteError::Unreachable {
        url: url.into(),
        cause: with_causes(error),
    }
}

async fn send(url: &str, request: reqwest::RequestBuilder) -> Result<Bytes, RemoteError> {
    let sent = request.header(ACCEPT, "application/json").send().await;
    let response = sent.map_err(|error| unreachable(url, &error.without_url()))?;
    let read = read_whole(response, LARGEST_ANSWER).await;
    let (head, body) = read.map_err(|error| unreachable(url, &*error))?.into_parts();
    if head.status.is_success() {
        return Ok(body);
    }
    let is_about_request = matches!(head.status.as_u16(), 400 | 401 | 403);
    Err(match serde_json::from_slice::<Refusal>(&body) {
        Ok(refusal) if is_about_request => RemoteError::Refused(describe_refusal(
            &refusal.error,
            &refusal.error_description.unwrap_or_default(),
        )),
        _ => RemoteError::Failed {
            url: url.into(),
            code: head.status,
        },
    })
}

/// The parser's own error is left out, as it may quote a token.
pub(super) fn parse<T: DeserializeOwned>(url: &str, body: &[u8]) -> Result<T, RemoteError> {
    serde_json::from_slice(body).map_err(|_| RemoteError::Malformed { url: url.into() })
}
