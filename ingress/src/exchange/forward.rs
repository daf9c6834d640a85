//! Sends a request to an instance, and again only if that cannot do it twice.

use std::pin::{Pin, pin};
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::attempts::Attempts;
use super::record::Record;
use super::refusal::Refusal;
use crate::upstream::{Connection, Progress, Protocol, Reuse, Upload};

/// A trial cannot wait for the timeout, so to it a request that has waited this long is an error already.
const OVERDUE: Duration = Duration::from_secs(5);

/// The record gets the lease of the instance that had the request. `patience` is None for a stream.
pub(super) async fn forward(
    mut request: Request<Upload>,
    protocol: Protocol,
    patience: Option<Duration>,
    mut attempts: Attempts<'_>,
    record: &mut Record,
) -> Result<(Response<Incoming>, Connection), Refusal> {
    let progress = request.body().progress();
    let is_repeatable = progress.is_none() && request.method().is_safe();
    let mut reuse = if is_repeatable { Reuse::Any } else { Reuse::Recent };
    loop {
        record.lease = None;
        let lease = record.lease.insert(attempts.next().await?);
        let endpoint = lease.endpoint();
        let now = Instant::now();
        let idle = endpoint.pool.take(protocol, reuse, now);
        let was_idle = idle.is_some();
        let mut connection = match idle {
            Some(connection) => connection,
            None => match Box::pin(Connection::open(endpoint.address, protocol)).await {
                Ok(connection) => connection,
                Err(error) => {
                    attempts.note_unreachable(lease, &error);
                    continue;
                }
            },
        };
        // An instance may close an idle connection just as a request sets out.
        let spare = (was_idle && is_repeatable).then(|| copy_of(&request));
        let outcome = {
            let mut answer = pin!(connection.send(request));
            let at_first = patience.map(|patience| patience.min(OVERDUE));
            match within(at_first, now, progress.as_deref(), answer.as_mut()).await {
                None => {
                    lease.count(true);
                    within(patience, now, progress.as_deref(), answer).await
                }
                prompt => prompt,
            }
        };
        let mut error = match outcome {
            Some(Ok(response)) => return Ok((response, connection)),
            Some(Err(error)) => error,
            None => return Err(Refusal::Timeout),
        };
        if let Some(fault) = progress.as_ref().and_then(|progress| progress.lock().error) {
            return Err(Refusal::Upload(fault));
        }
        let (unsent, error) = (error.take_message(), error.into_error());
        let Some(again) = unsent.or(spare.filter(|_| !error.is_parse())) else {
            tracing::debug!(instance = endpoint.name, ?error, "an instance gave no answer");
            return Err(Refusal::NoAnswer);
        };
        if !was_idle {
            attempts.note_unreachable(lease, &error);
        }
        (request, reuse) = (again, Reuse::Never);
    }
}

fn copy_of(request: &Request<Upload>) -> Request<Upload> {
    let mut copy = Request::new(Upload::default());
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.version_mut() = request.version();
    *copy.headers_mut() = request.headers().clone();
    copy
}

/// None if the instance has neither answered nor taken more of the body for that long.
async fn within<T>(
    patience: Option<Duration>,
    mut since: Instant,
    progress: Option<&Mutex<Progress>>,
    mut answer: Pin<&mut impl Future<Output = T>>,
) -> Option<T> {
    let Some(patience) = patience else {
        return Some(answer.await);
    };
    loop {
        if let Ok(answer) = timeout_at(since + patience, &mut answer).await {
            return Some(answer);
        }
        let progress = *progress?.lock();
        let moved_at = if progress.awaits_client {
            Instant::now()
        } else {
            progress.moved_at
        };
        since = (moved_at > since).then_some(moved_at)?;
    }
}
