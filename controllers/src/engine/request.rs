//! What the engine asks of whoever does its I/O.

use std::time::Duration;

use orch_api::wire::Batch;

/// Each controller has at most one request of each kind on its way, so bulk work never delays a renewal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RequestKind {
    Lease,
    Work,
}

pub enum Next {
    /// Send this, and give the answer to `Engine::answered` before asking again.
    Send(Batch),
    /// Ask again at this monotonic time, if any, or after the next update or answer.
    Wait(Option<Duration>),
}
