//! A request's body on its way to an instance, within the limits on its size and its pauses.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// These are the client's faults, and count against no instance.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum UploadError {
    #[error("too large")]
    TooLarge,
    #[error("stalled")]
    Stalled,
    #[error("broken")]
    Broken,
}

#[derive(Clone, Copy)]
pub(crate) struct Progress {
    pub(crate) moved_at: Instant,
    /// The instance has had all that the client has sent, and there is more to come.
    pub(crate) awaits_client: bool,
    pub(crate) error: Option<UploadError>,
}

/// The default is empty.
#[derive(Default)]
pub(crate) struct Upload(Option<Box<Stream>>);

struct Stream {
    body: Incoming,
    /// How many more bytes may come. None for a stream with no limits.
    room: Option<u64>,
    pause: Option<Pin<Box<Sleep>>>,
    progress: Arc<Mutex<Progress>>,
    _keeps: Box<dyn Send>,
}

impl Upload {
    /// It holds what it `keeps` until it has been sent, which may be after the answer.
    pub(crate) fn new(body: Incoming, room: Option<u64>, keeps: impl Send + 'static) -> Self {
        Self(Some(Box::new(Stream {
            body,
            room,
            pause: None,
            progress: Arc::new(Mutex::new(Progress {
                moved_at: Instant::now(),
                awaits_client: false,
                error: None,
            })),
            _keeps: Box::new(keeps),
        })))
    }

    /// None if it is empty.
    pub(crate) fn progress(&self) -> Option<Arc<Mutex<Progress>>> {
        Some(self.0.as_ref()?.progress.clone())
    }
}

impl Stream {
    fn poll_within_limits(&mut self, context: &mut Context) -> Poll<Result<Option<Frame<Bytes>>, UploadError>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        if polled.is_pending() && self.room.is_some() {
            let pause = self.pause.get_or_insert_with(|| Box::pin(sleep(LONGEST_PAUSE)));
            return pause.as_mut().poll(context).map(|()| Err(UploadError::Stalled));
        }
        self.pause = None;
        let frame = ready!(polled).transpose().map_err(|_| UploadError::Broken)?;
        if let Some((room, data)) = self.room.as_mut().zip(frame.as_ref().and_then(Frame::data_ref)) {
            *room = room.checked_sub(data.len() as u64).ok_or(UploadError::TooLarge)?;
        }
        Poll::Ready(Ok(frame))
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = UploadError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, UploadError>>> {
        let Some(stream) = &mut self.0 else {
            return Poll::Ready(None);
        };
        let polled = stream.poll_within_limits(context);
        let mut progress = stream.progress.lock();
        progress.awaits_client = polled.is_pending();
        let outcome = ready!(polled);
        progress.moved_at = Instant::now();
        progress.error = outcome.as_ref().err().copied();
        Poll::Ready(outcome.transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|stream| stream.body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        (self.0.as_ref()).map_or(SizeHint::with_exact(0), |stream| stream.body.size_hint())
    }
}
