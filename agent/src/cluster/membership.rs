//! Getting a credential, and replacing it when it ages or stops working.

use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orch_api::wire::{Enrolment, NodeCredential};
use orch_api::{JoinToken, Kind, MalformedJoinToken, NodeName, Reason, Receipt, Time, Uid};
use orch_client::{Backoff, Client, ClientError, Config, Request, ServerUrl};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;

use super::session::{REQUEST_TIMEOUT, Session, Standing};
use crate::Options;
use crate::agent::Agent;
use crate::error::Complaint;
use crate::state::{StateError, Stored};

const COPY_TOKEN: &str = "copy join-token from a server's data folder to --token-file";
const SECRET_SETTING: &str = "secret";
const CREDENTIAL_SETTING: &str = "credential";
const RECEIPT_SETTING: &str = "receipt";
/// A session that ends sooner than this does not reset the backoff, so enrolling cannot spin.
const STEADY: Duration = Duration::from_secs(10);
/// Timers stand still while a machine sleeps, so the clock is read again this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

pub(crate) struct Membership {
    servers: Vec<ServerUrl>,
    token_file: PathBuf,
    /// Empty until the first enrolment.
    secret: String,
    credential: Option<Credential>,
    receipt: watch::Sender<Option<Receipt>>,
    backoff: Backoff,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Credential {
    name: NodeName,
    /// The CA certificate, as DER in base64.
    authority: String,
    renew_at: Time,
    issued: NodeCredential,
}

#[derive(Debug, thiserror::Error)]
enum EnrolError {
    #[error("cannot read the token file {}: {cause}; {COPY_TOKEN}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("cannot use the token file {}: {cause}; {COPY_TOKEN}", path.display())]
    Malformed { path: PathBuf, cause: MalformedJoinToken },
    #[error("{0}; {COPY_TOKEN}")]
    Rejected(ClientError),
    #[error("{0}; check that --server names a running server, and that the token file is from its cluster")]
    Unreachable(ClientError),
    #[error("{0}; choose another --name, or stop that agent")]
    NameTaken(ClientError),
    #[error(transparent)]
    Api(#[from] ClientError),
}

impl Membership {
    pub(crate) fn new(options: Options, stored: &Stored) -> Result<Self, StateError> {
        Ok(Self {
            servers: options.server,
            token_file: options.token_file,
            secret: stored.setting(SECRET_SETTING)?.unwrap_or_default(),
            credential: stored.setting(CREDENTIAL_SETTING)?,
            receipt: watch::Sender::new(stored.setting(RECEIPT_SETTING)?),
            backoff: Backoff::new(Duration::from_millis(20), Duration::from_secs(1)),
        })
    }

    /// The name that this data folder last enrolled under.
    pub(crate) fn name(&self) -> Option<&NodeName> {
        self.credential.as_ref().map(|credential| &credential.name)
    }

    /// Uses the stored credential if there is one, without asking whether it still works.
    pub(super) async fn first_session(&mut self, agent: &Agent) -> Session {
        if self.secret.is_empty() {
            self.secret = format!("{}{}", Uid::random(), Uid::random()).replace('-', "");
            // Were an enrolment to outlive its secret, the name would be taken by a node that nobody can be.
            agent.state.stored(agent.state.set(SECRET_SETTING, &self.secret)).await;
        }
        if let Some(credential) = self.credential.as_ref().filter(|credential| credential.name == agent.machine.name)
            && let Ok(client) = self.client(agent, &credential.authority, &credential.issued.token)
        {
            return self.session(agent, client, credential);
        }
        let mut complaint = Complaint::default();
        loop {
            match self.join(agent).await {
                Ok(session) => return session,
                Err(error) => complaint.raise("enrol", &error),
            }
            self.backoff.wait().await;
        }
    }

    /// Returns when there is a better credential than that of `present`, which stays in use until then.
    pub(super) async fn next_session(&mut self, agent: &Agent, present: &Session) -> Session {
        let mut better = std::pin::pin!(self.better_session(agent, present));
        tokio::select! {
            session = &mut better => session,
            () = store_receipts(agent, present) => better.await,
        }
    }

    async fn better_session(&mut self, agent: &Agent, present: &Session) -> Session {
        let (authority, renew_at) =
            self.credential.clone().map(|held| (held.authority, held.renew_at)).unwrap_or_default();
        let (began, mut complaint) = (Instant::now(), Complaint::default());
        let mut standings = present.standing.subscribe();
        loop {
            let until_renewal = renew_at.since(Time::now()).min(LONGEST_SLEEP);
            let in_trouble = async { drop(standings.wait_for(|standing| *standing != Standing::Good).await) };
            let _ = tokio::time::timeout(until_renewal, in_trouble).await;
            self.backoff.wait().await;
            let standing = *standings.borrow();
            // A server with another CA looks like no server at all, but then the token file has another CA too.
            let must_join = standing == Standing::Rejected
                || (standing == Standing::Unreachable
                    && self.join_token().await.is_ok_and(|token| STANDARD.encode(token.authority_der) != authority));
            let outcome = if must_join {
                self.join(agent).await
            } else if Time::now() >= renew_at {
                self.enrol(agent, &present.client, authority.clone()).await
            } else {
                continue;
            };
            match outcome {
                Ok(session) => {
                    if began.elapsed() > STEADY {
                        self.backoff.reset();
                    }
                    return session;
                }
                Err(error) => complaint.raise(if must_join { "enrol again" } else { "renew the credential" }, &error),
            }
        }
    }

    /// Read anew each time, as it may have been replaced.
    async fn join_token(&self) -> Result<JoinToken, EnrolError> {
        let path = || self.token_file.clone();
        let text = tokio::fs::read_to_string(&self.token_file).await;
        let text = text.map_err(|cause| EnrolError::Unreadable { path: path(), cause })?;
        text.parse().map_err(|cause| EnrolError::Malformed { path: path(), cause })
    }

    async fn join(&mut self, agent: &Agent) -> Result<Session, EnrolError> {
        let token = self.join_token().await?;
        let authority = STANDARD.encode(token.authority_der);
        let session = self.enrol(agent, &self.client(agent, &authority, &token.bearer)?, authority).await?;
        tracing::debug!("enrolled in the cluster {}", session.cluster_id);
        Ok(session)
    }

    async fn enrol(&mut self, agent: &Agent, client: &Client, authority: String) -> Result<Session, EnrolError> {
        let request = Request::post(Kind::Node.path(&agent.machine.key()) + "/enrol");
        let request = request.json(&Enrolment { secret: self.secret.clone() }).repeatable().timeout(REQUEST_TIMEOUT);
        let issued: NodeCredential = match client.send(request).await {
            Err(error) if error.reason() == Some(Reason::Conflict) => return Err(EnrolError::NameTaken(error)),
            Err(error) if error.reason() == Some(Reason::Unauthorized) => return Err(EnrolError::Rejected(error)),
            Err(error @ ClientError::Unreachable(_)) => return Err(EnrolError::Unreachable(error)),
            answer => answer?.json().await?,
        };
        let now = Time::now();
        // By a clock that is far ahead of the server's, the credential has no life left at all.
        let half_life = Some(issued.expires_at.since(now) / 2).filter(|half| !half.is_zero()).unwrap_or(LONGEST_SLEEP);
        let credential = Credential { name: agent.machine.name.clone(), authority, renew_at: now + half_life, issued };
        // Not awaited: if it is lost, the secret gets another.
        agent.state.set(CREDENTIAL_SETTING, &credential);
        let session = self.session(agent, client.with_token(&credential.issued.token)?, &credential);
        self.credential = Some(credential);
        Ok(session)
    }

    fn client(&self, agent: &Agent, authority: &str, token: &str) -> Result<Client, ClientError> {
        let config = Config::new(self.servers.clone(), STANDARD.decode(authority).unwrap_or_default());
        Client::new(Config { memory_file: Some(agent.folders.servers()), ..config }, token)
    }

    fn session(&self, agent: &Agent, client: Client, credential: &Credential) -> Session {
        Session {
            client,
            cluster_id: credential.issued.cluster_id,
            replaced_clusters: credential.issued.replaced_clusters.clone(),
            node_uid: credential.issued.node_uid,
            node_path: Kind::Node.path(&agent.machine.key()),
            standing: watch::Sender::new(Standing::Good),
            receipt: self.receipt.clone(),
        }
    }
}

/// A receipt from after the last change here gives away any restore that concerns this node, so heartbeats themselves
/// cost no writes.
async fn store_receipts(agent: &Agent, session: &Session) {
    let (mut receipts, mut changes) = (session.receipt.subscribe(), agent.ledger.book().changes());
    while receipts.changed().await.is_ok() {
        changes.mark_unchanged();
        if let Some(receipt) = receipts.borrow_and_update().clone() {
            agent.state.set(RECEIPT_SETTING, &receipt);
        }
        let _ = changes.changed().await;
        receipts.mark_unchanged();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default().with::<Credential>("credential").assert_compatible("agent-credential");
    }
}
