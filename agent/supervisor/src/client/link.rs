//! One open connection: sends calls, and sorts what comes back into replies and exits.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::CallError;
use crate::protocol::{self, Answer, Call, MAX_CALL_BYTES, Message, Reply, Request};
use crate::{Exit, StartError, TaskId};

/// The calls that await a reply, or `None` once the connection is lost.
type Waiting = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Reply>>>>>;

pub(super) struct Link {
    // A task of its own does the writing, so a cancelled call cannot leave half a line on the socket.
    lines: mpsc::Sender<Vec<u8>>,
    waiting: Waiting,
    next_call: AtomicU64,
    workers: [AbortHandle; 2],
}

impl Link {
    pub(super) fn open(
        reader: BufReader<OwnedReadHalf>,
        writer: OwnedWriteHalf,
    ) -> (Self, mpsc::UnboundedReceiver<(TaskId, Exit)>) {
        let (lines, queue) = mpsc::channel(64);
        // Bounded by the number of tasks. Blocking on it would hold up the replies behind an exit.
        let (exit_sender, exits) = mpsc::unbounded_channel();
        let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let workers = [
            tokio::spawn(send(writer, queue)).abort_handle(),
            tokio::spawn(receive(reader, waiting.clone(), exit_sender)).abort_handle(),
        ];
        (
            Self {
                lines,
                waiting,
                next_call: AtomicU64::new(1),
                workers,
            },
            exits,
        )
    }

    pub(super) async fn call(&self, request: Request, deadline: Duration) -> Result<Option<Answer>, CallError> {
        let call = self.next_call.fetch_add(1, Ordering::Relaxed);
        let invalid = |message| CallError::Start(StartError::invalid(message));
        let line = protocol::encode(&Call { call, request }).map_err(|error| invalid(error.to_string()))?;
        if line.len() > MAX_CALL_BYTES {
            return Err(invalid(format!(
                "the command and environment exceed {MAX_CALL_BYTES} bytes"
            )));
        }
        let exchange = async {
            // Only calls with a place in the queue are registered, so a hung supervisor cannot make the map grow.
            let place = self.lines.reserve().await.ok()?;
            let (sender, reply) = oneshot::channel();
            self.waiting.lock().as_mut()?.insert(call, sender);
            place.send(line);
            reply.await.ok()
        };
        let reply = tokio::time::timeout(deadline, exchange)
            .await
            .map_err(|_| CallError::TimedOut)?;
        Ok(reply.ok_or(CallError::Disconnected)??)
    }

    /// Waits for the connection to end, as a call that is never sent and so never answered.
    pub(super) async fn closed(&self) {
        let (sender, reply) = oneshot::channel();
        let call = self.next_call.fetch_add(1, Ordering::Relaxed);
        if self
            .waiting
            .lock()
            .as_mut()
            .map(|waiting| waiting.insert(call, sender))
            .is_some()
        {
            let _ = reply.await;
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        for worker in &self.workers {
            worker.abort();
        }
    }
}

async fn send(mut writer: OwnedWriteHalf, mut queue: mpsc::Receiver<Vec<u8>>) {
    while let Some(line) = queue.recv().await {
        if writer.write_all(&line).await.is_err() {
            return;
        }
    }
}

async fn receive(mut reader: BufReader<OwnedReadHalf>, waiting: Waiting, exits: mpsc::UnboundedSender<(TaskId, Exit)>) {
    let mut line = Vec::new();
    while reader.read_until(b'\n', &mut line).await.is_ok() {
        match serde_json::from_slice(&line) {
            Ok(Message::Reply { call, result }) => {
                if let Some(caller) = waiting.lock().as_mut().and_then(|waiting| waiting.remove(&call)) {
                    let _ = caller.send(result);
                }
            }
            Ok(Message::Exited { id, exit }) => drop(exits.send((id, exit))),
            Ok(Message::Unknown) => {}
            // The end of the stream, or a line that might have been an exit: only a fresh list is safe.
            Err(_) => break,
        }
        line.clear();
    }
    *waiting.lock() = None;
}
