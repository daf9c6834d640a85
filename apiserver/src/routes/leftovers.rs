//! What is left of a request's body when the request is refused.
//!
//! To drop it would reset the connection or the stream, and a client that reads only once it has sent everything would
//! never see the refusal. So it is read and thrown away, within bounds.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use http::header::{CONNECTION, EXPECT};
use http::{HeaderValue, Version};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::timeout;

/// Eight times the largest body that is accepted whole.
const MOST_BYTES: usize = 128 << 20;
const LONGEST: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

type Slot = Mutex<Option<Body>>;

pub(super) struct Leftovers {
    slot: Arc<Slot>,
    /// The client may or may not send the body now, so nothing more on its connection can be told from that.
    is_in_doubt: bool,
}

impl Leftovers {
    /// None if there is no body.
    pub(super) fn catch(request: &mut Request) -> Option<Self> {
        if request.body().is_end_stream() {
            return None;
        }
        let (slot, body) = (Arc::default(), std::mem::take(request.body_mut()));
        *request.body_mut() = Body::new(Lent { body, slot: Arc::downgrade(&slot), has_ended: false });
        Some(Self { slot, is_in_doubt: request.version() < Version::HTTP_2 && request.headers().contains_key(EXPECT) })
    }

    pub(super) fn clear(self, response: &mut Response) {
        let Some(body) = self.slot.lock().take() else { return };
        if self.is_in_doubt {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        tokio::spawn(timeout(LONGEST, discard(body)));
    }
}

async fn discard(mut body: Body) {
    let mut bytes = 0;
    while bytes < MOST_BYTES
        && let Ok(Some(Ok(frame))) = timeout(LONGEST_SILENCE, body.frame()).await
    {
        bytes += frame.data_ref().map_or(0, Bytes::len);
    }
}

/// A body that goes back to its slot if it is dropped before its end.
struct Lent {
    body: Body,
    slot: Weak<Slot>,
    has_ended: bool,
}

impl hyper::body::Body for Lent {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        self.has_ended |= matches!(polled, Poll::Ready(None | Some(Err(_))));
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(slot) = self.slot.upgrade().filter(|_| !self.has_ended) {
            *slot.lock() = Some(std::mem::take(&mut self.body));
        }
    }
}
