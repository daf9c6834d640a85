//! Keeps a task's identity in its `secrets/`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use orch_api::TaskIdentity;
use orch_api::wire::IdentityPurpose;
use orch_backoff::Backoff;
use rustix::fs::OFlags;
use tokio::time::{Instant, sleep_until, timeout};

use super::files;
use super::secrets_folder::{SECRETS, move_to_memory};
use super::subject::{InputError, Subject};
use crate::causes::chain;
use crate::identity::IdentityError;
use crate::session::Sessions;

/// How long a task that has one waits for the API, before it starts with that.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct IdentityFile {
    sessions: Sessions,
    subject: Arc<Subject>,
    identity: TaskIdentity,
    renews_at: Instant,
}

#[derive(Debug, thiserror::Error)]
enum RenewalError {
    #[error("the API gives it no identity: {0}")]
    Api(#[from] IdentityError),
    #[error("{}", chain(.0))]
    File(#[from] InputError),
}

impl IdentityFile {
    pub(super) fn of(subject: &Arc<Subject>, sessions: &Sessions) -> Option<Self> {
        Some(Self {
            identity: subject.task.identity.clone()?,
            sessions: sessions.clone(),
            subject: subject.clone(),
            renews_at: Instant::now(),
        })
    }

    /// Waits until the task has one, and tells `waiting` why. A refusal is final from `deadline` on. Cancel-safe.
    pub(super) async fn provide(
        &mut self,
        deadline: Option<Instant>,
        mut waiting: impl FnMut(String),
    ) -> Result<(), InputError> {
        if self
            .subject
            .folder
            .open(TaskIdentity::FILE.as_ref(), OFlags::RDONLY)
            .is_ok()
        {
            let _ = timeout(PATIENCE, self.renew()).await;
            return Ok(());
        }
        let mut backoff = self.backoff();
        loop {
            match self.renew().await {
                Ok(()) => return Ok(()),
                Err(RenewalError::File(error)) => return Err(error),
                Err(RenewalError::Api(IdentityError::Api(error)))
                    if !error.is_transient() && deadline.is_some_and(|deadline| deadline <= Instant::now()) =>
                {
                    return Err(InputError::Unusable(format!("the API gives it no identity: {error}")));
                }
                Err(error) => waiting(error.to_string()),
            }
            backoff.wait().await;
        }
    }

    /// `failing` is told once of each spell in which it cannot be renewed.
    pub(crate) async fn keep_renewed(mut self, failing: impl Fn(String)) -> Infallible {
        loop {
            sleep_until(self.renews_at).await;
            let mut backoff = self.backoff();
            let mut failures = 0_u32;
            while let Err(error) = self.renew().await {
                failures = failures.saturating_add(1);
                // An agent that has just started needs a moment to connect.
                if failures == 4 {
                    failing(error.to_string());
                }
                backoff.wait().await;
            }
        }
    }

    fn backoff(&self) -> Backoff {
        Backoff::new(
            Duration::from_millis(250),
            (self.identity.lifetime() / 10).min(Duration::from_secs(10)),
        )
    }

    async fn renew(&mut self) -> Result<(), RenewalError> {
        let asked_at = Instant::now();
        let claimant = &self.subject.claimant;
        let grant = claimant.ask(&self.sessions, IdentityPurpose::Task).await?;
        let mut contents = vec![(TaskIdentity::FILE, grant.token)];
        // Each time, so that it follows the cluster's servers and authority.
        if self.identity.is_for_api() {
            let client = claimant.session(&self.sessions)?.client;
            let mut config = client.config().clone();
            config.authority_der = client.authority_der();
            // Its readers know of no other server, so it names the one that has just answered.
            config.servers = vec![client.server().await.map_err(IdentityError::from)?];
            let credential = serde_json::json!({"tokenFile": "identity.jwt"});
            let kubeconfig = config.kubeconfig_with("task", credential, &claimant.key.namespace);
            contents.push((TaskIdentity::KUBECONFIG, kubeconfig));
        }
        let subject = self.subject.clone();
        let writing = tokio::task::spawn_blocking(move || write(&subject, contents));
        writing.await.map_err(|_| InputError::Interrupted)??;
        // So early that it outlasts an outage of three quarters of its life.
        self.renews_at = asked_at + grant.lifetime.0.mul_f64(0.2 + fastrand::f64() / 20.0);
        Ok(())
    }
}

fn write(subject: &Subject, contents: Vec<(&str, String)>) -> Result<(), InputError> {
    move_to_memory(&subject.folder, &subject.task).map_err(|source| InputError::Write {
        path: SECRETS.into(),
        source,
    })?;
    for (destination, text) in contents {
        files::write_own(subject, destination, text)?;
    }
    Ok(())
}
