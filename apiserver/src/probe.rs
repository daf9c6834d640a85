//! A server is ready only while it keeps proving that its cache is current.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::calls::Calls;
use crate::reader::Reader;

const INTERVAL: Duration = Duration::from_millis(400);
const TIMEOUT: Duration = Duration::from_millis(1500);

/// Ends every stream, so that clients move to a server that knows more. Returns whether it was ready before.
pub(crate) fn turn_unready(reader: &Reader, calls: &Calls, cause: String) -> bool {
    let was_ready = reader.readiness.set_unready(cause);
    reader.cache.end_watches();
    calls.end_all();
    was_ready
}

/// Never returns.
pub(crate) async fn run(reader: &Reader, calls: &Calls) {
    let fail = |cause: String| {
        if turn_unready(reader, calls, cause.clone()) {
            tracing::warn!(cause, "not ready");
        }
    };
    loop {
        let mut caught_up = pin!(reader.catch_up_even_if_unready());
        match timeout(TIMEOUT, &mut caught_up).await {
            Ok(Ok(())) => {
                if reader.readiness.set_ready() {
                    tracing::info!("ready again");
                }
                sleep(INTERVAL).await;
            }
            Ok(Err(error)) => {
                fail(error.to_string());
                sleep(INTERVAL / 8).await;
            }
            Err(_) => {
                fail("the store does not answer, or the cache is behind it".into());
                // The store finds another member by seeing this read through.
                drop(timeout(TIMEOUT, caught_up).await);
            }
        }
    }
}
