//! Connections to a port of an allocation: one for a caller that speaks frames, and many for one with a WebSocket.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use hyper::upgrade::OnUpgrade;
use orch_api::wire::CallRequest;
use orch_api::wire::forward::{self, Destination};
use orch_api::{Kind, Node, ObjectKey, Reason, Status, V0_2, Verb};
use serde_json::json;
use tokio::sync::mpsc;
use tracing::Instrument;

use super::dialer::Dialer;
use super::subject::Subject;
use super::{multiplexer, websocket};
use crate::calls::{Answer, pass_on};
use crate::handlers::write_options::is_dry_run;
use crate::reader::Reader;
use crate::request::{Query, RequestContext, Target};
use crate::response::{Reply, json};

const PROTOCOL: &str = "SPDY/3.1+portforward.k8s.io";

/// A caller's way to one allocation, once it has been authorized.
struct Gateway {
    dialer: Arc<Dialer>,
    context: RequestContext,
    target: Target,
    subject: Subject,
}

impl Gateway {
    async fn check(
        reader: &Reader,
        dialer: Arc<Dialer>,
        context: RequestContext,
        target: Target,
    ) -> Result<Self, Status> {
        let subject = Subject::find(reader, &context, &target, Verb::Create).await?;
        let state = reader.state();
        let name = subject.callee().name;
        let node: Option<Node> = state.object(&ObjectKey::global(&name));
        if node.is_some_and(|node| !node.knows(&V0_2)) {
            let predicate = format!("cannot forward ports until its agent is upgraded to {V0_2}");
            return Err(Status::about(Reason::BadRequest, Kind::Node, &name, &predicate));
        }
        // Until then, the agent may be connected to a server that does not know the route.
        if *state.cluster_version() < V0_2 {
            let message =
                format!("port forwarding needs the cluster's version to be {V0_2}; see `orchctl cluster status`");
            return Err(Status::new(Reason::BadRequest, message));
        }
        Ok(Self {
            dialer,
            context,
            target,
            subject,
        })
    }

    async fn dial(self: Arc<Self>, destination: Destination) -> Answer {
        let request = CallRequest::Forward {
            allocation: self.subject.allocation.metadata.uid,
            destination,
        };
        self.dialer
            .dial(&self.context, &self.target, self.subject.callee(), request)
            .await
    }
}

pub(crate) async fn over_websocket(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    upgrade: Option<Extension<OnUpgrade>>,
    context: RequestContext,
    target: Target,
) -> Reply {
    let gateway = Arc::new(Gateway::check(&reader, dialer, context, target).await?);
    let upgrade = upgrade.map(|Extension(upgrade)| upgrade);
    let (response, upgrade) = websocket::accept(&gateway.context, upgrade, &[PROTOCOL])?;
    let serving = async move {
        let Some((socket, mut incoming)) = upgrade.await else {
            return;
        };
        let (outgoing, queued) = mpsc::channel(1);
        let dial = |port| gateway.clone().dial(Destination::Port(port));
        let session = async {
            tokio::select! {
                _ = gateway.context.caller.clone().revoked() => {}
                () = multiplexer::serve(&mut incoming, outgoing, dial) => {}
            }
        };
        websocket::send_all(socket, queued, std::convert::identity, session).await;
        websocket::linger(incoming).await;
    };
    tokio::spawn(serving.in_current_span());
    Ok(response)
}

pub(crate) async fn over_frames(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    context: RequestContext,
    target: Target,
    body: Body,
) -> Reply {
    let gateway = Arc::new(Gateway::check(&reader, dialer, context, target).await?);
    let context = &gateway.context;
    if context.header("content-type") != forward::CONTENT_TYPE {
        let message =
            format!("portforward needs a WebSocket with the protocol {PROTOCOL}; plain SPDY is not supported");
        return Err(Status::new(Reason::BadRequest, message).into());
    }
    let destination = destination(&context.query)?;
    if is_dry_run(context.query.text("dryRun"))? {
        context.audit.write(&gateway.target.key.name, true);
        return Ok(json(
            &json!({"apiVersion": "v1", "kind": "Status", "status": "Success"}),
        ));
    }
    let call = gateway.clone().dial(destination).await?;
    tokio::spawn(pass_on(body, call.input, context.caller.clone().revoked()));
    Ok(([("content-type", forward::CONTENT_TYPE)], call.output).into_response())
}

fn destination(query: &Query) -> Result<Destination, Status> {
    match (query.text("service"), query.parsed("port")?) {
        ("", Some(number)) => Ok(Destination::Port(number)),
        (name, None) if orch_api::Endpoint::is_service_name(name) => Ok(Destination::Service(name.into())),
        _ => Err(Status::new(
            Reason::BadRequest,
            "portforward needs either the name of a service or a port",
        )),
    }
}
