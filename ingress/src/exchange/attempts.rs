//! Goes from instance to instance until one takes the request.

use std::sync::Arc;
use std::time::Duration;

use orch_backoff::Backoff;
use tokio::time::Instant;

use super::refusal::Refusal;
use crate::proxy::Proxy;
use crate::table::{Lease, Target};
use crate::upstream::Endpoint;

/// For trying all of them again, which is long enough for the API to tell of a new one.
const ROUNDS_PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Attempts<'a> {
    proxy: &'a Proxy,
    target: Target<'a>,
    began_at: Instant,
    tried: Vec<Arc<Endpoint>>,
    backoff: Backoff,
}

impl<'a> Attempts<'a> {
    pub(super) fn new(proxy: &'a Proxy, target: Target<'a>, began_at: Instant) -> Self {
        Self {
            proxy,
            target,
            began_at,
            tried: Vec::new(),
            backoff: Backoff::new(Duration::from_millis(20), Duration::from_millis(250)),
        }
    }

    pub(super) async fn next(&mut self) -> Result<Lease, Refusal> {
        loop {
            let now = if self.tried.is_empty() {
                self.began_at
            } else {
                Instant::now()
            };
            let spent = now - self.began_at;
            let chosen = self
                .proxy
                .table
                .read()
                .backend(self.target)
                .map(|it| it.choose(&self.tried, now));
            match chosen.ok_or(Refusal::NoRoute)? {
                Some(lease) if spent < PATIENCE => return Ok(lease),
                None if self.tried.is_empty() => return Err(Refusal::NoInstance),
                None if spent < ROUNDS_PATIENCE => self.tried.clear(),
                _ => return Err(Refusal::Unreachable),
            }
            Box::pin(self.backoff.wait()).await;
        }
    }

    pub(super) fn note_unreachable(&mut self, lease: &Lease, cause: &dyn std::error::Error) {
        lease.note_unreachable(cause);
        self.tried.push(lease.endpoint().clone());
    }
}
