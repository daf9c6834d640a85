//! A server is ready only while it keeps proving that its cache is current.

use std::pin::pin;
use std::time::Duration;

use orch_api::{Reason, Status};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::server::Server;

const PROBE_INTERVAL: Duration = Duration::from_millis(400);
const PROBE_PATIENCE: Duration = Duration::from_millis(1500);

/// Holds why the server is not ready.
#[derive(Default)]
pub(crate) struct Readiness(watch::Sender<Option<String>>);

fn unavailable(cause: &str) -> Status {
    Status::new(Reason::ServiceUnavailable, format!("this API server is not ready: {cause}"))
}

impl Readiness {
    pub(crate) fn check(&self) -> Result<(), Status> {
        self.0.borrow().as_deref().map_or(Ok(()), |cause| Err(unavailable(cause)))
    }

    /// Resolves when the server is not ready.
    pub(crate) async fn lost(&self) -> Status {
        let mut receiver = self.0.subscribe();
        let cause = receiver.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
        unavailable(&cause.unwrap_or_default())
    }
}

impl Server {
    /// Ends every stream, so that clients move to a server that knows more. Returns whether it was ready before.
    pub(crate) fn turn_unready(&self, cause: String) -> bool {
        let was_ready = self.readiness.0.send_replace(Some(cause)).is_none();
        self.cache.end_watches();
        self.calls.end_all();
        was_ready
    }
}

pub(crate) async fn probe(server: &Server) {
    let fail = |cause: String| {
        if server.turn_unready(cause.clone()) {
            tracing::warn!(cause, "not ready");
        }
    };
    loop {
        let mut caught_up = pin!(server.catch_up_regardless());
        match timeout(PROBE_PATIENCE, &mut caught_up).await {
            Ok(Ok(())) => {
                if server.readiness.0.send_if_modified(|cause| cause.take().is_some()) {
                    tracing::info!("ready again");
                }
                sleep(PROBE_INTERVAL).await;
            }
            Ok(Err(error)) => {
                fail(error.to_string());
                sleep(PROBE_INTERVAL / 8).await;
            }
            Err(_) => {
                fail("the store does not answer, or the cache is behind it".into());
                // The store finds another member by seeing this read through.
                drop(timeout(PROBE_PATIENCE, caught_up).await);
            }
        }
    }
}
