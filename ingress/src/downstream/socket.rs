//! A client's stream, which tells its `Watch` what passes, and can be read ahead.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::watch::Watch;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

pub(super) struct Socket {
    stream: Box<dyn Stream>,
    watch: Arc<Watch>,
    pub(super) unread: Bytes,
}

impl Socket {
    pub(super) fn new(stream: impl Stream, watch: Arc<Watch>) -> Self {
        Self {
            stream: Box::new(stream),
            watch,
            unread: Bytes::new(),
        }
    }

    /// Adds to `unread`, with no buffer held while it waits. False once the client has gone.
    pub(super) fn poll_read_ahead(&mut self, context: &mut Context) -> Poll<bool> {
        let mut space = [MaybeUninit::uninit(); 4096];
        let mut buffer = ReadBuf::uninit(&mut space);
        let outcome = ready!(self.poll_fresh(context, &mut buffer));
        self.unread = [&self.unread, buffer.filled()].concat().into();
        Poll::Ready(outcome.is_ok() && !buffer.filled().is_empty())
    }

    /// Puts back what was read and not used. It is copied, so that the reader's buffer is freed.
    pub(super) fn put_back(&mut self, bytes: &[u8]) {
        self.unread = [bytes, &self.unread].concat().into();
    }

    fn poll_fresh(&mut self, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.watch.has_moved_bytes.store(true, Relaxed);
        self.watch.sniff(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }

    fn note_write(&self, polled: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let flag = if polled.is_ready() {
            &self.watch.has_moved_bytes
        } else {
            &self.watch.is_blocked
        };
        flag.store(true, Relaxed);
        polled
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return self.poll_fresh(context, buffer);
        }
        let length = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.note_write(polled)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.note_write(polled)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_flush(context);
        self.watch.is_blocked.store(polled.is_pending(), Relaxed);
        polled
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
