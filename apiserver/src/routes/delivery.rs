//! The body of a long answer. It keeps the request's capacity until it has been read, and ends with the caller's rights.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use orch_api::Status;
use tokio::time::Instant;

use super::pass::Pass;
use crate::capacity::{Link, Progress, Seats};

/// The connection takes whatever it is handed, so only small pieces show whether the client reads.
const PIECE_BYTES: usize = 64 << 10;

pub(super) enum Nature {
    /// Such as a list.
    Finite(Seats),
    Stream,
    /// A task's output. Its reader may pause for as long as it likes, and it must not look complete when cut short.
    Log,
}

pub(super) struct Delivery {
    body: Body,
    rest: Bytes,
    /// Some for a stream that is still running.
    revoked: Option<BoxFuture<'static, Status>>,
    is_log: bool,
    progress: Option<Arc<Progress>>,
    _seats: Option<Seats>,
}

impl Delivery {
    pub(super) fn is_needless(body: &Body) -> bool {
        body.size_hint().exact().is_some_and(|length| length <= PIECE_BYTES as u64)
    }

    pub(super) fn wrap(body: Body, link: &Link, pass: Arc<Pass>, nature: Nature) -> Body {
        let is_log = matches!(nature, Nature::Log);
        let (seats, revoked) = match nature {
            Nature::Finite(seats) => (Some(seats), None),
            Nature::Stream | Nature::Log => (None, Some(pass.revoked().boxed())),
        };
        let progress = (!is_log).then(|| link.track_answer());
        Body::new(Self { body, rest: Bytes::new(), revoked, is_log, progress, _seats: seats })
    }

    fn waits_for_reader(&self, since: Option<Instant>) {
        if let Some(progress) = &self.progress {
            *progress.lock() = since;
        }
    }
}

impl HttpBody for Delivery {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.waits_for_reader(None);
        if self.rest.is_empty() {
            if let Some(Poll::Ready(status)) = self.revoked.as_mut().map(|revoked| revoked.poll_unpin(context)) {
                (self.revoked, self.body) = (None, Body::empty());
                return Poll::Ready(self.is_log.then(|| Err(axum::Error::new(status))));
            }
            match ready!(Pin::new(&mut self.body).poll_frame(context)) {
                Some(Ok(frame)) if frame.is_data() => self.rest = frame.into_data().unwrap_or_default(),
                other => return Poll::Ready(other),
            }
        }
        self.waits_for_reader(Some(Instant::now()));
        let length = self.rest.len().min(PIECE_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(length)))))
    }

    fn size_hint(&self) -> SizeHint {
        let unread = self.body.size_hint().exact();
        unread.map(|length| SizeHint::with_exact(length + self.rest.len() as u64)).unwrap_or_default()
    }
}
