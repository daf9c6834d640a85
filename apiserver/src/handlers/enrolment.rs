//! Carries out the steps by which an agent gets a Node and a credential.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use orch_api::wire::{CallRequest, Enrolment, NodeCredential, Write};
use orch_api::{
    AgentLocation, Cluster, Event, Identity, KeyNumbers, Kind, Member, Node, NodeName, ObjectKey, Reason, Status, Time,
    Uid, V0_2, Verb,
};
use orch_client::{Request, ServerUrl};
use orch_node_membership::{AgentProbe, EnrolmentRequest, EnrolmentStep};

use crate::calls::Calls;
use crate::heartbeats::Heartbeats;
use crate::peers::{FORWARDED_HEADER, Peers};
use crate::reader::Reader;
use crate::request::{LimitedBody, RequestContext, Target, parse};
use crate::response::{Reply, json};
use crate::trust::{Claims, Tokens, Trust};
use crate::writer::Writer;

const CREDENTIAL_LIFETIME: Duration = Duration::from_secs(30 * 86_400);
/// Four make an enrolment. The rest are for writes that a controller overtakes.
const MOST_STEPS: usize = 12;
/// As long as a server waits for an agent to take a call.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const BODY_BYTES: usize = 16 << 10;

pub(crate) struct Enroller {
    pub(crate) reader: Arc<Reader>,
    pub(crate) writer: Arc<Writer>,
    pub(crate) heartbeats: Arc<Heartbeats>,
    pub(crate) trust: Arc<Trust>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) calls: Arc<Calls>,
}

pub(crate) async fn enrol(
    State(enroller): State<Arc<Enroller>>,
    context: RequestContext,
    target: Target,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    let caller = &context.caller;
    caller.authorize(target.access(Verb::Create)).await?;
    let enrolment = hashed(parse(&body.bytes().await?)?)?;
    let credential_of = match caller.identity() {
        Identity::Node { uid, .. } => Some(*uid),
        _ => None,
    };
    let node_uid = enroller.enrol(&target.key, &enrolment, credential_of).await?;
    let follows_authority = context.caller_version() >= V0_2;
    Ok(json(&enroller.credential(&target.key, node_uid, follows_authority)?))
}

/// Whoever reads a Node must not learn how to pass for its machine.
fn hashed(mut enrolment: Enrolment) -> Result<Enrolment, Status> {
    if enrolment.secret.len() < 32 {
        return Err(Status::new(
            Reason::BadRequest,
            "the secret must have at least 32 characters",
        ));
    }
    enrolment.secret = Tokens::hash_of(&enrolment.secret);
    if let Some(AgentLocation { id, machine, boot, .. }) = &mut enrolment.agent_location {
        if id.len() < 32 || boot.len() < 32 || !id.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(Status::new(
                Reason::BadRequest,
                "a seat's id and boot must have at least 32 letters or digits",
            ));
        }
        for proof in [machine, boot].into_iter().filter(|proof| !proof.is_empty()) {
            *proof = Tokens::hash_of(proof);
        }
    }
    Ok(enrolment)
}

impl Enroller {
    async fn enrol(&self, key: &ObjectKey, enrolment: &Enrolment, credential_of: Option<Uid>) -> Result<Uid, Status> {
        let mut probe = None;
        for _ in 0..MOST_STEPS {
            self.reader.catch_up().await?;
            let applicant = EnrolmentRequest {
                name: &key.name,
                enrolment,
                credential_of,
                probe: probe.as_ref(),
            };
            let step = self.heartbeats.enrolment_step(&self.reader.state(), &applicant);
            match step {
                Ok(EnrolmentStep::Enrolled(node_uid)) => return Ok(node_uid),
                Ok(EnrolmentStep::Call(mut call)) => {
                    call.is_answered = self.is_answered(key, &call).await;
                    probe = Some(call);
                }
                Ok(EnrolmentStep::Write(write)) => match self.writer.as_server().one(write).await {
                    Err(status)
                        if !matches!(
                            status.reason,
                            Reason::Conflict | Reason::AlreadyExists | Reason::NotFound
                        ) =>
                    {
                        return Err(status);
                    }
                    _ => {}
                },
                Err(refusal) => {
                    if refusal.reason != Reason::NotFound {
                        self.report_second_agent(key, enrolment.agent_location.as_ref(), &refusal)
                            .await;
                    }
                    return Err(refusal);
                }
            }
        }
        Err(Status::about(
            Reason::Conflict,
            Kind::Node,
            &key.name,
            "is being claimed by another agent",
        ))
    }

    /// An agent of the first release keeps the CA that it has.
    fn credential(&self, node: &ObjectKey, node_uid: Uid, follows_authority: bool) -> Result<NodeCredential, Status> {
        let cluster = self.reader.state().object::<Cluster>(&Cluster::key());
        let cluster = cluster.ok_or_else(|| Status::not_found(Kind::Cluster, Cluster::NAME))?;
        let cluster_id = cluster.metadata.uid;
        let replaced_clusters = cluster.status.restore.unwrap_or_default().replaced_clusters;
        let expires_at = Time::now() + CREDENTIAL_LIFETIME;
        let identity = Identity::Node {
            name: NodeName(node.name.clone()),
            uid: node_uid,
        };
        let authority = self.trust.authorities.active();
        let dated = self.reader.state().node_credentials_revoked_at(node);
        let token = self.trust.tokens.token(Claims {
            expires_at: Some(expires_at),
            dated,
            keys: follows_authority.then(|| KeyNumbers {
                authority: authority.number,
                ..KeyNumbers::default()
            }),
            ..Claims::lasting(identity)
        });
        Ok(NodeCredential {
            token,
            expires_at,
            node_uid,
            cluster_id,
            replaced_clusters,
            succession: authority.key.succession(),
        })
    }

    /// Whether an agent takes a call for the Node, on any server. Where none is connected, the answer comes at once.
    async fn is_answered(&self, node: &ObjectKey, call: &AgentProbe) -> bool {
        // Whichever of the two it is, the node has an agent, and must not expire while this waits on a dead connection.
        self.heartbeats.keep_alive(NodeName(node.name.clone()));
        let token = self
            .trust
            .tokens
            .issue(Identity::ApiServer, Some(Time::now() + Duration::from_secs(3600)));
        let through = async |url: ServerUrl| {
            let request = Request::get(Kind::Node.path(node) + "/usage").header(FORWARDED_HEADER, "true");
            let Ok(client) = self.peers.client(url, &token) else {
                return false;
            };
            client.send(request.timeout(PROBE_TIMEOUT)).await.is_ok()
        };
        let urls = self.peers.others(&self.reader.state());
        let answers: FuturesUnordered<_> = urls.into_iter().map(|url| through(url).boxed()).collect();
        answers.push(
            self.calls
                .call(call.node_uid, CallRequest::NodeUsage {})
                .map(|answer| answer.is_some())
                .boxed(),
        );
        answers.any(std::future::ready).await
    }

    /// Tells the operator, who may never read the refused agent's log.
    async fn report_second_agent(&self, key: &ObjectKey, agent_location: Option<&AgentLocation>, refusal: &Status) {
        let Some(node) = self.reader.state().object::<Node>(key) else {
            return;
        };
        if !self.heartbeats.note_second_agent(node.name()) {
            return;
        }
        let place = agent_location
            .map(|agent_location| format!(", in {:.200} on {:.64},", agent_location.data_dir, agent_location.host))
            .unwrap_or_default();
        let message = format!("a second agent{place} was refused: {refusal}");
        tracing::warn!(node = %key.name, "{}", message.escape_debug());
        let event = Event::warning(
            &node,
            "SecondAgent",
            message,
            Member::API_SERVER,
            Time::now(),
            Uid::random(),
        );
        // The refusal stands without it.
        drop(self.writer.as_server().one(Write::create(&event)).await);
    }
}
