//! The connections that kubectl forwards over one socket.
//!
//! For each it opens two SPDY streams with the same `requestid`: first one for an error, and then one for the data.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use orch_api::wire::exec::LONGEST_DATA;
use orch_api::{Reason, Status};
use orch_client::{Tunnel, TunnelError};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::calls::{Answer, CallStream};
use crate::spdy::{self, Decoder, Encoder, Frame, Headers, StreamId};

/// As many as a node takes.
const MOST_CONNECTIONS: usize = 128;
const PIPE_BYTES: usize = 2 * LONGEST_DATA;

/// Returns when the caller has gone, or has broken the protocol. Its connections end with that.
pub(super) async fn serve<Dialing: Future<Output = Answer> + Send + 'static>(
    incoming: &mut BoxStream<'static, Bytes>,
    outgoing: mpsc::Sender<Bytes>,
    dial: impl Fn(u16) -> Dialing,
) {
    let mut decoder = Decoder::default();
    let mut session = Session {
        outgoing: Outgoing(outgoing),
        encoder: Encoder::default(),
        unpaired: HashMap::new(),
        connections: HashMap::new(),
    };
    loop {
        match decoder.pop() {
            Ok(Some(Frame::Open {
                stream,
                headers,
                is_last,
            })) => {
                session.open(stream, &headers, &dial).await;
                session.deliver(stream, &[], is_last).await;
            }
            Ok(Some(Frame::Data { stream, data, is_last })) => session.deliver(stream, &data, is_last).await,
            Ok(Some(Frame::Reset(stream))) => session.reset(stream).await,
            Ok(Some(Frame::Ping(id))) => session.outgoing.send(spdy::ping(id)).await,
            Ok(Some(Frame::Other)) => {}
            Ok(Some(Frame::GoAway)) => return,
            Ok(None) => match incoming.next().await {
                Some(chunk) => decoder.push(&chunk),
                None => return,
            },
            Err(error) => return tracing::debug!(%error, "a caller that forwards ports was sent away"),
        }
    }
}

#[derive(Clone)]
struct Outgoing(mpsc::Sender<Bytes>);

impl Outgoing {
    /// If the socket has failed, the session is about to be dropped.
    async fn send(&self, frame: Bytes) {
        let _ = self.0.send(frame).await;
    }
}

struct Session {
    outgoing: Outgoing,
    encoder: Encoder,
    /// Streams for errors that wait for their stream for data, by `requestid`.
    unpaired: HashMap<String, StreamId>,
    /// By their stream for data.
    connections: HashMap<StreamId, Connection>,
}

struct Connection {
    input: WriteHalf<DuplexStream>,
    pair: Arc<Pair>,
    task: AbortOnDropHandle<()>,
}

impl Session {
    async fn open<Dialing: Future<Output = Answer> + Send + 'static>(
        &mut self,
        stream: StreamId,
        headers: &Headers,
        dial: &impl Fn(u16) -> Dialing,
    ) {
        self.connections.retain(|_, connection| !connection.task.is_finished());
        let has_room = self.unpaired.len() + self.connections.len() < MOST_CONNECTIONS;
        let request = headers.get("requestid");
        match (headers.get("streamtype"), self.unpaired.remove(request)) {
            ("error", None) if has_room => {
                self.unpaired.insert(request.into(), stream);
                self.outgoing.send(self.encoder.accept(stream)).await;
            }
            ("data", Some(errors)) => {
                self.outgoing.send(self.encoder.accept(stream)).await;
                let dialing = match headers.get("port").parse() {
                    Ok(port) => dial(port).boxed(),
                    Err(_) => ready(Err(Status::new(Reason::BadRequest, "the port is not a number"))).boxed(),
                };
                let pair = Arc::new(Pair {
                    data: stream,
                    errors,
                    outgoing: self.outgoing.clone(),
                    has_ended_output: AtomicBool::new(false),
                    abandoned: CancellationToken::new(),
                });
                let (near, far) = tokio::io::duplex(PIPE_BYTES);
                let (output, input) = tokio::io::split(near);
                let task =
                    AbortOnDropHandle::new(tokio::spawn(pair.clone().run(dialing, far, output).in_current_span()));
                self.connections.insert(stream, Connection { input, pair, task });
            }
            _ => self.outgoing.send(spdy::refuse(stream)).await,
        }
    }

    /// Without flow control, the only way to slow one stream down is to hold up the whole socket.
    async fn deliver(&mut self, stream: StreamId, data: &[u8], is_last: bool) {
        if let Some(Connection { input, .. }) = self.connections.get_mut(&stream) {
            // A connection that has ended says so itself.
            let _ = input.write_all(data).await;
            if is_last {
                let _ = input.shutdown().await;
            }
        }
    }

    async fn reset(&mut self, stream: StreamId) {
        self.unpaired.retain(|_, errors| *errors != stream);
        let Some(Connection { pair, .. }) = self.connections.get(&stream) else {
            return;
        };
        // kubectl resets each stream whose end it has read, and what it sent before that must still arrive.
        if pair.has_ended_output.load(Ordering::Relaxed) {
            self.deliver(stream, &[], true).await;
        } else {
            pair.abandoned.cancel();
        }
    }
}

/// The two streams of one connection.
struct Pair {
    data: StreamId,
    errors: StreamId,
    outgoing: Outgoing,
    has_ended_output: AtomicBool,
    abandoned: CancellationToken,
}

impl Pair {
    async fn run(
        self: Arc<Self>,
        dialing: impl Future<Output = Answer>,
        far: DuplexStream,
        output: ReadHalf<DuplexStream>,
    ) {
        let carrying = async { tokio::join!(carry(dialing, far), self.send_output(output)) };
        if let Some((Err(status), ())) = self.abandoned.run_until_cancelled(carrying).await {
            self.outgoing
                .send(spdy::data(self.errors, status.message.as_bytes()))
                .await;
        }
        // kubectl keeps its end of the connection open until this.
        self.outgoing.send(spdy::end(self.errors)).await;
    }

    async fn send_output(&self, mut output: ReadHalf<DuplexStream>) {
        let mut buffer = vec![0; LONGEST_DATA];
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            self.outgoing.send(spdy::data(self.data, &buffer[..count])).await;
        }
        self.has_ended_output.store(true, Ordering::Relaxed);
        self.outgoing.send(spdy::end(self.data)).await;
    }
}

async fn carry(dialing: impl Future<Output = Answer>, pipe: DuplexStream) -> Result<(), Status> {
    let CallStream { output, input } = dialing.await?;
    let chunks = output
        .into_data_stream()
        .scan((), |(), chunk| ready(chunk.ok()))
        .boxed();
    let tunnel = Tunnel::new(|frame| input.send(frame).map(drop));
    match tunnel.carry(pipe, chunks).await {
        // kubectl exits on any error, which is too much for a task that resets one connection.
        Ok(()) | Err(TunnelError::OtherSocket(_)) => Ok(()),
        Err(error) => Err(Status::new(Reason::NodeUnreachable, error.to_string())),
    }
}
