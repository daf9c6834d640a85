//! The capacity of one class of requests, shared fairly among its callers.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use orch_api::{Reason, Status, Text};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::quota::{Limit, Quota, Reservation};

/// How much of a request's body a client may send before the server reads it.
pub(crate) const STREAM_WINDOW_BYTES: usize = 256 << 10;
const PERMIT_BYTES: usize = 16 << 10;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Sizes {
    /// What is being worked on. A request takes one permit, and one more for each `PERMIT_BYTES` of its body.
    pub(super) permits: Limit,
    /// What is being worked on or waits for that, counted likewise.
    pub(super) queue: Limit,
    /// Watches, logs and the like.
    pub(super) streams: Limit,
}

pub(crate) struct PriorityLevel {
    pub(crate) name: &'static str,
    sizes: Sizes,
    permits: Arc<Semaphore>,
    /// A caller waits for its own share first, so it never has more than that ahead of anyone else.
    shares: Mutex<HashMap<Text, Weak<Semaphore>>>,
    pub(crate) queue: Quota,
    pub(crate) streams: Quota,
}

pub(crate) struct Permits {
    _permits: [OwnedSemaphorePermit; 2],
    _queued: Reservation,
}

impl PriorityLevel {
    pub(super) fn new(name: &'static str, sizes: Sizes) -> Self {
        Self {
            name,
            permits: Arc::new(Semaphore::new(sizes.permits.all)),
            shares: Mutex::default(),
            queue: Quota::new(sizes.queue),
            streams: Quota::new(sizes.streams),
            sizes,
        }
    }

    pub(crate) async fn admit(&self, caller: &str, body_bytes: usize) -> Result<Permits, Status> {
        let busy = || {
            Status::new(
                Reason::TooManyRequests,
                format!("too many requests are in flight for {caller}"),
            )
        };
        // Until a request is admitted, no more of its body is received than flow control lets through.
        let queued = self
            .queue
            .take(caller, 1 + body_bytes.min(STREAM_WINDOW_BYTES) / PERMIT_BYTES)
            .ok_or_else(busy)?;
        // One slow upload must not hold up all else that its caller does.
        let count = (1 + body_bytes / PERMIT_BYTES).min(self.sizes.permits.each / 2) as u32;
        let acquiring = async {
            let own = self.share_of(caller).acquire_many_owned(count).await.ok()?;
            Some([own, self.permits.clone().acquire_many_owned(count).await.ok()?])
        };
        let permits = tokio::time::timeout(LONGEST_WAIT, acquiring)
            .await
            .ok()
            .flatten()
            .ok_or_else(busy)?;
        Ok(Permits {
            _permits: permits,
            _queued: queued,
        })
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
            let share = Arc::new(Semaphore::new(self.sizes.permits.each));
            shares.insert(caller.into(), Arc::downgrade(&share));
            share
        })
    }

    pub(crate) fn open_stream(&self, caller: &str) -> Result<Reservation, Status> {
        self.streams.take(caller, 1).ok_or_else(|| {
            let Limit { each, all } = self.sizes.streams;
            let message =
                format!("too many watches and other streams are open: {caller} may have {each}, and all {all}");
            Status::new(Reason::TooManyRequests, message)
        })
    }

    pub(crate) fn permits_taken(&self) -> usize {
        self.sizes.permits.all - self.permits.available_permits()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_caller_past_its_share_waits_then_is_refused_and_holds_up_nobody() {
        let level = PriorityLevel::new(
            "test",
            Sizes {
                permits: Limit { each: 4, all: 8 },
                queue: Limit { each: 5, all: 100 },
                streams: Limit { each: 0, all: 0 },
            },
        );
        let large = [
            level.admit("greedy", PERMIT_BYTES).await.unwrap(),
            level.admit("greedy", PERMIT_BYTES).await.unwrap(),
        ];
        let mut waiting = pin!(level.admit("greedy", 0));
        assert!(waiting.as_mut().now_or_never().is_none());
        assert_eq!(
            level.admit("greedy", 0).await.err().unwrap().reason,
            Reason::TooManyRequests
        );
        assert!(level.admit("modest", 0).now_or_never().unwrap().is_ok());
        drop(large);
        drop(waiting.await.unwrap());
        assert_eq!((level.permits_taken(), level.queue.used()), (0, 0));
    }
}
