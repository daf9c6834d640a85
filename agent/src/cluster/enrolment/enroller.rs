//! Says when the node needs a credential, and makes a session of each.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::node::FolderIdentity;
use orch_api::wire::Provenance;
use orch_api::{AgentLocation, Kind, NodeName, ObjectKey, Receipt, Time, Uid};
use orch_backoff::Backoff;
use orch_client::{Client, ServerUrl};
use orch_supervisor::Lifetime;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::credential::{CREDENTIAL_SETTING, Credential};
use super::identity;
use super::request::EnrolError;
use crate::causes::RetryLog;
use crate::folders::Folders;
use crate::machine::Machine;
use crate::options::Options;
use crate::session::{CredentialState, Session};
use crate::state::{State, StateError, Stored};
use crate::table::SharedTable;

const SECRET_SETTING: &str = "secret";
const RECEIPT_SETTING: &str = "receipt";
pub(super) const IDENTITY_SETTING: &str = "residence";
pub(super) const FORMER_SETTING: &str = "homeCredential";
/// A session that ends sooner than this does not reset the backoff, so enrolling cannot spin.
const STEADY: Duration = Duration::from_secs(10);
/// Timers stand still while a machine sleeps, so the clock is read again this often.
pub(super) const LONGEST_SLEEP: Duration = Duration::from_secs(600);
/// Well within the TTL that a cluster gives its nodes when it returns.
const REJOIN_INTERVAL: Duration = Duration::from_secs(3);

pub(crate) struct Enroller {
    pub(super) node: NodeName,
    pub(super) state: Arc<State>,
    pub(super) table: SharedTable,
    /// Where the client remembers the servers that it has learnt of.
    pub(super) servers_file: PathBuf,
    pub(super) servers: Vec<ServerUrl>,
    pub(super) token_file: PathBuf,
    /// Empty while the data folder needs a new one.
    pub(super) secret: String,
    /// None under `orch dev`, where the server's own lock keeps a second agent out.
    pub(super) location: Option<AgentLocation>,
    pub(super) identity: FolderIdentity,
    pub(super) credential: Option<Credential>,
    /// That of the cluster which this node left because it could not be found.
    pub(super) former: Option<Credential>,
    /// Since when only another cluster has been found.
    pub(super) lost_since: Option<Instant>,
    receipt: watch::Sender<Option<Receipt>>,
    backoff: Backoff,
}

impl Enroller {
    pub(crate) fn new(
        options: Options,
        machine: &Machine,
        folders: &Folders,
        lifetime: Lifetime,
        stored: &mut Stored,
        state: Arc<State>,
        table: SharedTable,
    ) -> Result<Self, StateError> {
        let (location, mut identity) = identity::observe(&options.data_dir, &machine.boot);
        let location = matches!(lifetime, Lifetime::Independent).then_some(location);
        let mut is_copy = false;
        if location.is_some()
            && let Some(earlier) = stored.setting(IDENTITY_SETTING)?
        {
            for record in stored
                .records
                .extract_if(.., |one| identity.has_left_behind(&earlier, one))
            {
                let assignment = record.assignment;
                tracing::warn!(
                    "{} is dropped, as its host folders are on another machine",
                    assignment.key
                );
                state.remove(assignment.uid);
            }
            is_copy = identity.continue_from(&earlier);
        }
        let mut secret = stored.setting::<String>(SECRET_SETTING)?.unwrap_or_default();
        if is_copy {
            tracing::warn!("the data folder is a copy, or is from another machine, so this agent enrols as a newcomer");
            secret.clear();
        }
        Ok(Self {
            node: machine.name.clone(),
            state,
            table,
            servers_file: folders.servers(),
            servers: options.server,
            token_file: options.token_file,
            secret,
            location,
            identity,
            credential: stored.setting(CREDENTIAL_SETTING)?,
            former: stored.setting(FORMER_SETTING)?.flatten(),
            lost_since: None,
            receipt: watch::Sender::new(stored.setting(RECEIPT_SETTING)?),
            backoff: Backoff::new(Duration::from_millis(20), Duration::from_secs(1)),
        })
    }

    pub(crate) fn node(&self) -> &NodeName {
        &self.node
    }

    pub(super) fn current(&self) -> Option<Credential> {
        self.credential
            .clone()
            .filter(|credential| credential.name == self.node)
    }

    /// Uses the stored credential if it was given to this location, without asking whether it still works.
    pub(crate) async fn first_session(&mut self) -> Session {
        if (self.identity.is_admitted || self.location.is_none())
            && let Some(current) = self.current()
            && let Ok(client) = self.client(&current.authority, &current.issued.token)
        {
            return self.session(client, &current);
        }
        self.new_session().await
    }

    /// For an agent that does not speak for its node. Asks until it may.
    pub(crate) async fn new_session(&mut self) -> Session {
        let mut retry_log = RetryLog::default();
        let current = self.current();
        let client = current.and_then(|current| self.client(&current.authority, &current.issued.token).ok());
        loop {
            if self.secret.is_empty() {
                self.secret = format!("{}{}", Uid::random(), Uid::random()).replace('-', "");
                self.state.set(SECRET_SETTING, &self.secret);
                // Were an enrolment to outlive its secret, the name would be taken by a node that nobody can be.
                self.state
                    .stored(self.state.set(IDENTITY_SETTING, &self.identity))
                    .await;
            }
            match self.apply(client.as_ref(), self.identity.provenance).await {
                Ok(session) => return session,
                Err(error @ EnrolError::Deposed(_)) => {
                    retry_log.failed_loudly("enrol", &error);
                    self.give_way();
                }
                Err(error @ EnrolError::NameTaken(_)) => retry_log.failed_loudly("enrol", &error),
                Err(error) => retry_log.failed("enrol", &error),
            }
            self.backoff.wait().await;
        }
    }

    /// Another agent is the node, so this one ends its work and gives up any secret that they share.
    fn give_way(&mut self) {
        if let Some(current) = self.current() {
            let mut table = self.table.lock();
            table.inherit(&current.issued.replaced_clusters, current.issued.cluster_id);
            table.stop_all(current.issued.cluster_id, Time::now());
        }
        if self.identity.give_way() {
            self.secret.clear();
        }
    }

    /// Returns when there is a better credential than that of `present`, which stays in use until then; or None
    /// once this agent must stop speaking for the node.
    pub(crate) async fn next_session(&mut self, present: &Session) -> Option<Session> {
        let receipts = store_receipts(self.state.clone(), self.table.clone(), present);
        let mut better = std::pin::pin!(present.displaced.run_until_cancelled(self.better_session(present)));
        let next = tokio::select! {
            session = &mut better => session,
            () = receipts => better.await,
        };
        next.flatten()
    }

    async fn better_session(&mut self, present: &Session) -> Option<Session> {
        let (authority, renew_at) = self
            .credential
            .clone()
            .map(|current| (current.authority, current.renew_at))
            .unwrap_or_default();
        let began = Instant::now();
        let mut retry_log = RetryLog::default();
        let mut states = present.credential_state.subscribe();
        loop {
            let longest = if self.former.is_some() {
                REJOIN_INTERVAL
            } else {
                LONGEST_SLEEP
            };
            let in_trouble = async { drop(states.wait_for(|state| *state != CredentialState::Good).await) };
            let _ = tokio::time::timeout(renew_at.since(Time::now()).min(longest), in_trouble).await;
            self.backoff.wait().await;
            let state = *states.borrow();
            let is_due = match state {
                CredentialState::Rejected | CredentialState::LocationUnrecorded | CredentialState::Outdated => true,
                CredentialState::Unreachable if self.has_token_for_other_than(&authority).await => true,
                _ => Time::now() >= renew_at,
            };
            let outcome = if is_due {
                self.apply(Some(&present.client), Provenance::Speaking).await
            } else if let Some(session) = self.rejoin_former(present.client.unlisted_servers()).await {
                Ok(session)
            } else {
                self.lost_since = None;
                continue;
            };
            match outcome {
                Ok(session) => {
                    if began.elapsed() > STEADY {
                        self.backoff.reset();
                    }
                    return Some(session);
                }
                Err(EnrolError::NameTaken(_) | EnrolError::Deposed(_)) => return None,
                Err(error) if state == CredentialState::Good => retry_log.failed("renew the credential", &error),
                Err(error) => retry_log.failed("enrol again", &error),
            }
        }
    }

    pub(super) fn session(&self, client: Client, credential: &Credential) -> Session {
        Session {
            client,
            cluster_id: credential.issued.cluster_id,
            replaced_clusters: credential.issued.replaced_clusters.clone(),
            node_uid: credential.issued.node_uid,
            node_path: Kind::Node.path(&ObjectKey::global(&self.node)),
            location_id: self.location.as_ref().map(|location| location.id.clone()),
            credential_state: watch::Sender::new(CredentialState::Good),
            displaced: CancellationToken::new(),
            receipt: self.receipt.clone(),
        }
    }
}

/// A receipt from after the last change here gives away any restore that concerns this node, so heartbeats themselves
/// cost no writes.
async fn store_receipts(state: Arc<State>, table: SharedTable, session: &Session) {
    let mut receipts = session.receipt.subscribe();
    let mut changes = table.changes();
    while receipts.changed().await.is_ok() {
        changes.mark_unchanged();
        if let Some(receipt) = receipts.borrow_and_update().clone() {
            state.set(RECEIPT_SETTING, &receipt);
        }
        let _ = changes.changed().await;
        receipts.mark_unchanged();
    }
}
