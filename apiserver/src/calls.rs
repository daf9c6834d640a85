//! Asks an agent for something over a connection that the agent opened.

use std::collections::HashMap;
use std::time::Duration;

use axum::body::Body;
use orch_api::wire::{Call, CallRequest};
use orch_api::{Status, Uid};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

/// Longer than this, and the agent has moved to another server or hangs.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
const WAITING_CALLS: usize = 256;

pub(crate) type Answer = Result<Body, Status>;

/// Both maps go by the uid of a Node.
#[derive(Default)]
pub(crate) struct Calls {
    listeners: Mutex<HashMap<Uid, mpsc::Sender<Call>>>,
    unanswered: Mutex<HashMap<(Uid, Uid), oneshot::Sender<Answer>>>,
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
        let (id, (sender, answer)) = (Uid::random(), oneshot::channel());
        {
            let mut unanswered = self.unanswered.lock();
            unanswered.retain(|_, caller| !caller.is_closed());
            unanswered.insert((node, id), sender);
        }
        listener.try_send(Call { id, request }).ok()?;
        tokio::time::timeout(ANSWER_TIMEOUT, answer).await.ok()?.ok()
    }

    /// Returns whether the caller was still waiting.
    pub(crate) fn answer(&self, node: Uid, id: Uid, answer: Answer) -> bool {
        let caller = self.unanswered.lock().remove(&(node, id));
        caller.is_some_and(|caller| caller.send(answer).is_ok())
    }
}
