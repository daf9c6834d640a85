//! What the proxies of the ingress follow, and what others ask of them. `orch_api::wire::ingress` lists the requests.

use std::sync::Arc;

use axum::extract::State;
use futures::future::join_all;
use futures::stream;
use orch_api::wire::ingress::{self, LONGEST_RELEASE, Overview, Question};
use orch_api::{Allocation, Job, JobVersion, Kind, Reason, Status, Time, V0_2, Verb};
use orch_client::{ClientError, Request};
use serde_json::json;

use super::nodes::{KEEP_ALIVE, SMALL_BODY_BYTES};
use crate::ingress::{Inquirer, Pollers};
use crate::peers::{FORWARDED_HEADER, Peers};
use crate::reader::Reader;
use crate::request::{Caller, LimitedBody, RequestContext, Target, parse};
use crate::response::{Reply, json, streamed, to_json};
use crate::writer::Writer;

/// Room for the traffic of about 50,000 routes.
const ANSWER_BYTES: usize = 16 << 20;

pub(crate) async fn follow(State(reader): State<Arc<Reader>>, caller: Caller, target: Target) -> Reply {
    // Afresh, or a server that lags would take the proxy back in time.
    caller.authorize_afresh(target.access(Verb::Get)).await?;
    Ok(streamed(stream::unfold(
        reader.cache.follow_routes(),
        async |mut follower| {
            let mut line = match tokio::time::timeout(KEEP_ALIVE, follower.next()).await {
                Ok(message) => to_json(&message?),
                Err(_) => Vec::new(),
            };
            line.push(b'\n');
            Some((line, follower))
        },
    )))
}

pub(crate) async fn reply(
    State(reader): State<Arc<Reader>>,
    State(writer): State<Arc<Writer>>,
    caller: Caller,
    target: Target,
    body: LimitedBody<ANSWER_BYTES>,
) -> Reply {
    caller.authorize(target.access(Verb::Create)).await?;
    match parse(&body.bytes().await?)? {
        ingress::Reply::Answer(id, answer) => reader.cache.proxies().answer(id, *answer),
        ingress::Reply::Enlist(node, namespace) => {
            reader.catch_up().await?;
            if reader.state().predates(&V0_2) {
                return Err(Status::new(Reason::BadRequest, "the ingress needs a cluster of version 0.2.0").into());
            }
            let write = orch_topology::enlist_proxy(&reader.state(), &node, namespace)?;
            if let Some(write) = write {
                tracing::info!(user = caller.name(), %node, "a proxy of the ingress joins the service network");
                writer.as_server().one(write).await?;
            }
        }
    }
    Ok(json(&json!({})))
}

pub(crate) async fn proxies(State(inquirer): State<Arc<Inquirer>>, caller: Caller, target: Target) -> Reply {
    caller.authorize(target.access(Verb::Get)).await?;
    let found = inquirer.ask_everywhere(Question::Presence).await?;
    Ok(json(&Overview {
        proxies: found.answers.into_iter().map(|answer| answer.proxy).collect(),
        is_partial: found.is_partial,
        ..Overview::default()
    }))
}

pub(crate) async fn ask_proxies(
    State(inquirer): State<Arc<Inquirer>>,
    caller: Caller,
    target: Target,
    body: LimitedBody<SMALL_BODY_BYTES>,
) -> Reply {
    caller.authorize(target.access(Verb::Create)).await?;
    Ok(json(&inquirer.ask_here(&parse(&body.bytes().await?)?).await?))
}

/// Of the cluster, or of a job.
pub(crate) async fn routes(
    State(reader): State<Arc<Reader>>,
    State(inquirer): State<Arc<Inquirer>>,
    caller: Caller,
    target: Target,
) -> Reply {
    caller.authorize_afresh(target.access(Verb::Get)).await?;
    let job = (target.kind == Kind::Job).then_some(target.key);
    if let Some(job) = &job {
        let state = reader.state();
        state
            .get(Kind::Job, job)
            .ok_or_else(|| Status::not_found(Kind::Job, &job.name))?;
        // One that claims no name has no route.
        if state.names.of(job).next().is_none() {
            return Ok(json(&Overview::default()));
        }
    }
    let answers = inquirer.ask_everywhere(Question::Traffic(job.clone())).await?;
    let state = reader.state();
    let mut proxies = reader.cache.proxies();
    let overview = orch_routing::overview(proxies.routing(&state), &state, job.as_ref(), answers, Time::now());
    Ok(json(&overview))
}

/// The agent asks once the allocation has left its services, and before it signals a task.
pub(crate) async fn release(
    State(reader): State<Arc<Reader>>,
    State(inquirer): State<Arc<Inquirer>>,
    State(pollers): State<Arc<Pollers>>,
    State(peers): State<Arc<Peers>>,
    context: RequestContext,
    target: Target,
) -> Reply {
    context.caller.authorize_afresh(target.access(Verb::Create)).await?;
    let allocation: Option<Allocation> = reader.state().object(&target.key);
    let allocation = allocation.ok_or_else(|| Status::not_found(Kind::Allocation, &target.key.name))?;
    let version: JobVersion = reader.state().object(&allocation.version_key()).unwrap_or_default();
    let job: Option<Job> = reader.state().object(&allocation.job_key());
    let group = version
        .spec
        .template
        .group(&allocation.spec.group)
        .cloned()
        .unwrap_or_default();

    let of_ingress = async {
        if group.has_routes() {
            let patience = ingress::requests_patience(&group);
            inquirer.release_here(allocation.metadata.uid, patience).await?;
        }
        Ok::<_, Status>(())
    };
    let of_traefik = async {
        // With the whole job gone, Traefik has nowhere better to send.
        if job.is_some_and(|job| !job.spec.stopped) && group.services.iter().any(|it| it.is_for_traefik()) {
            pollers.catch_up(&target.key.namespace).await;
        }
    };
    let mut others = peers.others(&reader.state());
    others.retain(|_| context.header(FORWARDED_HEADER).is_empty());
    let of_others = join_all(others.into_iter().map(async |url| {
        let request = Request::post(Kind::Allocation.path(&target.key) + "/release").header(FORWARDED_HEADER, "true");
        peers
            .client(url, context.token())?
            .send(request.timeout(LONGEST_RELEASE))
            .await
    }));
    let waiting = async {
        let (own, (), of_others) = tokio::join!(of_ingress, of_traefik, of_others);
        // The proxies of a server that has gone may still have requests open, and be on their way to another.
        let mut failures = of_others.into_iter().filter_map(Result::err);
        match failures.find(ClientError::is_transient) {
            Some(error) => Err(Status::new(
                Reason::ServiceUnavailable,
                format!("cannot hear from another server's proxies: {error}"),
            )),
            None => own,
        }
    };
    tokio::time::timeout(LONGEST_RELEASE, waiting).await.unwrap_or(Ok(()))?;
    Ok(json(&json!({})))
}
