//! One end of a forwarded connection: joins a socket to the frames of [`forward`].

use std::future::pending;
use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use orch_api::wire::exec::{Decoder, LONGEST_DATA, Message};
use orch_api::wire::forward::{self, WINDOW};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::Response;

#[derive(Debug, thiserror::Error)]
pub enum TunnelError {
    #[error("the connection failed: {0}")]
    Socket(io::Error),
    #[error("the connection failed at its other end: {0}")]
    OtherSocket(String),
    #[error("the connection was cut off")]
    CutOff,
    #[error("the other end sent more than it may")]
    Overrun,
}

pub struct Tunnel<Sender> {
    send: Sender,
    window: Semaphore,
    has_sent_end: AtomicBool,
    has_delivered_end: AtomicBool,
}

impl<Sender: Fn(Bytes) -> Sent, Sent: Future<Output = ()>> Tunnel<Sender> {
    /// `send` passes a frame to the other end. That this has gone must show as the end of the incoming frames.
    pub fn new(send: Sender) -> Self {
        Self {
            send,
            window: Semaphore::new(WINDOW),
            has_sent_end: AtomicBool::new(false),
            has_delivered_end: AtomicBool::new(false),
        }
    }

    /// Like [`Self::carry`]. Resets the socket if its data was cut short, which must not look complete.
    pub async fn carry_tcp(&self, mut socket: TcpStream, incoming: &mut Response) -> Result<(), TunnelError> {
        socket.set_nodelay(true).map_err(TunnelError::Socket)?;
        let outcome = self.carry(&mut socket, chunks_of(incoming)).await;
        if !self.has_delivered_end.load(Ordering::Relaxed) {
            let _ = socket.set_zero_linger();
        }
        outcome
    }

    /// Returns once both directions have ended and the other end has dealt with all that was sent, or on a failure.
    pub async fn carry(
        &self,
        socket: impl AsyncRead + AsyncWrite,
        incoming: impl Stream<Item = Bytes>,
    ) -> Result<(), TunnelError> {
        let (reader, writer) = tokio::io::split(socket);
        let (queue, queued) = mpsc::channel(WINDOW);
        let (report, delivered) = oneshot::channel();
        let finished = async {
            let read = self.read_all(reader).await;
            // What came before a failure still counts, as when a server answers and closes with input unread.
            drop(self.window.acquire_many(WINDOW as u32).await);
            read?;
            delivered.await.unwrap_or(Ok(()))
        };
        let outcome = tokio::select! {
            outcome = finished => outcome,
            outcome = self.write_all(queued, writer, report) => outcome,
            outcome = self.receive(incoming, queue) => return outcome,
        };
        if let Err(error) = &outcome {
            self.send(forward::FAILURE, error.to_string().as_bytes()).await;
        }
        outcome.map_err(TunnelError::Socket)
    }

    async fn send(&self, channel: u8, data: &[u8]) {
        for frame in Message::new(channel, data).frames() {
            (self.send)(frame.into()).await;
        }
    }

    async fn read_all(&self, reader: impl AsyncRead) -> io::Result<()> {
        let mut reader = pin!(reader);
        let mut buffer = vec![0; LONGEST_DATA];
        loop {
            let permit = self.window.acquire().await.map_err(io::Error::other)?;
            let count = reader.read(&mut buffer).await?;
            permit.forget();
            if count == 0 {
                self.has_sent_end.store(true, Ordering::Relaxed);
                self.send(forward::END, &[]).await;
                return Ok(());
            }
            self.send(forward::DATA, &buffer[..count]).await;
        }
    }

    /// Never returns. After a failure it discards, since the other program may read only once it has written all.
    async fn write_all(
        &self,
        mut queued: mpsc::Receiver<Message>,
        writer: impl AsyncWrite,
        report: oneshot::Sender<io::Result<()>>,
    ) -> io::Result<()> {
        let mut writer = pin!(writer);
        let mut outcome = Ok(());
        while let Some(Message { channel, data }) = queued.recv().await {
            let is_end = channel == forward::END;
            if is_end {
                // This fails only if the socket is closed already.
                let _ = writer.shutdown().await;
                self.has_delivered_end.store(true, Ordering::Relaxed);
            } else {
                outcome = writer.write_all(&data).await;
            }
            self.send(forward::ACKNOWLEDGE, &[]).await;
            if is_end || outcome.is_err() {
                break;
            }
        }
        let _ = report.send(outcome);
        while queued.recv().await.is_some() {
            self.send(forward::ACKNOWLEDGE, &[]).await;
        }
        pending().await
    }

    /// Never waits for the socket.
    async fn receive(
        &self,
        incoming: impl Stream<Item = Bytes>,
        queue: mpsc::Sender<Message>,
    ) -> Result<(), TunnelError> {
        let mut incoming = pin!(incoming);
        let mut decoder = Decoder::default();
        while let Some(chunk) = incoming.next().await {
            decoder.push(&chunk);
            while let Some(message) = decoder.pop() {
                match message.channel {
                    forward::DATA | forward::END => queue.try_send(message).map_err(|_| TunnelError::Overrun)?,
                    forward::ACKNOWLEDGE if self.window.available_permits() < WINDOW => self.window.add_permits(1),
                    forward::ACKNOWLEDGE => return Err(TunnelError::Overrun),
                    forward::FAILURE => {
                        return Err(TunnelError::OtherSocket(String::from_utf8_lossy(&message.data).into()));
                    }
                    _ => {}
                }
            }
        }
        // The end that finishes first hangs up, and its last acknowledgement may be lost.
        if self.has_sent_end.load(Ordering::Relaxed) && self.has_delivered_end.load(Ordering::Relaxed) {
            Ok(())
        } else {
            Err(TunnelError::CutOff)
        }
    }
}

fn chunks_of(response: &mut Response) -> BoxStream<'_, Bytes> {
    stream::unfold(response, |response| async move {
        let chunk = response.chunk().await.ok()??;
        Some((chunk, response))
    })
    .boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With a socket that neither reads nor writes.
    async fn outcome_of(messages: Vec<Message>) -> Result<(), TunnelError> {
        let (socket, _peer) = tokio::io::duplex(1);
        let body: Vec<u8> = messages.iter().flat_map(Message::frames).flatten().collect();
        let tunnel = Tunnel::new(|_| async {});
        tunnel.carry(socket, stream::iter([body.into()])).await
    }

    #[tokio::test]
    async fn an_end_that_goes_early_or_oversteps_its_window_is_an_error() {
        let data = |count| vec![Message::new(forward::DATA, *b"data"); count];
        let acknowledgements = vec![Message::new(forward::ACKNOWLEDGE, []); WINDOW + 1];
        let failure = vec![Message::new(forward::FAILURE, *b"reset")];
        assert!(matches!(outcome_of(data(WINDOW)).await, Err(TunnelError::CutOff)));
        assert!(matches!(outcome_of(data(WINDOW + 1)).await, Err(TunnelError::Overrun)));
        assert!(matches!(outcome_of(acknowledgements).await, Err(TunnelError::Overrun)));
        assert!(matches!(outcome_of(failure).await, Err(TunnelError::OtherSocket(cause)) if cause == "reset"));
    }
}
