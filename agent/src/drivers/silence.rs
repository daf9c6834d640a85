//! Tells a supervisor or an engine that is hung from one that is busy or restarting.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const LONGEST_ANSWER: Duration = Duration::from_secs(10);

/// Since when every question has gone unanswered.
#[derive(Default)]
pub(super) struct Silence(Mutex<Option<Instant>>);

impl Silence {
    pub(super) fn asked(&self) {
        self.0.lock().get_or_insert_with(Instant::now);
    }

    pub(super) fn answered(&self) {
        *self.0.lock() = None;
    }

    pub(super) fn is_too_long(&self) -> bool {
        self.0.lock().is_some_and(|since| since.elapsed() > LONGEST_ANSWER)
    }
}
