//! Tells lasting failure from a passing error.

use std::time::Duration;

use orch_client::ClientError;

/// An error that may pass by itself counts as failure once it has lasted this long.
const TRANSIENT_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct LastError {
    error: Option<ClientError>,
    /// Since when there has been one without a break.
    since: Duration,
}

impl LastError {
    pub(super) fn set(&mut self, error: Option<ClientError>, now: Duration) {
        if self.error.is_none() {
            self.since = now;
        }
        self.error = error;
    }

    pub(super) fn failure(&self, now: Duration) -> Option<&ClientError> {
        self.error
            .as_ref()
            .filter(|error| !error.is_transient() || now >= self.since + TRANSIENT_FOR)
    }
}
