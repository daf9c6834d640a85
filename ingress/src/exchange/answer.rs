//! The body that goes to the client, which keeps its request's record open until it has gone.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::record::Record;

pub(super) enum Content {
    Instance(Incoming),
    /// What is left of the proxy's own.
    Own(Bytes),
}

pub(crate) struct Answer {
    pub(super) content: Content,
    /// A tunnel takes it.
    pub(super) record: Option<Record>,
}

impl Body for Answer {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = match &mut self.content {
            Content::Instance(body) => ready!(Pin::new(body).poll_frame(context)),
            Content::Own(text) => (!text.is_empty()).then(|| Ok(Frame::data(std::mem::take(text)))),
        };
        match (&mut self.record, &frame) {
            (Some(record), Some(Ok(frame))) => record.bytes += frame.data_ref().map_or(0, Bytes::len) as u64,
            (Some(record), Some(Err(_))) => record.note_broken_answer(),
            _ => {}
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        match &self.content {
            Content::Instance(body) => body.is_end_stream(),
            Content::Own(text) => text.is_empty(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            Content::Instance(body) => body.size_hint(),
            Content::Own(text) => SizeHint::with_exact(text.len() as u64),
        }
    }
}
