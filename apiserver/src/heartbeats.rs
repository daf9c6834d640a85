//! The nodes that this server has heard from. A heartbeat touches only memory; `membership` stores the summaries.

use std::time::{Duration, Instant};

use orch_api::wire::{HeartbeatReply, Write};
use orch_api::{NodeName, Reason, Status, Time};
use orch_node_membership::{EnrolmentRequest, EnrolmentStep, HeartbeatTracker, enrolment_step};
use orch_state::State;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub(crate) struct Heartbeats {
    /// Locked after the cache.
    tracker: Mutex<HeartbeatTracker>,
    started: Instant,
    /// When this server last renewed its Member, or found that no server could.
    renewed_at: Mutex<Instant>,
    summary_due: Notify,
}

impl Heartbeats {
    pub(crate) fn new(member_name: &str, base_ttl: Duration) -> Self {
        Self {
            tracker: HeartbeatTracker::new(member_name, base_ttl).into(),
            started: Instant::now(),
            renewed_at: Instant::now().into(),
            summary_due: Notify::new(),
        }
    }

    /// The clock that heartbeats are timed by.
    pub(crate) fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn ttl(&self, state: &State) -> Duration {
        self.tracker.lock().ttl(state)
    }

    pub(crate) fn accept(&self, state: &State, node: NodeName) -> Result<HeartbeatReply, Status> {
        let mut tracker = self.tracker.lock();
        self.record(&mut tracker, node);
        // A heartbeat counts only through a server that can write, so the agent must find another in good time.
        if self.renewed_at.lock().elapsed() > (tracker.ttl(state) * 3 / 8).max(Duration::from_secs(2)) {
            return Err(Status::new(
                Reason::ServiceUnavailable,
                "this API server cannot store which nodes it hears",
            ));
        }
        let controllers_are_away = tracker.are_controllers_away(state, self.uptime());
        Ok(HeartbeatReply {
            controllers_are_away,
            ..tracker.reply(state)
        })
    }

    /// Counts as a heartbeat, and takes no reply.
    pub(crate) fn keep_alive(&self, node: NodeName) {
        self.record(&mut self.tracker.lock(), node);
    }

    fn record(&self, tracker: &mut HeartbeatTracker, node: NodeName) {
        if tracker.hear(node, self.uptime()) {
            self.summary_due.notify_one();
        }
    }

    pub(crate) fn enrolment_step(&self, state: &State, applicant: &EnrolmentRequest) -> Result<EnrolmentStep, Status> {
        enrolment_step(state, &mut self.tracker.lock(), applicant, Time::now(), self.uptime())
    }

    /// Returns whether it is time to tell the operator.
    pub(crate) fn note_second_agent(&self, node: NodeName) -> bool {
        self.tracker.lock().note_refusal(node, self.uptime())
    }

    /// The writes that bring the stored summaries up to date.
    pub(crate) fn summarize(&self, state: &State, uptime: Duration) -> Vec<Write> {
        self.tracker.lock().summarize(state, uptime)
    }

    /// Resolves once a node is heard that the summaries lack.
    pub(crate) async fn summary_due(&self) {
        self.summary_due.notified().await;
    }

    pub(crate) fn note_renewal(&self) {
        *self.renewed_at.lock() = Instant::now();
    }
}
