//! The Traefiks that poll this server. Each knows of a change only once it has asked again.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

/// Traefik's default.
const USUAL_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_INTERVAL: Duration = Duration::from_secs(15);
/// By default Traefik may hold a configuration back for 2 s. It also takes a moment to poll, and to put one in place.
const LATENESS: Duration = Duration::from_millis(2500);
const MOST: usize = 1024;

#[derive(Default)]
pub(crate) struct Pollers(watch::Sender<BTreeMap<Poller, Poll>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Poller {
    user: String,
    address: IpAddr,
    /// Empty for all.
    namespace: String,
}

struct Poll {
    at: Instant,
    /// One that has not polled again by then has gone.
    next_by: Instant,
}

impl Pollers {
    /// Call this before reading what it is answered.
    pub(crate) fn note(&self, user: &str, address: IpAddr, namespace: &str) {
        let poller = Poller {
            user: user.into(),
            address,
            namespace: format!("{namespace:.63}"),
        };
        let at = Instant::now();
        self.0.send_modify(|polls| {
            polls.retain(|_, poll| at - poll.at < LONGEST_INTERVAL + LATENESS);
            let interval = polls.remove(&poller).map(|last| at - last.at).unwrap_or_default();
            let next_by = at + interval.clamp(USUAL_INTERVAL, LONGEST_INTERVAL) + LATENESS;
            if polls.len() < MOST {
                polls.insert(poller, Poll { at, next_by });
            }
        });
    }

    /// Returns once each that serves the namespace acts on all that this server knows now, or has gone.
    pub(crate) async fn catch_up(&self, namespace: &str) {
        let began = Instant::now();
        let mut polls = self.0.subscribe();
        let mut last_informed = None;
        loop {
            let mut awaited_until = None;
            for (poller, poll) in polls.borrow_and_update().iter() {
                if !["", namespace].contains(&poller.namespace.as_str()) {
                    continue;
                }
                if poll.at > began {
                    last_informed = last_informed.max(Some(poll.at));
                } else {
                    awaited_until = awaited_until.max(Some(poll.next_by));
                }
            }
            let Some(deadline) = awaited_until else { break };
            if !matches!(timeout_at(deadline, polls.changed()).await, Ok(Ok(()))) {
                break;
            }
        }
        if let Some(at) = last_informed {
            sleep_until(at + LATENESS).await;
        }
    }
}
