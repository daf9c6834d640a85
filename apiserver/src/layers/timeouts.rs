//! Ends a long answer whose reader has stalled, and a stream whose caller's token expires or loses its rights.
//!
//! No request has a deadline as a whole. `LimitedBody` has one for the body, and a priority level for the wait.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use axum::extract::Request;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use orch_api::Status;
use tokio::time::Instant;

use super::middleware::Middleware;
use crate::limits::{Connection, Progress};
use crate::request::{Caller, SharesPermits, required};
use crate::response::Reply;
use crate::routes::Route;
use crate::service::HttpService;

/// The connection takes whatever it is handed, so only small pieces show whether the client reads.
const PIECE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Timeouts {
    pub(super) route: Route,
}

pub(super) fn applies_to(route: Route) -> bool {
    match route {
        // It ends by itself when its caller is revoked, with a message that says so.
        Route::ExecOverFrames => false,
        // Its answer is always short.
        Route::Heartbeat => false,
        _ => true,
    }
}

pub(super) fn is_short(body: &Body) -> bool {
    body.size_hint()
        .exact()
        .is_some_and(|length| length <= PIECE_BYTES as u64)
}

impl Middleware for Timeouts {
    async fn handle(&self, request: Request, next: &HttpService) -> Reply {
        let nature = match self.route {
            Route::Watch | Route::Feed | Route::ListenForCalls | Route::FollowNetwork | Route::FollowRoutes => {
                Nature::Events
            }
            route if route.is_stream() => Nature::Output,
            // The console reads it at once.
            _ if request.extensions().get::<SharesPermits>().is_some() => return Ok(next.run(request).await),
            _ => Nature::Finite,
        };
        let caller = required::<Caller>(request.extensions())?.clone();
        let connection = required::<Arc<Connection>>(request.extensions())?.clone();

        let response = next.run(request).await;
        if is_short(response.body()) {
            return Ok(response);
        }
        let revoked = (nature != Nature::Finite).then(|| caller.revoked().boxed());
        let progress = (nature != Nature::Output).then(|| connection.track_answer());
        Ok(response.map(|body| {
            Body::new(WatchedBody {
                body,
                rest: Bytes::new(),
                nature,
                revoked,
                progress,
            })
        }))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Nature {
    /// Such as a list.
    Finite,
    /// Such as a watch.
    Events,
    /// Such as a log. Its reader may pause for as long as it likes, and it must not look complete when cut short.
    Output,
}

struct WatchedBody {
    body: Body,
    rest: Bytes,
    nature: Nature,
    /// Some for a stream that is still running.
    revoked: Option<BoxFuture<'static, Status>>,
    /// The listener closes the connection once this has stood still for too long.
    progress: Option<Arc<Progress>>,
}

impl WatchedBody {
    fn waits_for_reader(&self, since: Option<Instant>) {
        if let Some(progress) = &self.progress {
            *progress.lock() = since;
        }
    }
}

impl HttpBody for WatchedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.waits_for_reader(None);
        if self.rest.is_empty() {
            if let Some(Poll::Ready(status)) = self.revoked.as_mut().map(|revoked| revoked.poll_unpin(context)) {
                self.revoked = None;
                self.body = Body::empty();
                return Poll::Ready((self.nature == Nature::Output).then(|| Err(axum::Error::new(status))));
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
        unread
            .map(|length| SizeHint::with_exact(length + self.rest.len() as u64))
            .unwrap_or_default()
    }
}
