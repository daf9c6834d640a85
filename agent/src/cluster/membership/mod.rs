//! Getting a credential, and replacing it when it ages or stops working.

mod enrolling;
mod homing;
mod residence;

use std::path::PathBuf;
use std::time::Duration;

use orch_api::wire::{Footing, NodeCredential};
use orch_api::{Kind, Node, NodeName, Receipt, Seat, Time, Uid};
use orch_backoff::Backoff;
use orch_client::{Change, Client, ServerUrl, Update};
use orch_supervisor::Lifetime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::enrolling::EnrolError;
use self::residence::Residence;
use super::session::{Session, Standing};
use crate::Options;
use crate::agent::Agent;
use crate::error::Complaint;
use crate::machine::Machine;
use crate::state::{StateError, Stored};

const SECRET_SETTING: &str = "secret";
const CREDENTIAL_SETTING: &str = "credential";
const RECEIPT_SETTING: &str = "receipt";
const RESIDENCE_SETTING: &str = "residence";
const HOME_SETTING: &str = "homeCredential";
/// A session that ends sooner than this does not reset the backoff, so enrolling cannot spin.
const STEADY: Duration = Duration::from_secs(10);
/// Timers stand still while a machine sleeps, so the clock is read again this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);
/// Well within the TTL that a cluster gives its nodes when it returns.
const HOMING_INTERVAL: Duration = Duration::from_secs(3);

pub(crate) struct Membership {
    servers: Vec<ServerUrl>,
    token_file: PathBuf,
    /// Empty while the data folder needs a new one.
    secret: String,
    /// None under `orch dev`, where the server's own lock keeps a second agent out.
    seat: Option<Seat>,
    residence: Residence,
    credential: Option<Credential>,
    /// That of the cluster which this node left because it could not be found.
    home: Option<Credential>,
    /// Since when only another cluster has been found.
    lost_since: Option<Instant>,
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

impl Membership {
    pub(crate) fn new(
        options: Options,
        machine: &Machine,
        lifetime: Lifetime,
        stored: &Stored,
    ) -> Result<Self, StateError> {
        let (seat, mut residence) = residence::observe(&options.data_dir, &machine.boot);
        let seat = matches!(lifetime, Lifetime::Independent).then_some(seat);
        let earlier = stored.setting::<Residence>(RESIDENCE_SETTING)?.filter(|_| seat.is_some());
        let is_copy = earlier.is_some_and(|earlier| residence.succeed(&earlier));
        if is_copy {
            tracing::warn!("the data folder is a copy, or is from another machine, so this agent enrols as a newcomer");
        }
        Ok(Self {
            servers: options.server,
            token_file: options.token_file,
            secret: stored.setting(SECRET_SETTING)?.filter(|_| !is_copy).unwrap_or_default(),
            seat,
            residence,
            credential: stored.setting(CREDENTIAL_SETTING)?,
            home: stored.setting(HOME_SETTING)?.flatten(),
            lost_since: None,
            receipt: watch::Sender::new(stored.setting(RECEIPT_SETTING)?),
            backoff: Backoff::new(Duration::from_millis(20), Duration::from_secs(1)),
        })
    }

    /// The name that this data folder last enrolled under.
    pub(crate) fn name(&self) -> Option<&NodeName> {
        self.credential.as_ref().map(|credential| &credential.name)
    }

    fn held(&self, agent: &Agent) -> Option<Credential> {
        self.credential.clone().filter(|credential| credential.name == agent.machine.name)
    }

    /// Uses the stored credential if it was given to this seat, without asking whether it still works.
    pub(super) async fn first_session(&mut self, agent: &Agent) -> Session {
        if (self.residence.is_admitted || self.seat.is_none())
            && let Some(held) = self.held(agent)
            && let Ok(client) = self.client(agent, &held.authority, &held.issued.token)
        {
            return self.session(agent, client, &held);
        }
        self.new_session(agent).await
    }

    /// For an agent that does not speak for its node. Asks until it may.
    pub(super) async fn new_session(&mut self, agent: &Agent) -> Session {
        let mut complaint = Complaint::default();
        let held = self.held(agent);
        let client = held.and_then(|held| self.client(agent, &held.authority, &held.issued.token).ok());
        loop {
            if self.secret.is_empty() {
                self.secret = format!("{}{}", Uid::random(), Uid::random()).replace('-', "");
                agent.state.set(SECRET_SETTING, &self.secret);
                // Were an enrolment to outlive its secret, the name would be taken by a node that nobody can be.
                agent.state.stored(agent.state.set(RESIDENCE_SETTING, &self.residence)).await;
            }
            match self.apply(agent, client.as_ref(), self.residence.footing).await {
                Ok(session) => return session,
                Err(error @ EnrolError::Deposed(_)) => {
                    complaint.raise_loudly("enrol", &error);
                    self.give_way(agent);
                }
                Err(error @ EnrolError::NameTaken(_)) => complaint.raise_loudly("enrol", &error),
                Err(error) => complaint.raise("enrol", &error),
            }
            self.backoff.wait().await;
        }
    }

    /// Another agent is the node, so this one ends its work and gives up any secret that they share.
    fn give_way(&mut self, agent: &Agent) {
        if let Some(held) = self.held(agent) {
            end_work(agent, &held.issued);
        }
        if self.residence.footing != Footing::Second {
            (self.residence.footing, self.residence.is_admitted) = (Footing::Second, false);
            self.secret.clear();
        }
    }

    /// Returns when there is a better credential than that of `present`, which stays in use until then; or None
    /// once this agent must stop speaking for the node.
    pub(super) async fn next_session(&mut self, agent: &Agent, present: &Session) -> Option<Session> {
        let mut better = std::pin::pin!(present.displaced.run_until_cancelled(self.better_session(agent, present)));
        let next = tokio::select! {
            session = &mut better => session,
            () = store_receipts(agent, present) => better.await,
        };
        next.flatten()
    }

    async fn better_session(&mut self, agent: &Agent, present: &Session) -> Option<Session> {
        let (authority, renew_at) =
            self.credential.clone().map(|held| (held.authority, held.renew_at)).unwrap_or_default();
        let (began, mut complaint) = (Instant::now(), Complaint::default());
        let mut standings = present.standing.subscribe();
        loop {
            let longest = if self.home.is_some() { HOMING_INTERVAL } else { LONGEST_SLEEP };
            let in_trouble = async { drop(standings.wait_for(|standing| *standing != Standing::Good).await) };
            let _ = tokio::time::timeout(renew_at.since(Time::now()).min(longest), in_trouble).await;
            self.backoff.wait().await;
            let standing = *standings.borrow();
            let is_due = match standing {
                Standing::Rejected | Standing::Unseated => true,
                Standing::Unreachable if self.has_token_for_other_than(&authority).await => true,
                _ => Time::now() >= renew_at,
            };
            let outcome = if is_due {
                self.apply(agent, Some(&present.client), Footing::Speaking).await
            } else if let Some(session) = self.go_home(agent, present.client.unlisted_servers()).await {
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
                Err(error) if standing == Standing::Good => complaint.raise("renew the credential", &error),
                Err(error) => complaint.raise("enrol again", &error),
            }
        }
    }

    fn session(&self, agent: &Agent, client: Client, credential: &Credential) -> Session {
        Session {
            client,
            cluster_id: credential.issued.cluster_id,
            replaced_clusters: credential.issued.replaced_clusters.clone(),
            node_uid: credential.issued.node_uid,
            node_path: Kind::Node.path(&agent.machine.key()),
            seat_id: self.seat.as_ref().map(|seat| seat.id.clone()),
            standing: watch::Sender::new(Standing::Good),
            displaced: CancellationToken::new(),
            receipt: self.receipt.clone(),
        }
    }
}

/// A cluster that has given the name to another lists nothing for this agent, and wants all its strays stopped.
fn end_work(agent: &Agent, issued: &NodeCredential) {
    let mut book = agent.ledger.book();
    book.inherit(&issued.replaced_clusters, issued.cluster_id);
    let mut node = Node::default();
    node.status.strays_to_stop = book.all().map(|(assignment, _)| assignment.uid).collect();
    let update = Update { reset: true, changes: vec![Change::Put(node.into())], ..Update::default() };
    book.hear(update, issued.cluster_id);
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
