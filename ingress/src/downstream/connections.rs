//! All the clients' connections: how many there may be, and the clock for each.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep};

use super::watch::{Conditions, Watch};

pub(crate) struct Connections {
    most: usize,
    room: Arc<Semaphore>,
    conditions: Arc<Conditions>,
    watches: Mutex<Vec<Weak<Watch>>>,
    arrival: Notify,
}

impl Connections {
    pub(crate) fn new(most: usize) -> Self {
        Self {
            most,
            room: Arc::new(Semaphore::new(most)),
            conditions: Arc::default(),
            watches: Mutex::default(),
            arrival: Notify::new(),
        }
    }

    /// Waits for room, which idle connections then make.
    pub(super) async fn admit(&self) -> Option<Arc<Watch>> {
        let permit = match self.room.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => {
                let mut waiting = std::pin::pin!(self.room.clone().acquire_owned());
                let permit = loop {
                    // Again and again, since another listener's client may have been the one to get room.
                    self.conditions.is_full.store(true, Relaxed);
                    if let Ok(permit) = tokio::time::timeout(Duration::from_millis(50), &mut waiting).await {
                        break permit;
                    }
                };
                self.conditions.is_full.store(false, Relaxed);
                permit.ok()?
            }
        };
        let watch = Arc::new(Watch::new(self.conditions.clone(), permit));
        self.watches.lock().push(Arc::downgrade(&watch));
        self.arrival.notify_one();
        Some(watch)
    }

    pub(crate) fn count(&self) -> usize {
        self.most - self.room.available_permits()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.conditions.is_stopping.load(Relaxed)
    }

    /// Asks every client to go, and resolves once those that are here now have.
    pub(crate) async fn drain(&self) {
        self.conditions.is_stopping.store(true, Relaxed);
        let present = self.watches.lock().clone();
        for watch in present {
            while watch.strong_count() > 0 {
                sleep(Duration::from_millis(10)).await;
            }
        }
    }

    pub(crate) async fn keep_time(self: Arc<Self>) {
        loop {
            let count = self.inspect(Instant::now());
            if count == 0 {
                self.arrival.notified().await;
            }
            // Less often with very many, so that this stays a small part of one core.
            sleep(Duration::from_millis(100).max(Duration::from_micros(10 * count as u64))).await;
        }
    }

    fn inspect(&self, now: Instant) -> usize {
        let mut watches = self.watches.lock();
        watches.retain(|watch| watch.upgrade().inspect(|watch| watch.inspect(now)).is_some());
        watches.len()
    }
}
