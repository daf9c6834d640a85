//! The request that carries an answer to its caller, and the caller's input back.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use orch_api::{Reason, Status, Uid};
use orch_client::{Client, ClientError, Request, Response};
use serde::Serialize;
use serde::de::IgnoredAny;
use tokio::sync::mpsc;

use crate::session::Session;

const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_DIALS: usize = 8;

pub(super) struct Caller {
    pub session: Session,
    pub id: Uid,
}

/// The caller has taken the answer, so it will not make the call again.
pub(super) struct ReplyStream {
    pub output: Output,
    /// Ends when the caller has gone.
    pub input: Response,
}

/// Unless it is finished, the answer ends in an error: one that an agent's shutdown cuts short must not look complete.
pub(super) struct Output(mpsc::Sender<Option<Bytes>>);

impl Caller {
    fn request(&self) -> Request {
        Request::post(format!("{}/calls", self.session.node_path)).query("id", self.id)
    }

    pub(super) async fn refuse(&self, status: &Status) -> Result<(), ClientError> {
        let request = self
            .request()
            .query("refused", true)
            .json(status)
            .timeout(REFUSAL_TIMEOUT);
        self.session.ask::<IgnoredAny>(request).await.map(drop)
    }

    /// On a connection of its own, so that a stalled reader delays no heartbeat.
    pub(super) async fn open_reply(&self) -> Result<ReplyStream, ClientError> {
        let shared = &self.session.client;
        // A load balancer may give a new connection to a server that did not make the call.
        for _ in 0..MOST_DIALS {
            match self.reply_on(&shared.only_to(shared.server().await?)?).await {
                Err(error) if error.reason() == Some(Reason::NotFound) => {}
                outcome => return outcome,
            }
        }
        // The one way that is sure to lead there.
        self.reply_on(shared).await
    }

    /// Gives one short answer. `work` begins only once the caller waits for it.
    pub(super) async fn answer<T: Serialize>(
        &self,
        work: impl Future<Output = Result<T, Status>>,
    ) -> Result<(), ClientError> {
        let reply = self.reply_on(&self.session.client).await?;
        reply
            .output
            .send(serde_json::to_vec(&work.await).unwrap_or_default())
            .await;
        reply.finish().await
    }

    async fn reply_on(&self, client: &Client) -> Result<ReplyStream, ClientError> {
        let (sender, mut queued) = mpsc::channel::<Option<Bytes>>(1);
        let body = stream::poll_fn(move |context| {
            queued
                .poll_recv(context)
                .map(|next| next.ok_or_else(|| io::ErrorKind::Interrupted.into()).transpose())
        });
        Ok(ReplyStream {
            output: Output(sender),
            input: client.send(self.request().stream(body)).await?,
        })
    }
}

impl Output {
    /// Waits while the caller is behind. That it has gone shows in the reply's input.
    pub(super) async fn send(&self, bytes: impl Into<Bytes>) {
        let _ = self.0.send(Some(bytes.into())).await;
    }
}

impl ReplyStream {
    /// Ends the answer, and waits until the caller has read it.
    pub(super) async fn finish(mut self) -> Result<(), ClientError> {
        let (_, outcome) = tokio::join!(self.output.0.send(None), hang_up(&mut self.input));
        outcome
    }
}

/// Resolves once the caller has gone.
pub(super) async fn hang_up(input: &mut Response) -> Result<(), ClientError> {
    while input.chunk().await?.is_some() {}
    Ok(())
}
