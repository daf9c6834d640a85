//! Shows on stderr how far a long transfer has come.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use orch_api::Bytes;

pub(super) struct Meter {
    what: &'static str,
    total: Option<u64>,
    done: u64,
    shown_at: Instant,
    is_terminal: bool,
}

impl Meter {
    pub(super) fn new(what: &'static str, total: Option<u64>) -> Self {
        Self {
            what,
            total,
            done: 0,
            shown_at: Instant::now(),
            is_terminal: stderr().is_terminal(),
        }
    }

    /// A terminal has one line that is rewritten; a log gets a line now and then.
    pub(super) fn advance(&mut self, bytes: usize) {
        self.done += bytes as u64;
        let (interval, end) = if self.is_terminal {
            (100, "\x1b[K\r")
        } else {
            (5000, "\n")
        };
        if self.shown_at.elapsed() >= Duration::from_millis(interval) {
            self.shown_at = Instant::now();
            let total = self
                .total
                .map(|total| format!(" of {}", Bytes(total).approximate()))
                .unwrap_or_default();
            let _ = write!(stderr(), "{} {}{total}{end}", self.what, Bytes(self.done).approximate());
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.is_terminal {
            let _ = write!(stderr(), "\x1b[K");
        }
    }
}
