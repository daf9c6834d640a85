//! Whether this server's cache is known to be current.

use orch_api::{Reason, Status};
use tokio::sync::watch;

/// Holds why the server is not ready.
#[derive(Default)]
pub(crate) struct Readiness(watch::Sender<Option<String>>);

fn unavailable(cause: &str) -> Status {
    Status::new(
        Reason::ServiceUnavailable,
        format!("this API server is not ready: {cause}"),
    )
}

impl Readiness {
    pub(crate) fn check(&self) -> Result<(), Status> {
        self.0
            .borrow()
            .as_deref()
            .map_or(Ok(()), |cause| Err(unavailable(cause)))
    }

    /// Resolves when the server is not ready.
    pub(crate) async fn lost(&self) -> Status {
        let mut receiver = self.0.subscribe();
        let cause = receiver
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|cause| cause.clone());
        unavailable(&cause.unwrap_or_default())
    }

    /// Returns whether it was ready before.
    pub(crate) fn set_unready(&self, cause: String) -> bool {
        self.0.send_replace(Some(cause)).is_none()
    }

    /// Returns whether it was unready before.
    pub(crate) fn set_ready(&self) -> bool {
        self.0.send_if_modified(|cause| cause.take().is_some())
    }
}
