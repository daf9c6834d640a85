//! The capacity of one class of requests, shared fairly among its callers.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use orch_api::{Reason, Status, Text};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::quota::{Portion, Quota};
use super::{SEAT_BYTES, STREAM_WINDOW_BYTES};

const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Each pair is for one caller, and for all.
pub(super) struct Sizes {
    /// What is being worked on. A request takes one seat, and one more for each `SEAT_BYTES` of its body.
    pub(super) seats: (usize, usize),
    /// What is being worked on or waits for that, counted likewise.
    pub(super) queue: (usize, usize),
    /// Watches, logs and the like.
    pub(super) streams: (usize, usize),
}

pub(crate) struct Lane {
    pub(crate) name: &'static str,
    sizes: Sizes,
    seats: Arc<Semaphore>,
    /// A caller waits for its own share first, so it never has more than that ahead of anyone else.
    shares: Mutex<HashMap<Text, Weak<Semaphore>>>,
    pub(crate) queue: Quota,
    pub(crate) streams: Quota,
}

pub(crate) struct Seats {
    _permits: [OwnedSemaphorePermit; 2],
    _queued: Portion,
}

impl Lane {
    pub(super) fn new(name: &'static str, sizes: Sizes) -> Self {
        Self {
            name,
            seats: Arc::new(Semaphore::new(sizes.seats.1)),
            shares: Mutex::default(),
            queue: Quota::new(sizes.queue.0, sizes.queue.1),
            streams: Quota::new(sizes.streams.0, sizes.streams.1),
            sizes,
        }
    }

    pub(crate) async fn seat(&self, caller: &str, body_bytes: usize) -> Result<Seats, Status> {
        let busy = || Status::new(Reason::TooManyRequests, format!("too many requests are in flight for {caller}"));
        // Until a request is seated, no more of its body is received than flow control lets through.
        let queued = self.queue.take(caller, 1 + body_bytes.min(STREAM_WINDOW_BYTES) / SEAT_BYTES).ok_or_else(busy)?;
        // One slow upload must not hold up all else that its caller does.
        let count = (1 + body_bytes / SEAT_BYTES).min(self.sizes.seats.0 / 2) as u32;
        let seating = async {
            let own = self.share_of(caller).acquire_many_owned(count).await.ok()?;
            Some([own, self.seats.clone().acquire_many_owned(count).await.ok()?])
        };
        let permits = tokio::time::timeout(LONGEST_WAIT, seating).await.ok().flatten().ok_or_else(busy)?;
        Ok(Seats { _permits: permits, _queued: queued })
    }

    fn share_of(&self, caller: &str) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        shares.get(caller).and_then(Weak::upgrade).unwrap_or_else(|| {
            if shares.len() == shares.capacity() {
                shares.retain(|_, share| share.strong_count() > 0);
                // So that the next sweep is as far away as this one was costly.
                let live = shares.len();
                shares.reserve(live);
            }
            let share = Arc::new(Semaphore::new(self.sizes.seats.0));
            shares.insert(caller.into(), Arc::downgrade(&share));
            share
        })
    }

    pub(crate) fn stream(&self, caller: &str) -> Result<Portion, Status> {
        self.streams.take(caller, 1).ok_or_else(|| {
            let (each, all) = self.sizes.streams;
            let message =
                format!("too many watches and other streams are open: {caller} may have {each}, and all {all}");
            Status::new(Reason::TooManyRequests, message)
        })
    }

    pub(crate) fn seats_taken(&self) -> usize {
        self.sizes.seats.1 - self.seats.available_permits()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_caller_past_its_share_waits_then_is_refused_and_holds_up_nobody() {
        let lane = Lane::new("test", Sizes { seats: (4, 8), queue: (5, 100), streams: (0, 0) });
        let large = [lane.seat("greedy", SEAT_BYTES).await.unwrap(), lane.seat("greedy", SEAT_BYTES).await.unwrap()];
        let mut waiting = pin!(lane.seat("greedy", 0));
        assert!(waiting.as_mut().now_or_never().is_none());
        assert_eq!(lane.seat("greedy", 0).await.err().unwrap().reason, Reason::TooManyRequests);
        assert!(lane.seat("modest", 0).now_or_never().unwrap().is_ok());
        drop(large);
        drop(waiting.await.unwrap());
        assert_eq!((lane.seats_taken(), lane.queue.used()), (0, 0));
    }
}
