//! Which cluster to enrol in. A server that was started on an empty store has the right certificate and takes the join
//! token, so an agent goes to it only when its own cluster is nowhere to be found, and goes back when it is.

use std::time::Duration;

use futures::future::join_all;
use orch_api::wire::{Enrolment, NodeCredential, Provenance};
use orch_api::{Kind, ObjectKey, Reason, Time, Uid};
use orch_client::{Client, Request, ServerUrl};
use tokio::time::Instant;

use super::credential::Credential;
use super::enroller::{Enroller, FORMER_SETTING};
use super::request::{EnrolError, request};
use crate::session::Session;

/// A server that does not answer may only be restarting.
const PATIENCE: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// What one server makes of a credential.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Accepts,
    Rejects,
    /// It runs, and cannot say.
    Unready,
    Silent,
}

async fn ask_servers(node: &str, client: &Client, servers: Vec<ServerUrl>) -> Vec<(ServerUrl, Answer)> {
    let ask = async |server: ServerUrl| {
        let request = Request::get(Kind::Node.path(&ObjectKey::global(node))).timeout(ANSWER_TIMEOUT);
        let answer = async { client.only_to(server.clone())?.send(request).await };
        let answer = match answer.await.map(drop).map_err(|error| error.reason()) {
            Ok(()) => Answer::Accepts,
            Err(Some(Reason::Unauthorized)) => Answer::Rejects,
            Err(Some(_)) => Answer::Unready,
            Err(None) => Answer::Silent,
        };
        (server, answer)
    };
    join_all(servers.into_iter().map(ask)).await
}

fn those(answers: &[(ServerUrl, Answer)], wanted: Answer) -> Vec<ServerUrl> {
    answers
        .iter()
        .filter(|(_, answer)| *answer == wanted)
        .map(|(server, _)| server.clone())
        .collect()
}

fn continues(issued: &NodeCredential, cluster_id: Uid) -> bool {
    issued.cluster_id == cluster_id || issued.replaced_clusters.contains(&cluster_id)
}

impl Enroller {
    /// One attempt to get a credential. `own` is a client with the present one.
    pub(super) async fn apply(&mut self, own: Option<&Client>, provenance: Provenance) -> Result<Session, EnrolError> {
        let current = self.current();
        let enrolment = self.enrolment(current.as_ref(), provenance);
        if let Some((own, current)) = own.zip(current) {
            match request(&self.node, own, &enrolment).await {
                Ok(issued) => return self.accept(own, issued),
                Err(EnrolError::Rejected(_)) => return self.search(own, &current, enrolment).await,
                Err(EnrolError::Unreachable(_)) if self.has_token_for_other_than(&current.authority).await => {}
                Err(error) => return Err(error),
            }
        }
        let join_client = self.join_client().await?;
        let issued = request(&self.node, &join_client, &enrolment).await?;
        self.accept(&join_client, issued)
    }

    /// For a credential that one server has rejected.
    async fn search(
        &mut self,
        own: &Client,
        current: &Credential,
        enrolment: Enrolment,
    ) -> Result<Session, EnrolError> {
        if let Some(session) = self.rejoin_former(own.known_servers()).await {
            return Ok(session);
        }
        let answers = ask_servers(&self.node, own, own.known_servers()).await;
        if let Some(server) = those(&answers, Answer::Accepts).first() {
            own.prefer(server);
            let issued = request(&self.node, &own.only_to(server.clone())?, &enrolment).await?;
            return self.accept(own, issued);
        }
        // The node's own cluster rejects it too, if the Node was deleted or the credential has expired.
        let join_client = self.join_client().await?;
        let rejecting = those(&answers, Answer::Rejects);
        let staying = Enrolment {
            stay: true,
            ..enrolment.clone()
        };
        let cluster_id = current.issued.cluster_id;
        for server in &rejecting {
            match request(&self.node, &join_client.only_to(server.clone())?, &staying).await {
                Ok(issued) if continues(&issued, cluster_id) => {
                    join_client.prefer(server);
                    return self.accept(&join_client, issued);
                }
                // A server of the first release enrols it regardless.
                Ok(_) => {}
                Err(EnrolError::Api(error)) if error.reason() == Some(Reason::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        let is_patient = self.lost_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE;
        let silent = if is_patient {
            those(&answers, Answer::Silent).pop()
        } else {
            None
        };
        match (rejecting.first(), those(&answers, Answer::Unready).pop().or(silent)) {
            (Some(found), Some(awaited)) => Err(EnrolError::OtherCluster {
                found: found.clone(),
                awaited,
                own: cluster_id,
            }),
            (found, _) => {
                if let Some(server) = found {
                    join_client.prefer(server);
                }
                // With no server left that rejects, nothing says that the node's own cluster is gone.
                let issued = request(
                    &self.node,
                    &join_client,
                    if found.is_some() { &enrolment } else { &staying },
                )
                .await?;
                self.accept(&join_client, issued)
            }
        }
    }

    /// Returns to the cluster that this node left, if one of these servers is of it.
    pub(super) async fn rejoin_former(&mut self, servers: Vec<ServerUrl>) -> Option<Session> {
        let former = self.former.clone()?;
        let has_work_of = |credential: &Credential| {
            self.table.lock().rows().any(|row| {
                row.assignment.cluster_id == credential.issued.cluster_id
                    && row.status.is_none_or(|it| !it.phase.is_finished())
            })
        };
        let has_settled = self.credential.as_ref().is_some_and(has_work_of) && !has_work_of(&former);
        if has_settled || former.issued.expires_at <= Time::now() {
            self.set_former(None);
            return None;
        }
        let client = self.client(&former.authority, &former.issued.token).ok()?;
        let server = those(&ask_servers(&self.node, &client, servers).await, Answer::Accepts).pop()?;
        client.prefer(&server);
        match request(
            &self.node,
            &client,
            &self.enrolment(Some(&former), self.identity.provenance),
        )
        .await
        {
            Ok(issued) => self.accept(&client, issued).ok(),
            Err(error) => {
                tracing::warn!("cannot go back to the cluster {}: {error}", former.issued.cluster_id);
                if matches!(error, EnrolError::Deposed(_)) {
                    self.set_former(None);
                }
                None
            }
        }
    }

    /// Makes this the credential, and remembers the way back if it is of another cluster.
    pub(super) fn use_credential(&mut self, credential: Credential) {
        let issued = credential.issued.clone();
        let earlier = self.current();
        let is_left = |other: &Credential| !continues(&issued, other.issued.cluster_id);
        if let Some(earlier) = earlier.as_ref().filter(|earlier| is_left(earlier)) {
            tracing::warn!(
                "this node has left the cluster {} for {}",
                earlier.issued.cluster_id,
                issued.cluster_id
            );
        }
        // A token file with another CA is an operator's order for the node to move.
        let is_related = |other: &Credential| {
            other.authority == credential.authority
                || credential.succeeds(&other.authority)
                || other.succeeds(&credential.authority)
        };
        let former = self
            .former
            .clone()
            .or(earlier)
            .filter(|former| is_left(former) && is_related(former));
        self.set_former(former);
        self.credential = Some(credential);
        self.lost_since = None;
    }

    fn set_former(&mut self, former: Option<Credential>) {
        if self.former.is_some() || former.is_some() {
            self.state.set(FORMER_SETTING, &former);
        }
        self.former = former;
    }
}
