//! Requests that ride out a server's restart or a failover.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use orch_api::{Kind, ObjectKey, Reason};
use orch_backoff::Backoff;
use orch_client::{Client, ClientError, Request};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

const SELF_REVIEW_PATH: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
/// Outlasts an election, or the restart of a lone server.
const PATIENCE: Duration = Duration::from_secs(15);
/// A cluster that has never answered is most likely not running, and the user should hear that soon.
const PATIENCE_AT_FIRST: Duration = Duration::from_secs(1);
/// Requests in flight, for a command that names many objects.
pub(crate) const AT_ONCE: usize = 32;

/// Objects travel as plain JSON, so that fields from a newer server survive.
#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) client: Client,
    has_answered: Arc<AtomicBool>,
}

pub(crate) struct Attempts<T> {
    pub(crate) outcome: Result<T, ClientError>,
    /// An earlier attempt may have taken effect.
    pub(crate) in_doubt: bool,
}

impl Api {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            has_answered: Arc::default(),
        }
    }

    /// Repeats the request after a transient failure, so it must be safe to do twice.
    pub(crate) async fn attempt<T: DeserializeOwned>(&self, request: impl Fn() -> Request) -> Attempts<T> {
        let mut backoff = backoff();
        let mut in_doubt = false;
        let mut failing_since = None;
        loop {
            let outcome = async { typed(&self.client.send(request()).await?.json().await?) }.await;
            if !matches!(outcome, Err(ClientError::Unreachable(_))) {
                self.has_answered.store(true, Ordering::Relaxed);
            }
            let patience = if self.has_answered.load(Ordering::Relaxed) {
                PATIENCE
            } else {
                PATIENCE_AT_FIRST
            };
            match outcome {
                Err(error)
                    if error.is_transient() && failing_since.get_or_insert(Instant::now()).elapsed() < patience =>
                {
                    in_doubt |= error.is_outcome_unknown();
                }
                outcome => return Attempts { outcome, in_doubt },
            }
            backoff.wait().await;
        }
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, request: impl Fn() -> Request) -> Result<T, ClientError> {
        self.attempt(request).await.outcome
    }

    /// The name that the cluster knows the caller by.
    pub(crate) async fn user(&self) -> Result<String, ClientError> {
        let review: Value = self.json(|| Request::post(SELF_REVIEW_PATH).json(&json!({}))).await?;
        Ok(review["status"]["userInfo"]["username"]
            .as_str()
            .unwrap_or_default()
            .into())
    }

    /// None if there is no such object.
    pub(crate) async fn find(&self, kind: Kind, key: &ObjectKey) -> Result<Option<Value>, ClientError> {
        match self.json(|| Request::get(kind.path(key))).await {
            Err(error) if error.reason() == Some(Reason::NotFound) => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

pub(crate) fn backoff() -> Backoff {
    Backoff::new(Duration::from_millis(50), Duration::from_secs(1))
}

pub(crate) fn key_of(object: &Value) -> ObjectKey {
    let part = |name| object["metadata"][name].as_str().unwrap_or_default();
    ObjectKey::new(part("namespace"), part("name"))
}

/// Takes the array at `field`, such as a list's `items`.
pub(crate) fn take_array(holder: &mut Value, field: &str) -> Vec<Value> {
    holder
        .get_mut(field)
        .and_then(Value::as_array_mut)
        .map(std::mem::take)
        .unwrap_or_default()
}

/// A value from a later release is left out, so the result is for showing and not for writing back.
pub(crate) fn typed<T: DeserializeOwned>(object: &Value) -> Result<T, ClientError> {
    let malformed = |error| ClientError::Malformed(format!("{error}; this orchctl may be older than the server"));
    T::deserialize(object)
        .or_else(|_| T::deserialize(without_unknown(object.clone())))
        .map_err(malformed)
}

/// Of an object, or a list of them.
fn without_unknown(mut json: Value) -> Value {
    if let Some(kind) = Kind::ALL.iter().find(|kind| json["kind"] == kind.info().name) {
        return kind
            .read(json.to_string().as_bytes())
            .map_or(json, |reading| json!(reading.object));
    }
    if let Some(Value::Array(items)) = json.get_mut("items") {
        for item in items.iter_mut() {
            *item = without_unknown(item.take());
        }
    }
    json
}
