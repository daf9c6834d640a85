//! What this server knows of one provider, as one generation of its object describes it.

use std::sync::Arc;
use std::time::Duration;

use orch_api::{IdentityProvider, ObjectKey, Reason, Secret, Status};
use orch_backoff::Backoff;
use orch_jwt::KeySet;
use orch_state::State;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::remote::{Remote, RemoteError};

/// A key that the provider withdraws works for this much longer.
const REFRESH_INTERVAL: Duration = Duration::from_secs(60);
/// However many tokens name unknown keys, the provider is asked no more often.
const LEAST_INTERVAL: Duration = Duration::from_secs(2);
/// How long a caller waits for the provider.
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone, Default)]
pub(super) struct Known {
    /// The last that it published. They outlast its outages.
    pub(super) keys: Arc<KeySet>,
    /// None until it has answered.
    pub(super) remote: Option<Arc<Remote>>,
    /// When the last attempt that has ended was begun.
    pub(super) asked_at: Option<Instant>,
    /// Why that failed.
    pub(super) failure: Option<String>,
}

pub(super) struct Provider {
    pub(super) object: IdentityProvider,
    known: watch::Receiver<Known>,
    wanted: Arc<Notify>,
    _following: AbortOnDropHandle<()>,
}

impl Provider {
    /// `learned` is told of the end of each attempt.
    pub(super) fn follow(object: IdentityProvider, learned: Arc<Notify>) -> Self {
        let stored = Some(&object.status.keys).filter(|_| object.status.keys_from == object.spec.issuer);
        let keys = stored.and_then(|keys| serde_json::from_str(keys).ok());
        let (sender, known) = watch::channel(Known {
            keys: keys.unwrap_or_default(),
            ..Known::default()
        });
        let wanted = Arc::new(Notify::new());
        let following = tokio::spawn(keep_asking(object.clone(), sender, wanted.clone(), learned));
        Self {
            object,
            known,
            wanted,
            _following: AbortOnDropHandle::new(following),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.object.metadata.name
    }

    pub(super) fn known(&self) -> Known {
        self.known.borrow().clone()
    }

    /// Has the provider asked, and waits briefly until `is_enough` holds or it has answered. The error says why not.
    pub(super) async fn ask_until(&self, is_enough: impl Fn(&Known) -> bool) -> Result<Known, String> {
        let now = Instant::now();
        self.wanted.notify_one();
        let mut receiver = self.known.clone();
        let is_over = |known: &Known| is_enough(known) || known.asked_at >= Some(now);
        let is_late = timeout(PATIENCE, receiver.wait_for(is_over)).await.is_err();
        let known = self.known();
        match &known.failure {
            _ if is_enough(&known) => Ok(known),
            Some(failure) => Err(failure.clone()),
            None if is_late => Err("it does not answer".into()),
            None => Ok(known),
        }
    }

    /// Whether people can sign in through it, as far as is known.
    pub(super) fn takes_sign_ins(&self) -> bool {
        let has_endpoints = |remote: Arc<Remote>| {
            remote.discovery.authorization_endpoint.is_some() && remote.discovery.token_endpoint.is_some()
        };
        !self.object.spec.tokens_only && self.known().remote.is_none_or(has_endpoints)
    }

    pub(super) fn client_secret(&self, state: &State) -> Result<Option<String>, Status> {
        let Some(place) = &self.object.spec.client_secret else {
            return Ok(None);
        };
        let key = ObjectKey::new(&place.namespace, &place.name);
        let secret = state.object::<Secret>(&key);
        let value = secret.as_ref().and_then(|secret| secret.data.get(&place.key));
        // It may have been read from a file that an editor saved.
        let text = value.and_then(|value| Some(orch_text::decode(&value.0).ok()?.trim().to_owned()));
        let message = format!(
            "its client secret is missing: no Secret {key} has text under {:?}",
            place.key
        );
        text.map(Some).ok_or_else(|| Status::new(Reason::Conflict, message))
    }
}

async fn keep_asking(object: IdentityProvider, known: watch::Sender<Known>, wanted: Arc<Notify>, learned: Arc<Notify>) {
    let mut backoff = Backoff::new(LEAST_INTERVAL, REFRESH_INTERVAL / 2);
    loop {
        let began = Instant::now();
        let outcome = ask(&object).await;
        let has_failed = outcome.is_err();
        known.send_modify(|known| {
            known.asked_at = Some(began);
            match outcome {
                Ok((remote, keys)) => {
                    known.remote = Some(remote.into());
                    known.keys = keys.into();
                    known.failure = None;
                }
                Err(error) => {
                    if known.failure.is_none() {
                        tracing::warn!(provider = %object.metadata.name, %error, "cannot get an identity provider's keys");
                    }
                    known.failure = Some(error.to_string());
                }
            }
        });
        learned.notify_one();
        if !has_failed {
            backoff.reset();
        }
        tokio::select! {
            () = wanted.notified() => {}
            () = backoff.wait(), if has_failed => {}
            () = sleep_until(began + REFRESH_INTERVAL) => {}
        }
        sleep_until(began + LEAST_INTERVAL).await;
    }
}

async fn ask(object: &IdentityProvider) -> Result<(Remote, KeySet), RemoteError> {
    let remote = Remote::discover(&object.spec).await?;
    let keys = remote.keys().await?;
    Ok((remote, keys))
}
