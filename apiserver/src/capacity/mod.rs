//! How much the server takes on at once. Each class of caller has a lane of its own, so none can starve another.

mod lane;
mod link;
mod quota;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use orch_api::{Identity, Reason, Status};
use rustix::process::{Resource, getrlimit};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use self::lane::Sizes;
pub(crate) use self::lane::{Lane, Seats};
pub(crate) use self::link::{Link, Progress};
pub(crate) use self::quota::Portion;
use self::quota::Quota;

const SEAT_BYTES: usize = 16 << 10;
/// How much of a request's body a client may send before the server reads it.
pub(crate) const STREAM_WINDOW_BYTES: usize = 256 << 10;
/// An agent has one, and one more for each log or command that it is serving.
const MOST_CONNECTIONS: u64 = 65_536;
/// For the store, the audit log and whatever else the process runs.
const SPARE_DESCRIPTORS: u64 = 256;
const LONGEST_DRAIN: Duration = Duration::from_secs(3);

pub(crate) struct Capacity {
    heartbeats: Lane,
    /// Their leases are renewed here, and a share is far more than a controller's other work can fill.
    controllers: Lane,
    nodes: Lane,
    users: Lane,
    /// All of them, under one key.
    pub(crate) connections: Quota,
    /// Connections that have shown no credential yet, by address.
    strangers: Quota,
    /// The others, by caller.
    acquaintances: Quota,
    /// Requests that wait to learn whether their token exists, by address.
    pub(crate) lookups: Quota,
    /// A plan decodes much of the cluster, so one is made at a time.
    pub(crate) planning: Arc<Semaphore>,
    draining: AtomicBool,
}

impl Capacity {
    pub(crate) fn new(streams_per_user: usize) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let most = descriptors.saturating_sub(SPARE_DESCRIPTORS).clamp(64, MOST_CONNECTIONS) as usize;
        let lane = |name, seats, queue, streams| Lane::new(name, Sizes { seats, queue, streams });
        Self {
            heartbeats: lane("heartbeats", (256, 16_384), (16_384, 65_536), (0, 0)),
            controllers: lane("controllers", (4096, 65_536), (4096, 65_536), (256, 4096)),
            nodes: lane("nodes", (64, 1024), (2048, 32_768), (1024, 500_000)),
            users: lane("users", (128, 1024), (2048, 16_384), (streams_per_user, streams_per_user.saturating_mul(8))),
            connections: Quota::new(most, most),
            strangers: Quota::new((most / 4).min(1024), most / 2),
            acquaintances: Quota::new((most / 4).min(4096), most),
            lookups: Quota::new(64, 512),
            planning: Arc::new(Semaphore::new(1)),
            draining: AtomicBool::new(false),
        }
    }

    pub(crate) fn lane(&self, caller: &Identity, is_heartbeat: bool) -> &Lane {
        match caller {
            Identity::Node { .. } | Identity::Admin if is_heartbeat => &self.heartbeats,
            Identity::Controller(_) | Identity::ControllerCache | Identity::ApiServer => &self.controllers,
            Identity::Node { .. } | Identity::Joiner => &self.nodes,
            Identity::Admin | Identity::User { .. } => &self.users,
        }
    }

    pub(crate) fn lanes(&self) -> [&Lane; 4] {
        [&self.heartbeats, &self.controllers, &self.nodes, &self.users]
    }

    pub(crate) fn check_open(&self) -> Result<(), Status> {
        if self.draining.load(Ordering::Relaxed) {
            return Err(Status::new(Reason::ServiceUnavailable, "this API server is shutting down"));
        }
        Ok(())
    }

    /// Refuses new requests, and gives those in flight time to finish.
    pub(crate) async fn drain(&self) {
        self.draining.store(true, Ordering::Relaxed);
        let deadline = Instant::now() + LONGEST_DRAIN;
        while self.lanes().iter().any(|lane| lane.queue.used() > 0) && Instant::now() < deadline {
            sleep(Duration::from_millis(10)).await;
        }
    }
}
