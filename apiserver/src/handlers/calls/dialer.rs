//! Finds the server that a node's agent is connected to, and opens a stream to the agent through it.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, stream};
use orch_api::wire::{CallRequest, exec, forward};
use orch_api::{Kind, Reason, Status, Uid};
use orch_backoff::Backoff;
use orch_client::{ClientError, Request, ServerUrl};
use tokio::time::Instant;

use crate::cache::Cache;
use crate::calls::{Answer, CallStream, Calls};
use crate::peers::{FORWARDED_HEADER, Peers};
use crate::request::{RequestContext, Target};

/// An agent that is moving between servers is back within this.
const RECONNECTION: Duration = Duration::from_secs(3);

pub(super) struct Callee {
    pub(super) name: String,
    pub(super) uid: Uid,
}

pub(super) fn is_forwarded(context: &RequestContext) -> bool {
    !context.header(FORWARDED_HEADER).is_empty()
}

pub(crate) struct Dialer {
    pub(crate) calls: Arc<Calls>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) cache: Arc<Cache>,
}

impl Dialer {
    pub(super) async fn dial(
        &self,
        context: &RequestContext,
        target: &Target,
        node: Callee,
        request: CallRequest,
    ) -> Answer {
        let gives_up_at = Instant::now() + RECONNECTION;
        let mut backoff = Backoff::new(Duration::from_millis(20), RECONNECTION / 6);
        loop {
            let mut answer = self.calls.call(node.uid, request.clone()).await;
            if answer.is_none() && !is_forwarded(context) {
                answer = self.ask_other_servers(context, target, &request).await;
            }
            if let Some(answer) = answer {
                return answer;
            }
            if is_forwarded(context) || Instant::now() >= gives_up_at {
                let predicate = "cannot be asked, as its agent is not connected";
                return Err(Status::about(
                    Reason::NodeUnreachable,
                    Kind::Node,
                    &node.name,
                    predicate,
                ));
            }
            backoff.wait().await;
        }
    }

    async fn ask_other_servers(
        &self,
        context: &RequestContext,
        target: &Target,
        request: &CallRequest,
    ) -> Option<Answer> {
        let urls = self.peers.others(&self.cache.read());
        let mut answers: FuturesUnordered<_> = urls
            .into_iter()
            .map(|url| self.ask(context, target, request, url))
            .collect();
        let mut in_doubt = None;
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(stream) => return Some(Ok(stream)),
                Err(error) if error.is_outcome_unknown() && has_effect(request) => in_doubt = Some(error),
                Err(error) if error.reason() == Some(Reason::NodeUnreachable) => {}
                Err(ClientError::Refused(status)) if status.reason == Reason::TooManyRequests => {
                    return Some(Err(status));
                }
                Err(error) if error.is_transient() => {}
                Err(ClientError::Refused(status)) => return Some(Err(status)),
                Err(error) => tracing::warn!(%error, "cannot pass a call on to another server"),
            }
        }
        in_doubt.map(|error| {
            Err(Status::new(
                Reason::Timeout,
                format!("the node may or may not have acted: {error}"),
            ))
        })
    }

    /// With the caller's own token, so that forwarding grants nothing.
    async fn ask(
        &self,
        context: &RequestContext,
        target: &Target,
        call: &CallRequest,
        url: ServerUrl,
    ) -> Result<CallStream, ClientError> {
        let place = format!("{}/{}", target.kind.path(&target.key), target.subresource);
        let path = format!("{place}?{}", context.query.encoded());
        let (input, queued) = CallStream::input();
        let request = match call {
            CallRequest::Exec { .. } => Request::post(path)
                .header("content-type", exec::CONTENT_TYPE)
                .stream(queued),
            // The caller's query lacks it if that is kubectl, which names a port for each connection.
            CallRequest::Forward { destination, .. } => {
                let (name, value) = destination.parameter();
                Request::post(place)
                    .query(name, value)
                    .header("content-type", forward::CONTENT_TYPE)
                    .stream(queued)
            }
            _ if has_effect(call) => Request::post(path),
            _ => Request::get(path),
        };
        let client = self.peers.client(url, context.token())?;
        let response = client
            .send(request.header(FORWARDED_HEADER, "true").timeout(RECONNECTION * 2))
            .await?;
        let chunks = stream::try_unfold(response, |mut response| async move {
            response.chunk().await.map(|chunk| chunk.map(|chunk| (chunk, response)))
        });
        Ok(CallStream {
            output: Body::from_stream(chunks),
            input,
        })
    }
}

fn has_effect(request: &CallRequest) -> bool {
    matches!(
        request,
        CallRequest::Exec { .. }
            | CallRequest::Restart { .. }
            | CallRequest::Signal { .. }
            | CallRequest::Invitation {}
    )
}
