//! What the server knows of one connection: who is on it, and whether they read their answers.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use orch_api::{Reason, Status};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::time::{Instant, sleep};

use super::quota::{Limit, Quota, Reservation};

const CHECK_INTERVAL: Duration = Duration::from_secs(15);
/// How long a client may leave an answer unread, or stay without a credential.
const TIMEOUT: Duration = Duration::from_secs(30);
/// An agent has one, and one more for each log or command that it is serving.
const MOST_CONNECTIONS: u64 = 65_536;
/// For the store, the audit log and whatever else the process runs.
const SPARE_DESCRIPTORS: u64 = 256;

pub(crate) struct ConnectionLimits {
    /// All of them, under one key.
    total: Quota,
    /// Connections that have shown no credential yet, by address.
    anonymous: Quota,
    /// The others, by caller.
    authenticated: Quota,
}

impl ConnectionLimits {
    pub(super) fn new() -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let most = descriptors
            .saturating_sub(SPARE_DESCRIPTORS)
            .clamp(64, MOST_CONNECTIONS) as usize;
        Self {
            total: Quota::new(Limit { each: most, all: most }),
            anonymous: Quota::new(Limit {
                each: (most / 4).min(1024),
                all: most / 2,
            }),
            authenticated: Quota::new(Limit {
                each: (most / 4).min(4096),
                all: most,
            }),
        }
    }

    pub(crate) fn open_count(&self) -> usize {
        self.total.used()
    }
}

pub(crate) struct Connection {
    pub(crate) peer: SocketAddr,
    opened_at: Instant,
    owner: Mutex<Owner>,
    answers: Mutex<Vec<Weak<Progress>>>,
    _counted: Reservation,
}

struct Owner {
    is_authenticated: bool,
    _counted: Reservation,
}

/// Since when an answer has been waiting for its reader. None while it waits for the server.
pub(crate) type Progress = Mutex<Option<Instant>>;

impl Connection {
    /// None if there is no room for the connection.
    pub(crate) fn open(limits: &ConnectionLimits, peer: SocketAddr) -> Option<Arc<Self>> {
        let owner = Owner {
            is_authenticated: false,
            _counted: limits.anonymous.take(&peer.ip().to_string(), 1)?,
        };
        Some(Arc::new(Self {
            peer,
            opened_at: Instant::now(),
            owner: owner.into(),
            answers: Mutex::default(),
            _counted: limits.total.take("", 1)?,
        }))
    }

    /// The connection counts against the first caller that uses it.
    pub(crate) fn identify(&self, limits: &ConnectionLimits, caller: &str) -> Result<(), Status> {
        let mut owner = self.owner.lock();
        if !owner.is_authenticated {
            let crowded = || Status::new(Reason::TooManyRequests, format!("{caller} has too many connections"));
            *owner = Owner {
                is_authenticated: true,
                _counted: limits.authenticated.take(caller, 1).ok_or_else(crowded)?,
            };
        }
        Ok(())
    }

    pub(crate) fn track_answer(&self) -> Arc<Progress> {
        let progress = Arc::new(Mutex::new(Some(Instant::now())));
        let mut answers = self.answers.lock();
        if answers.len() == answers.capacity() {
            answers.retain(|answer| answer.strong_count() > 0);
        }
        answers.push(Arc::downgrade(&progress));
        progress
    }

    fn reason_to_close(&self, now: Instant) -> Option<&'static str> {
        let is_overdue = |since: Instant| now >= since + TIMEOUT;
        if !self.owner.lock().is_authenticated && is_overdue(self.opened_at) {
            return Some("it has shown no credential");
        }
        let is_stalled = |answer: Arc<Progress>| answer.lock().is_some_and(is_overdue);
        self.answers
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .any(is_stalled)
            .then_some("it does not read its answers")
    }

    /// Resolves, with the reason, when the connection should be closed.
    pub(crate) async fn should_close(&self) -> &'static str {
        loop {
            sleep(CHECK_INTERVAL).await;
            if let Some(reason) = self.reason_to_close(Instant::now()) {
                return reason;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_anonymous_client_or_a_reader_that_stalls_is_sent_away() {
        let limits = ConnectionLimits::new();
        let connection = Connection::open(&limits, ([127, 0, 0, 1], 1).into()).unwrap();
        let later = Instant::now() + TIMEOUT * 2;
        assert!(connection.reason_to_close(Instant::now()).is_none() && connection.reason_to_close(later).is_some());
        connection.identify(&limits, "alice").unwrap();
        assert_eq!((connection.reason_to_close(later), limits.anonymous.used()), (None, 0));

        let idle = connection.track_answer();
        let stalled = connection.track_answer();
        *idle.lock() = None;
        assert!(connection.reason_to_close(Instant::now()).is_none() && connection.reason_to_close(later).is_some());
        drop(stalled);
        assert_eq!(connection.reason_to_close(later), None);
    }

    #[test]
    fn anonymous_clients_at_one_address_leave_room_for_others() {
        let limits = ConnectionLimits::new();
        let open = |host| Connection::open(&limits, ([127, 0, 0, host], 1).into());
        let crowd: Vec<_> = std::iter::from_fn(|| open(1)).collect();
        assert!(crowd.len() <= 1024 && open(2).is_some());
    }
}
