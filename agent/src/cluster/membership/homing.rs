//! Which cluster to enrol in. A server that was started on an empty store has the right certificate and takes the join
//! token, so an agent goes to it only when its own cluster is nowhere to be found, and goes back when it is.

use std::time::Duration;

use futures::future::join_all;
use orch_api::wire::{Enrolment, Footing, NodeCredential};
use orch_api::{Kind, Reason, Time, Uid};
use orch_client::{Client, Request, ServerUrl};
use tokio::time::Instant;

use super::enrolling::{EnrolError, request};
use super::{Credential, HOME_SETTING, Membership};
use crate::agent::Agent;
use crate::cluster::Session;

/// A server that does not answer may only be restarting.
const PATIENCE: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// What one server makes of a credential.
#[derive(Clone, Copy, PartialEq)]
enum Reception {
    Accepts,
    Rejects,
    /// It runs, and cannot say.
    Unready,
    Silent,
}

async fn canvass(agent: &Agent, client: &Client, servers: Vec<ServerUrl>) -> Vec<(ServerUrl, Reception)> {
    let ask = async |server: ServerUrl| {
        let request = Request::get(Kind::Node.path(&agent.machine.key())).timeout(ANSWER_TIMEOUT);
        let answer = async { client.only_to(server.clone())?.send(request).await };
        let reception = match answer.await.map(drop).map_err(|error| error.reason()) {
            Ok(()) => Reception::Accepts,
            Err(Some(Reason::Unauthorized)) => Reception::Rejects,
            Err(Some(_)) => Reception::Unready,
            Err(None) => Reception::Silent,
        };
        (server, reception)
    };
    join_all(servers.into_iter().map(ask)).await
}

fn those(receptions: &[(ServerUrl, Reception)], wanted: Reception) -> Vec<ServerUrl> {
    receptions.iter().filter(|(_, reception)| *reception == wanted).map(|(server, _)| server.clone()).collect()
}

fn continues(issued: &NodeCredential, cluster_id: Uid) -> bool {
    issued.cluster_id == cluster_id || issued.replaced_clusters.contains(&cluster_id)
}

impl Membership {
    /// One attempt to get a credential. `own` is a client with the one that is held.
    pub(super) async fn apply(
        &mut self,
        agent: &Agent,
        own: Option<&Client>,
        footing: Footing,
    ) -> Result<Session, EnrolError> {
        let held = self.held(agent);
        let enrolment = self.enrolment(held.as_ref(), footing);
        if let Some((own, held)) = own.zip(held) {
            match request(agent, own, &enrolment).await {
                Ok(issued) => return self.accept(agent, own, issued),
                Err(EnrolError::Rejected(_)) => return self.search(agent, own, &held, enrolment).await,
                Err(EnrolError::Unreachable(_)) if self.has_token_for_other_than(&held.authority).await => {}
                Err(error) => return Err(error),
            }
        }
        let joiner = self.joiner(agent).await?;
        let issued = request(agent, &joiner, &enrolment).await?;
        self.accept(agent, &joiner, issued)
    }

    /// For a credential that one server has rejected.
    async fn search(
        &mut self,
        agent: &Agent,
        own: &Client,
        held: &Credential,
        enrolment: Enrolment,
    ) -> Result<Session, EnrolError> {
        if let Some(session) = self.go_home(agent, own.known_servers()).await {
            return Ok(session);
        }
        let receptions = canvass(agent, own, own.known_servers()).await;
        if let Some(server) = those(&receptions, Reception::Accepts).first() {
            own.prefer(server);
            let issued = request(agent, &own.only_to(server.clone())?, &enrolment).await?;
            return self.accept(agent, own, issued);
        }
        // The node's own cluster rejects it too, if the Node was deleted or the credential has expired.
        let (joiner, rejecting) = (self.joiner(agent).await?, those(&receptions, Reception::Rejects));
        let (staying, cluster_id) = (Enrolment { stay: true, ..enrolment.clone() }, held.issued.cluster_id);
        for server in &rejecting {
            match request(agent, &joiner.only_to(server.clone())?, &staying).await {
                Ok(issued) if continues(&issued, cluster_id) => {
                    joiner.prefer(server);
                    return self.accept(agent, &joiner, issued);
                }
                // A server of the first release enrols it regardless.
                Ok(_) => {}
                Err(EnrolError::Api(error)) if error.reason() == Some(Reason::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        let is_patient = self.lost_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE;
        let silent = those(&receptions, Reception::Silent).pop().filter(|_| is_patient);
        match (rejecting.first(), those(&receptions, Reception::Unready).pop().or(silent)) {
            (Some(found), Some(awaited)) => {
                Err(EnrolError::OtherCluster { found: found.clone(), awaited, own: cluster_id })
            }
            (found, _) => {
                found.inspect(|server| joiner.prefer(server));
                // With no server left that rejects, nothing says that the node's own cluster is gone.
                let issued = request(agent, &joiner, if found.is_some() { &enrolment } else { &staying }).await?;
                self.accept(agent, &joiner, issued)
            }
        }
    }

    /// Returns to the cluster that this node left, if one of these servers is of it.
    pub(super) async fn go_home(&mut self, agent: &Agent, servers: Vec<ServerUrl>) -> Option<Session> {
        let home = self.home.clone()?;
        let has_work_of = |credential: &Credential| {
            agent.ledger.book().all().any(|(assignment, truth)| {
                assignment.cluster_id == credential.issued.cluster_id && truth.is_none_or(|it| !it.phase.is_finished())
            })
        };
        let has_settled = self.credential.as_ref().is_some_and(has_work_of) && !has_work_of(&home);
        if has_settled || home.issued.expires_at <= Time::now() {
            self.set_home(agent, None);
            return None;
        }
        let client = self.client(agent, &home.authority, &home.issued.token).ok()?;
        let server = those(&canvass(agent, &client, servers).await, Reception::Accepts).pop()?;
        client.prefer(&server);
        match request(agent, &client, &self.enrolment(Some(&home), self.residence.footing)).await {
            Ok(issued) => self.accept(agent, &client, issued).ok(),
            Err(error) => {
                tracing::warn!("cannot go back to the cluster {}: {error}", home.issued.cluster_id);
                if matches!(error, EnrolError::Deposed(_)) {
                    self.set_home(agent, None);
                }
                None
            }
        }
    }

    /// Makes this the credential, and remembers the way back if it is of another cluster.
    pub(super) fn move_in(&mut self, agent: &Agent, credential: Credential) {
        let (issued, earlier) = (credential.issued.clone(), self.held(agent));
        let is_left = |other: &Credential| !continues(&issued, other.issued.cluster_id);
        if let Some(earlier) = earlier.as_ref().filter(|earlier| is_left(earlier)) {
            tracing::warn!("this node has left the cluster {} for {}", earlier.issued.cluster_id, issued.cluster_id);
        }
        // A token file with another CA is an operator's word that the node is to move.
        let home = self.home.clone().or(earlier).filter(|home| is_left(home) && home.authority == credential.authority);
        self.set_home(agent, home);
        (self.credential, self.lost_since) = (Some(credential), None);
    }

    fn set_home(&mut self, agent: &Agent, home: Option<Credential>) {
        if self.home.is_some() || home.is_some() {
            agent.state.set(HOME_SETTING, &home);
        }
        self.home = home;
    }
}
