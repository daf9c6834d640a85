//! What the server knows of one connection: who is on it, and whether they read their answers.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use orch_api::{Reason, Status};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{Capacity, Portion};

const CHECK_INTERVAL: Duration = Duration::from_secs(15);
/// How long a client may leave an answer unread, or stay without a credential.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Link {
    pub(crate) peer: SocketAddr,
    opened_at: Instant,
    standing: Mutex<Standing>,
    answers: Mutex<Vec<Weak<Progress>>>,
    _counted: Portion,
}

struct Standing {
    is_known: bool,
    _counted: Portion,
}

/// Since when an answer has been waiting for its reader. None while it waits for the server.
pub(crate) type Progress = Mutex<Option<Instant>>;

impl Link {
    /// None if there is no room for the connection.
    pub(crate) fn open(capacity: &Capacity, peer: SocketAddr) -> Option<Arc<Self>> {
        let standing = Standing { is_known: false, _counted: capacity.strangers.take(&peer.ip().to_string(), 1)? };
        Some(Arc::new(Self {
            peer,
            opened_at: Instant::now(),
            standing: standing.into(),
            answers: Mutex::default(),
            _counted: capacity.connections.take("", 1)?,
        }))
    }

    /// The connection counts against the first caller that uses it.
    pub(crate) fn introduce(&self, capacity: &Capacity, caller: &str) -> Result<(), Status> {
        let mut standing = self.standing.lock();
        if !standing.is_known {
            let crowded = || Status::new(Reason::TooManyRequests, format!("{caller} has too many connections"));
            *standing =
                Standing { is_known: true, _counted: capacity.acquaintances.take(caller, 1).ok_or_else(crowded)? };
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

    fn fault(&self, now: Instant) -> Option<&'static str> {
        let is_overdue = |since: Instant| now >= since + PATIENCE;
        if !self.standing.lock().is_known && is_overdue(self.opened_at) {
            return Some("it has shown no credential");
        }
        let is_stalled = |answer: Arc<Progress>| answer.lock().is_some_and(is_overdue);
        self.answers.lock().iter().filter_map(Weak::upgrade).any(is_stalled).then_some("it does not read its answers")
    }

    /// Resolves, with the reason, when the connection should be closed.
    pub(crate) async fn outstayed(&self) -> &'static str {
        loop {
            sleep(CHECK_INTERVAL).await;
            if let Some(fault) = self.fault(Instant::now()) {
                return fault;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stranger_or_a_reader_that_stalls_is_sent_away() {
        let capacity = Capacity::new(1);
        let link = Link::open(&capacity, ([127, 0, 0, 1], 1).into()).unwrap();
        let later = Instant::now() + PATIENCE * 2;
        assert!(link.fault(Instant::now()).is_none() && link.fault(later).is_some());
        link.introduce(&capacity, "alice").unwrap();
        assert_eq!((link.fault(later), capacity.strangers.used()), (None, 0));

        let (idle, stalled) = (link.track_answer(), link.track_answer());
        *idle.lock() = None;
        assert!(link.fault(Instant::now()).is_none() && link.fault(later).is_some());
        drop(stalled);
        assert_eq!(link.fault(later), None);
    }

    #[test]
    fn strangers_at_one_address_leave_room_for_others() {
        let capacity = Capacity::new(1);
        let open = |host| Link::open(&capacity, ([127, 0, 0, host], 1).into());
        let crowd: Vec<_> = std::iter::from_fn(|| open(1)).collect();
        assert!(crowd.len() <= 1024 && open(2).is_some());
    }
}
