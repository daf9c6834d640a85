//! How news reaches the task that runs an allocation.

use std::collections::VecDeque;

use orch_agent_core::{Event, Order, OrderError, TaskId};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::state::Ticket;

#[derive(Default)]
pub(crate) struct Mailbox {
    messages: Mutex<VecDeque<Message>>,
    wake: Notify,
}

/// Tells one run of an operation from every other of its allocation.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Serial(pub u64);

pub(crate) type Reply = oneshot::Sender<Result<Vec<TaskId>, OrderError>>;

pub(crate) enum Message {
    Event {
        event: Event,
        /// The operation that sent it, if one did.
        from: Option<Serial>,
        /// Is told what must be durable for the event's effect to be.
        saved: Option<oneshot::Sender<Ticket>>,
    },
    Request {
        task: Option<String>,
        order: Order,
        reply: Reply,
    },
    /// An operation has panicked.
    Panicked,
}

impl Message {
    fn is_superseded_by(&self, newer: &Self) -> bool {
        match (self, newer) {
            (
                Self::Event { event, from, .. },
                Self::Event {
                    event: newer,
                    from: other,
                    ..
                },
            ) => from == other && event.is_superseded_by(newer),
            (Self::Request { reply, .. }, _) => reply.is_closed(),
            _ => false,
        }
    }
}

impl Mailbox {
    /// Makes the runner reconcile.
    pub(crate) fn wake(&self) {
        self.wake.notify_one();
    }

    pub(crate) async fn woken(&self) {
        self.wake.notified().await;
    }

    /// It keeps only the latest message on each subject, so it stays small however long the runner is busy.
    pub(crate) fn post(&self, message: Message) {
        let mut messages = self.messages.lock();
        messages.retain(|older| !older.is_superseded_by(&message));
        messages.push_back(message);
        self.wake();
    }

    pub(crate) fn pop(&self) -> Option<Message> {
        let mut messages = self.messages.lock();
        let oldest = messages.pop_front();
        if messages.is_empty() {
            messages.shrink_to_fit();
        }
        oldest
    }

    pub(crate) fn has_event_from(&self, sender: Serial) -> bool {
        self.messages
            .lock()
            .iter()
            .any(|message| matches!(message, Message::Event { from, .. } if *from == Some(sender)))
    }
}
