//! Carries out the steps by which an agent gets a Node and a credential.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::response::Response;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use orch_admission::{Applicant, EnrolmentStep, RollCall, enrolment_step};
use orch_api::wire::{CallRequest, Enrolment, NodeCredential, Write};
use orch_api::{
    Cluster, Event, Identity, Kind, Member, Node, NodeName, ObjectKey, Reason, Seat, Status, Time, Uid, Verb,
};
use orch_client::{Client, Config, Request, ServerUrl};

use super::SMALL_BODY_BYTES;
use crate::routes::exchange::{Exchange, json, parse};
use crate::routes::target::Target;
use crate::server::Server;
use crate::trust::Tokens;
use crate::writer::Writer;

const CREDENTIAL_LIFETIME: Duration = Duration::from_secs(30 * 86_400);
/// Four make an enrolment. The rest are for writes that a controller overtakes.
const MOST_STEPS: usize = 12;
/// As long as a server waits for an agent to take a call.
const ROLL_CALL_TIMEOUT: Duration = Duration::from_secs(3);

pub(in crate::routes) async fn enrol(exchange: Exchange, target: Target) -> Result<Response, Status> {
    exchange.authorize(target.access(Verb::Create)).await?;
    let enrolment = hashed(parse(&exchange.bytes(SMALL_BODY_BYTES).await?)?)?;
    let (server, key, mut roll_call) = (&exchange.server, &target.key, None);
    for _ in 0..MOST_STEPS {
        server.catch_up().await?;
        let applicant = Applicant { name: &key.name, enrolment: &enrolment, roll_call: roll_call.as_ref() };
        let (now, monotonic) = (Time::now(), server.started.elapsed());
        let step = enrolment_step(&server.cache.read(), &mut server.hearing.lock(), &applicant, now, monotonic);
        match step {
            Ok(EnrolmentStep::Enrolled(node_uid)) => return credential(server, key, node_uid),
            Ok(EnrolmentStep::Call(mut call)) => {
                call.is_answered = is_answered(server, key, &call).await;
                roll_call = Some(call);
            }
            Ok(EnrolmentStep::Write(write)) => match Writer::internal(server).one(write).await {
                Err(status)
                    if !matches!(status.reason, Reason::Conflict | Reason::AlreadyExists | Reason::NotFound) =>
                {
                    return Err(status);
                }
                _ => {}
            },
            Err(refusal) => {
                if refusal.reason != Reason::NotFound {
                    announce(server, key, enrolment.seat.as_ref(), &refusal).await;
                }
                return Err(refusal);
            }
        }
    }
    Err(Status::about(Reason::Conflict, Kind::Node, &key.name, "is being claimed by another agent"))
}

/// Whoever reads a Node must not learn how to pass for its machine.
fn hashed(mut enrolment: Enrolment) -> Result<Enrolment, Status> {
    if enrolment.secret.len() < 32 {
        return Err(Status::new(Reason::BadRequest, "the secret must have at least 32 characters"));
    }
    enrolment.secret = Tokens::hash_of(&enrolment.secret);
    if let Some(Seat { id, machine, boot, .. }) = &mut enrolment.seat {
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

fn credential(server: &Server, node: &ObjectKey, node_uid: Uid) -> Result<Response, Status> {
    let cluster = server.cache.read().object::<Cluster>(&Cluster::key());
    let cluster = cluster.ok_or_else(|| Status::not_found(Kind::Cluster, Cluster::NAME))?;
    let (cluster_id, replaced_clusters) =
        (cluster.metadata.uid, cluster.status.restore.unwrap_or_default().replaced_clusters);
    let expires_at = Time::now() + CREDENTIAL_LIFETIME;
    let identity = Identity::Node { name: NodeName(node.name.clone()), uid: node_uid };
    let token = server.tokens.issue(identity, Some(expires_at));
    Ok(json(&NodeCredential { token, expires_at, node_uid, cluster_id, replaced_clusters }))
}

/// Whether an agent takes a call for the Node, on any server. Where none is connected, the answer comes at once.
async fn is_answered(server: &Server, node: &ObjectKey, call: &RollCall) -> bool {
    // Whichever of the two it is, the node has an agent, and must not expire while this waits on a dead connection.
    if server.hearing.lock().hear(NodeName(node.name.clone()), server.started.elapsed()) {
        server.summary_due.notify_one();
    }
    let token = server.tokens.issue(Identity::ApiServer, Some(Time::now() + Duration::from_secs(3600)));
    let through = async |url: ServerUrl| {
        let config = Config { learn_servers: false, ..Config::new(vec![url], server.authority_der.clone()) };
        let request = Request::get(Kind::Node.path(node) + "/usage").header("orch-forwarded", "true");
        let Ok(client) = Client::new(config, &token) else { return false };
        client.send(request.timeout(ROLL_CALL_TIMEOUT)).await.is_ok()
    };
    let urls: BTreeSet<_> = server.other_servers(&server.cache.read()).filter_map(|url| url.parse().ok()).collect();
    let answers: FuturesUnordered<_> = urls.into_iter().map(|url| through(url).boxed()).collect();
    answers.push(server.calls.call(call.node_uid, CallRequest::NodeUsage {}).map(|answer| answer.is_some()).boxed());
    answers.any(std::future::ready).await
}

/// Tells the operator, who may never read the refused agent's log.
async fn announce(server: &Server, key: &ObjectKey, seat: Option<&Seat>, refusal: &Status) {
    let Some(node) = server.cache.read().object::<Node>(key) else { return };
    if !server.hearing.lock().note_rival(node.name(), server.started.elapsed()) {
        return;
    }
    let place = seat.map(|seat| format!(", in {:.200} on {:.64},", seat.data_dir, seat.host)).unwrap_or_default();
    let message = format!("a second agent{place} was refused: {refusal}");
    tracing::warn!(node = %key.name, "{}", message.escape_debug());
    let event = Event::warning(&node, "SecondAgent", message, Member::API_SERVER, Time::now(), Uid::random());
    // The refusal stands without it.
    drop(Writer::internal(server).one(Write::create(&event)).await);
}
