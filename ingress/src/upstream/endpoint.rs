//! One port of one instance: how loaded it is, and whether to steer round it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::pool::Pool;

/// Short, since a check takes over within seconds if the fault lasts.
const EJECTION: Duration = Duration::from_secs(5);
const ERRORS_IN_A_ROW: u32 = 5;

pub(crate) struct Endpoint {
    /// Its allocation's.
    pub(crate) name: String,
    pub(crate) address: SocketAddr,
    pub(crate) pool: Pool,
    open: AtomicU32,
    /// Those of the open ones that a release waits for.
    holding: AtomicU32,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    errors_in_a_row: u32,
    failing_until: Option<Instant>,
    unreachable_until: Option<Instant>,
}

/// Counts a request or a tunnel for as long as it lives.
pub(crate) struct Load {
    endpoint: Arc<Endpoint>,
    is_holding: bool,
}

impl Endpoint {
    pub(crate) fn new(name: String, address: SocketAddr) -> Self {
        Self {
            name,
            address,
            pool: Pool::default(),
            open: AtomicU32::default(),
            holding: AtomicU32::default(),
            health: Mutex::default(),
        }
    }

    pub(crate) fn load(self: &Arc<Self>) -> Load {
        self.open.fetch_add(1, Relaxed);
        self.holding.fetch_add(1, SeqCst);
        Load {
            endpoint: self.clone(),
            is_holding: true,
        }
    }

    pub(crate) fn open(&self) -> u32 {
        self.open.load(Relaxed)
    }

    pub(crate) fn is_held(&self) -> bool {
        self.holding.load(SeqCst) > 0
    }

    pub(crate) fn is_unreachable(&self, now: Instant) -> bool {
        self.health.lock().unreachable_until > Some(now)
    }

    /// It answers, with nothing but errors.
    pub(crate) fn is_failing(&self, now: Instant) -> bool {
        self.health.lock().failing_until > Some(now)
    }

    pub(crate) fn is_ejected(&self, now: Instant) -> bool {
        self.is_unreachable(now) || self.is_failing(now)
    }

    pub(crate) fn note_unreachable(&self, cause: &dyn std::error::Error) {
        let now = Instant::now();
        if self.health.lock().unreachable_until.replace(now + EJECTION) <= Some(now) {
            tracing::warn!(instance = self.name, address = %self.address, %cause, "cannot reach an instance");
        }
    }

    pub(crate) fn note_answer(&self, is_error: bool) {
        let mut health = self.health.lock();
        if !is_error {
            *health = Health::default();
            return;
        }
        health.unreachable_until = None;
        health.errors_in_a_row = health.errors_in_a_row.saturating_add(1);
        if health.errors_in_a_row >= ERRORS_IN_A_ROW {
            health.failing_until = Some(Instant::now() + EJECTION);
        }
    }
}

impl Load {
    /// For a tunnel, which ends only when the instance is told to stop, and so must not delay that.
    pub(crate) fn let_go(&mut self) {
        if std::mem::take(&mut self.is_holding) {
            self.endpoint.holding.fetch_sub(1, SeqCst);
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.let_go();
        self.endpoint.open.fetch_sub(1, Relaxed);
    }
}
