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
use bytes::Bytes;
use http::header::{CONNECTION, EXPECT};
use http::{HeaderValue, Version};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::middleware::Middleware;
use crate::response::Reply;
use crate::service::HttpService;

/// Eight times the largest body that is accepted whole.
const MOST_BYTES: usize = 128 << 20;
const LONGEST: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// Where a body goes if it is dropped before its end.
type Unread = Mutex<Option<Body>>;

#[derive(Clone)]
pub(super) struct DiscardUnreadBody;

impl Middleware for DiscardUnreadBody {
    async fn handle(&self, request: Request, next: &HttpService) -> Reply {
        if request.body().is_end_stream() {
            return Ok(next.run(request).await);
        }
        // Such a client may or may not send the body now, so nothing more on its connection can be told from that.
        let expects_continue = request.version() < Version::HTTP_2 && request.headers().contains_key(EXPECT);
        let unread = Arc::<Unread>::default();
        let request = request.map(|body| {
            Body::new(Lent {
                body,
                unread: Arc::downgrade(&unread),
                has_ended: false,
            })
        });

        let mut response = next.run(request).await;
        if let Some(body) = unread.lock().take() {
            if expects_continue {
                response
                    .headers_mut()
                    .insert(CONNECTION, HeaderValue::from_static("close"));
            }
            tokio::spawn(timeout(LONGEST, discard(body)));
        }
        Ok(response)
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

/// A body that is given back if it is dropped before its end.
struct Lent {
    body: Body,
    unread: Weak<Unread>,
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
        if !self.has_ended
            && let Some(unread) = self.unread.upgrade()
        {
            *unread.lock() = Some(std::mem::take(&mut self.body));
        }
    }
}
