//! Asks an agent for something over a connection that the agent opened.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use orch_api::wire::{Call, CallRequest};
use orch_api::{Status, Uid};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

/// Longer than this, and the agent has moved to another server or hangs.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
const WAITING_CALLS: usize = 256;

pub(crate) type Answer = Result<CallStream, Status>;

/// An agent's answer as it comes, and a way to talk back.
pub(crate) struct CallStream {
    pub(crate) output: Body,
    /// Dropping this tells the agent that the caller has gone.
    pub(crate) input: mpsc::Sender<Bytes>,
}

impl CallStream {
    /// A stream's `input`, and the body that carries it.
    pub(crate) fn input() -> (
        mpsc::Sender<Bytes>,
        impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) {
        let (input, mut queued) = mpsc::channel(1);
        (input, stream::poll_fn(move |context| queued.poll_recv(context)).map(Ok))
    }

    /// For a call that takes no input. The stream stays open for as long as the body does.
    pub(crate) fn into_body(self) -> Body {
        let Self { output, input } = self;
        Body::from_stream(output.into_data_stream().inspect(move |_| {
            let _dropped_with_the_stream = &input;
        }))
    }
}

/// Makes a caller's body the `input` of a stream, until it ends or the caller is revoked.
pub(crate) async fn pass_on(body: Body, input: mpsc::Sender<Bytes>, revoked: impl Future<Output = Status>) {
    let mut chunks = pin!(body.into_data_stream().take_until(revoked));
    while let Some(Ok(chunk)) = chunks.next().await {
        if input.send(chunk).await.is_err() {
            break;
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct CallKey {
    node: Uid,
    id: Uid,
}

#[derive(Default)]
pub(crate) struct Calls {
    /// By the uid of a Node.
    listeners: Mutex<HashMap<Uid, mpsc::Sender<Call>>>,
    unanswered: Mutex<HashMap<CallKey, oneshot::Sender<Answer>>>,
}

impl Calls {
    /// Takes the place of the node's earlier listener.
    pub(crate) fn listen(&self, node: Uid) -> mpsc::Receiver<Call> {
        let (sender, receiver) = mpsc::channel(WAITING_CALLS);
        let mut listeners = self.listeners.lock();
        if listeners.len() == listeners.capacity() {
            listeners.retain(|_, listener| !listener.is_closed());
        }
        listeners.insert(node, sender);
        receiver
    }

    pub(crate) fn end_all(&self) {
        self.listeners.lock().clear();
    }

    /// None if the node's agent is not on this server.
    pub(crate) async fn call(&self, node: Uid, request: CallRequest) -> Option<Answer> {
        let listener = self.listeners.lock().get(&node)?.clone();
        let id = Uid::random();
        let (sender, mut answer) = oneshot::channel();
        {
            let mut unanswered = self.unanswered.lock();
            unanswered.retain(|_, caller| !caller.is_closed());
            unanswered.insert(CallKey { node, id }, sender);
        }
        listener.try_send(Call { id, request }).ok()?;
        if let Ok(answer) = tokio::time::timeout(ANSWER_TIMEOUT, &mut answer).await {
            return answer.ok();
        }
        // An agent that was told that its answer was taken acts on the call, so that answer must count.
        answer.close();
        answer.try_recv().ok()
    }

    /// Returns whether the caller was still waiting.
    pub(crate) fn answer(&self, node: Uid, id: Uid, answer: Answer) -> bool {
        let caller = self.unanswered.lock().remove(&CallKey { node, id });
        caller.is_some_and(|caller| caller.send(answer).is_ok())
    }
}
