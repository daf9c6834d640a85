//! What one connection is doing, and whether it has had its time. It has no timer: `Connections` looks at them all.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::framing::{Head, Sniffer};

/// For the handshake and the whole of the first request's head.
const OPENING: Duration = Duration::from_secs(10);
/// From an answer's end until the next head is whole.
const IDLE: Duration = Duration::from_secs(60);
/// With a request or a tunnel open.
const SILENCE: Duration = Duration::from_secs(3600);
/// A connection that has been idle so long is unlikely to have a request on its way.
const LULL: Duration = Duration::from_secs(1);
/// Many idle connections then cost little, even if they were all opened at once.
const BEFORE_PARKING: Duration = Duration::from_millis(100);

/// The state of the whole proxy.
#[derive(Default)]
pub(crate) struct Conditions {
    pub(super) is_stopping: AtomicBool,
    /// A client waits for a free connection.
    pub(super) is_full: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Give up the buffers until the client speaks again.
    Park,
    /// Tell the client to send no more requests.
    Finish,
    Close,
}

pub(crate) struct Watch {
    pub(super) has_moved_bytes: AtomicBool,
    /// The client has yet to take something that was written to it.
    pub(super) is_blocked: AtomicBool,
    conditions: Arc<Conditions>,
    state: Mutex<State>,
    is_due: AtomicBool,
    waker: AtomicWaker,
    _permit: OwnedSemaphorePermit,
}

struct State {
    open_requests: u32,
    has_served: bool,
    idle_since: Instant,
    silent_since: Instant,
    /// The last that was given since the last request.
    order: Option<Order>,
    sniffer: Sniffer,
}

/// Keeps its connection from counting as idle.
pub(crate) struct OpenRequest(Arc<Watch>);

impl Watch {
    pub(super) fn new(conditions: Arc<Conditions>, permit: OwnedSemaphorePermit) -> Self {
        let now = Instant::now();
        Self {
            has_moved_bytes: AtomicBool::new(false),
            is_blocked: AtomicBool::new(false),
            conditions,
            state: Mutex::new(State {
                open_requests: 0,
                has_served: false,
                idle_since: now,
                silent_since: now,
                order: None,
                sniffer: Sniffer::default(),
            }),
            is_due: AtomicBool::new(false),
            waker: AtomicWaker::new(),
            _permit: permit,
        }
    }

    /// With what was seen of its head.
    pub(crate) fn begin_request(self: &Arc<Self>) -> (OpenRequest, Head) {
        let mut state = self.state.lock();
        state.open_requests += 1;
        state.has_served = true;
        state.order = state.order.filter(|order| *order == Order::Finish);
        (OpenRequest(self.clone()), std::mem::take(&mut state.sniffer).head())
    }

    pub(super) fn sniff(&self, bytes: &[u8]) {
        let mut state = self.state.lock();
        if state.open_requests == 0 {
            state.sniffer.feed(bytes);
        }
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.conditions.is_stopping.load(Relaxed)
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.due(&mut self.state.lock(), Instant::now()) != Some(Order::Close)
    }

    /// Wakes the connection's task if there is an order for it.
    pub(super) fn inspect(&self, now: Instant) {
        if self.due(&mut self.state.lock(), now).is_some() {
            self.is_due.store(true, Release);
            self.waker.wake();
        }
    }

    pub(crate) fn poll_order(&self, context: &mut Context) -> Poll<Order> {
        self.waker.register(context.waker());
        if !self.is_due.swap(false, Acquire) {
            return Poll::Pending;
        }
        // Afresh, since a request may have come after the inspection.
        let mut state = self.state.lock();
        let order = self.due(&mut state, Instant::now());
        state.order = order.or(state.order);
        order.map_or(Poll::Pending, Poll::Ready)
    }

    /// Resolves once the connection is to be closed.
    pub(crate) async fn expired(&self) {
        while std::future::poll_fn(|context| self.poll_order(context)).await != Order::Close {}
    }

    fn due(&self, state: &mut State, now: Instant) -> Option<Order> {
        if self.has_moved_bytes.swap(false, Relaxed) {
            state.silent_since = now;
        }
        if self.is_blocked.load(Relaxed) {
            state.idle_since = now;
        }
        let idle = if state.open_requests == 0 {
            now - state.idle_since
        } else {
            Duration::ZERO
        };
        let is_stopping = self.is_stopping();
        let most_idle = match state.has_served {
            true if is_stopping => LULL,
            _ if self.conditions.is_full.load(Relaxed) => LULL,
            true => IDLE,
            false => OPENING,
        };
        if idle >= most_idle || now - state.silent_since >= SILENCE {
            Some(Order::Close)
        } else if is_stopping {
            (state.has_served && state.order != Some(Order::Finish)).then_some(Order::Finish)
        } else {
            (idle >= BEFORE_PARKING && state.order.is_none()).then_some(Order::Park)
        }
    }
}

impl OpenRequest {
    pub(crate) fn watch(&self) -> &Watch {
        &self.0
    }
}

impl Clone for OpenRequest {
    fn clone(&self) -> Self {
        self.0.state.lock().open_requests += 1;
        Self(self.0.clone())
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.open_requests -= 1;
        state.idle_since = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::Semaphore;

    use super::Order::{Close, Finish, Park};
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_gets_its_stated_time() {
        for (doing, proxy, milliseconds, expected) in [
            ("nothing yet", "", 9_999, Some(Park)),
            ("nothing yet", "", 10_000, Some(Close)),
            ("nothing yet", "stopping", 9_999, None),
            ("nothing yet", "full", 1_000, Some(Close)),
            ("idle", "", 99, None),
            ("idle", "", 59_999, Some(Park)),
            ("idle", "", 60_000, Some(Close)),
            ("idle", "full", 999, Some(Park)),
            ("idle", "full", 1_000, Some(Close)),
            ("idle", "stopping", 999, Some(Finish)),
            ("idle", "stopping", 1_000, Some(Close)),
            ("flushing", "full", 60_000, None),
            ("busy", "full", 3_599_999, None),
            ("busy", "stopping", 60_000, Some(Finish)),
            ("busy", "", 3_600_000, Some(Close)),
            ("streaming", "", 3_600_000, None),
        ] {
            let conditions = Conditions {
                is_stopping: (proxy == "stopping").into(),
                is_full: (proxy == "full").into(),
            };
            let permit = Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap();
            let watch = Arc::new(Watch::new(conditions.into(), permit));
            let request = (doing != "nothing yet").then(|| watch.begin_request());
            let _open = request.filter(|_| ["busy", "streaming"].contains(&doing));
            watch.is_blocked.store(doing == "flushing", Relaxed);
            watch.has_moved_bytes.store(doing == "streaming", Relaxed);
            let now = Instant::now() + Duration::from_millis(milliseconds);
            let order = watch.due(&mut watch.state.lock(), now);
            assert_eq!(order, expected, "{doing}, {proxy}, {milliseconds}");
        }
    }
}
