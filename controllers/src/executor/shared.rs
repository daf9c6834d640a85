//! What the tasks of the executor have in common.

use std::time::Duration;

use orch_api::wire::BatchReply;
use orch_api::{ControllerName, Process, Time};
use orch_client::ClientError;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::health::Health;
use crate::clock::Clock;
use crate::engine::{Engine, RequestKind};

pub(super) struct Shared {
    pub(super) engine: Mutex<Engine>,
    /// Signals that the engine has taken an update or an answer.
    pub(super) changed: watch::Sender<()>,
    pub(super) started: Instant,
    pub(super) process: Process,
    pub(super) health: Health,
}

impl Shared {
    pub(super) fn clock(&self) -> Clock {
        Clock {
            wall: Time::now(),
            monotonic: self.started.elapsed(),
        }
    }

    pub(super) fn answered(&self, name: ControllerName, kind: RequestKind, answer: Result<BatchReply, ClientError>) {
        self.engine.lock().answered(name, kind, answer, self.started.elapsed());
        self.changed.send_replace(());
    }

    /// Until that monotonic time, if any, or until the engine has changed.
    pub(super) async fn wait(&self, until: Option<Duration>, changed: &mut watch::Receiver<()>) {
        match until {
            Some(until) => drop(timeout_at(self.started + until, changed.changed()).await),
            None => drop(changed.changed().await),
        }
    }
}
