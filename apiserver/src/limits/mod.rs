//! How much the server takes on at once. Each class of caller has its own priority level, so none can starve another.

mod connection;
mod priority_level;
mod quota;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use orch_api::{Identity, Reason, Status};
use tokio::time::{Instant, sleep};

pub(crate) use self::connection::{Connection, ConnectionLimits, Progress};
use self::priority_level::Sizes;
pub(crate) use self::priority_level::{PriorityLevel, STREAM_WINDOW_BYTES};
pub(crate) use self::quota::{Limit, Quota, Reservation};

const LONGEST_DRAIN: Duration = Duration::from_secs(3);

pub(crate) struct Limits {
    heartbeats: PriorityLevel,
    /// Their leases are renewed here, and a share is far more than a controller's other work can fill.
    controllers: PriorityLevel,
    nodes: PriorityLevel,
    users: PriorityLevel,
    pub(crate) connections: ConnectionLimits,
    draining: AtomicBool,
}

impl Limits {
    pub(crate) fn new(streams_per_user: usize) -> Self {
        let heartbeats = Sizes {
            permits: Limit { each: 256, all: 16_384 },
            queue: Limit {
                each: 16_384,
                all: 65_536,
            },
            streams: Limit { each: 0, all: 0 },
        };
        let controllers = Sizes {
            permits: Limit {
                each: 4096,
                all: 65_536,
            },
            queue: Limit {
                each: 4096,
                all: 65_536,
            },
            streams: Limit { each: 256, all: 4096 },
        };
        let nodes = Sizes {
            permits: Limit { each: 64, all: 1024 },
            queue: Limit {
                each: 2048,
                all: 32_768,
            },
            streams: Limit {
                each: 1024,
                all: 500_000,
            },
        };
        let users = Sizes {
            permits: Limit { each: 128, all: 1024 },
            queue: Limit {
                each: 2048,
                all: 16_384,
            },
            streams: Limit {
                each: streams_per_user,
                all: streams_per_user.saturating_mul(8),
            },
        };
        Self {
            heartbeats: PriorityLevel::new("heartbeats", heartbeats),
            controllers: PriorityLevel::new("controllers", controllers),
            nodes: PriorityLevel::new("nodes", nodes),
            users: PriorityLevel::new("users", users),
            connections: ConnectionLimits::new(),
            draining: AtomicBool::new(false),
        }
    }

    pub(crate) fn level_of(&self, caller: &Identity) -> &PriorityLevel {
        match caller {
            Identity::Controller(_) | Identity::ControllerCache | Identity::ApiServer => &self.controllers,
            Identity::Node { .. } | Identity::Joiner => &self.nodes,
            Identity::Admin | Identity::User { .. } | Identity::Person(_) | Identity::Workload(_) => &self.users,
        }
    }

    pub(crate) fn level_of_heartbeat(&self, caller: &Identity) -> &PriorityLevel {
        match caller {
            Identity::Node { .. } | Identity::Admin => &self.heartbeats,
            _ => self.level_of(caller),
        }
    }

    pub(crate) fn levels(&self) -> [&PriorityLevel; 4] {
        [&self.heartbeats, &self.controllers, &self.nodes, &self.users]
    }

    pub(crate) fn check_open(&self) -> Result<(), Status> {
        if self.draining.load(Ordering::Relaxed) {
            return Err(Status::new(
                Reason::ServiceUnavailable,
                "this API server is shutting down",
            ));
        }
        Ok(())
    }

    /// Refuses new requests, and gives those in flight time to finish.
    pub(crate) async fn drain(&self) {
        self.draining.store(true, Ordering::Relaxed);
        let deadline = Instant::now() + LONGEST_DRAIN;
        while self.levels().iter().any(|level| level.queue.used() > 0) && Instant::now() < deadline {
            sleep(Duration::from_millis(10)).await;
        }
    }
}
