//! What `/metrics` shows of the API server. Gauges are read when they are asked for, and cost nothing until then.

use std::sync::atomic::Ordering;
use std::time::Duration;

use orch_admission::Filter;
use orch_api::Kind;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::routes::Route;
use crate::server::Server;

type By<M, const LABELS: usize = 1> = Family<[(&'static str, String); LABELS], M>;

pub(crate) struct Metrics {
    requests: By<Counter, 2>,
    request_seconds: By<Histogram>,
    commit_seconds: Histogram,
    transactions: By<Counter>,
    pub(crate) refused_connections: Counter,
    pub(crate) closed_connections: Counter,
    ready: Gauge,
    connections: Gauge,
    seats: By<Gauge>,
    queued: By<Gauge>,
    streams: By<Gauge>,
    dropped_watches: Counter,
    lost_audit_lines: Counter,
    objects: By<Gauge>,
    unknown_records: Gauge,
    uncompacted: Gauge,
    nodes: By<Gauge>,
    registry: Registry,
}

/// From half a millisecond to 8 s.
fn latencies() -> Histogram {
    Histogram::new(exponential_buckets(0.0005, 4.0, 8))
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(format!("orch_{name}"), help, metric.clone());
    metric
}

impl Metrics {
    /// `registry` holds the metrics of whatever else runs in this process.
    pub(crate) fn new(mut registry: Registry) -> Self {
        macro_rules! metric {
            ($name:literal, $help:literal) => {
                metric!($name, $help, Default::default())
            };
            ($name:literal, $help:literal, $metric:expr) => {
                add(&mut registry, $name, $help, $metric)
            };
        }
        let by_route: By<Histogram> = Family::new_with_constructor(latencies);
        Self {
            requests: metric!("api_requests", "Requests answered"),
            request_seconds: metric!("api_request_seconds", "Time until an answer begins", by_route),
            commit_seconds: metric!("store_commit_seconds", "Time that the store takes over a write", latencies()),
            transactions: metric!("store_transactions", "Transactions sent to the store"),
            refused_connections: metric!("api_refused_connections", "Connections that there was no room for"),
            closed_connections: metric!("api_closed_connections", "Connections closed as slow or anonymous"),
            ready: metric!("api_ready", "Whether the cache is known to be current"),
            connections: metric!("api_connections", "Open connections"),
            seats: metric!("api_seats", "Seats taken by requests that are being worked on"),
            queued: metric!("api_queued", "Room taken by requests that are being worked on or wait"),
            streams: metric!("api_streams", "Open watches, logs and commands"),
            dropped_watches: metric!("api_dropped_watches", "Watches ended for falling behind"),
            lost_audit_lines: metric!("audit_lost_lines", "Lines that could not be written to the audit log"),
            objects: metric!("store_objects", "Stored objects"),
            unknown_records: metric!("store_unknown_records", "Records with something that this release does not know"),
            uncompacted: metric!("store_compaction_failing", "Whether nobody is seen to compact etcd"),
            nodes: metric!("nodes", "Nodes in each phase"),
            registry,
        }
    }

    pub(crate) fn answered(&self, route: Option<Route>, code: http::StatusCode, took: Duration) {
        let route = ("route", route.map_or("Unknown".into(), |route| format!("{route:?}")));
        self.requests.get_or_create(&[route.clone(), ("code", code.as_str().into())]).inc();
        self.request_seconds.get_or_create(&[route]).observe(took.as_secs_f64());
    }

    pub(crate) fn committed<T>(&self, results: &[Result<T, orch_store::StoreError>], took: Duration) {
        if results.is_empty() {
            return;
        }
        self.commit_seconds.observe(took.as_secs_f64());
        let stored = results.iter().flatten().count();
        let overtaken = results.iter().filter(|it| matches!(it, Err(orch_store::StoreError::Conflict))).count();
        let failed = results.len() - stored - overtaken;
        for (outcome, count) in [("stored", stored), ("overtaken", overtaken), ("failed", failed)] {
            self.transactions.get_or_create(&[("outcome", outcome.into())]).inc_by(count as u64);
        }
    }

    pub(crate) fn render(&self, server: &Server) -> Result<String, std::fmt::Error> {
        let set = |family: &By<Gauge>, label, value: &str, count: usize| {
            family.get_or_create(&[(label, value.into())]).set(count as i64);
        };
        self.ready.set(server.readiness.check().is_ok().into());
        self.uncompacted.set(server.compaction_failure.lock().is_some().into());
        self.connections.set(server.capacity.connections.used() as i64);
        self.dropped_watches.inner().store(server.cache.dropped_watches(), Ordering::Relaxed);
        self.lost_audit_lines.inner().store(server.audit.lost_lines(), Ordering::Relaxed);
        for lane in server.capacity.lanes() {
            set(&self.seats, "lane", lane.name, lane.seats_taken());
            set(&self.queued, "lane", lane.name, lane.queue.used());
            set(&self.streams, "lane", lane.name, lane.streams.used());
        }
        let state = server.cache.read();
        for &kind in Kind::ALL {
            set(&self.objects, "resource", kind.info().plural, state.count(kind));
        }
        self.unknown_records.set(state.unknown().0 as i64);
        for phase in ["Pending", "Ready", "Disconnected", "Down"] {
            set(
                &self.nodes,
                "phase",
                phase,
                state.select(&Filter::all(Kind::Node).with("status.phase", phase)).count(),
            );
        }
        drop(state);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map(|()| text)
    }
}
