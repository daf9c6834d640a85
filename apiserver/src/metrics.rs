//! What `/metrics` shows of the API server. Gauges are read when they are asked for, and cost nothing until then.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use orch_api::{Kind, Time};
use orch_state::Filter;
use orch_store::StoreError;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::audit::AuditLog;
use crate::compaction::CompactionStatus;
use crate::ingress::{self, Survey};
use crate::limits::Limits;
use crate::reader::Reader;

type By<M> = Family<[(&'static str, &'static str); 1], M>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    route: &'static str,
    code: u16,
}

#[derive(Clone)]
pub(crate) struct RequestMetrics {
    count: Family<RequestLabels, Counter>,
    seconds: By<Histogram>,
}

impl RequestMetrics {
    pub(crate) fn record(&self, route: &'static str, code: http::StatusCode, took: Duration) {
        self.count
            .get_or_create(&RequestLabels {
                route,
                code: code.as_u16(),
            })
            .inc();
        self.seconds
            .get_or_create(&[("route", route)])
            .observe(took.as_secs_f64());
    }
}

#[derive(Clone)]
pub(crate) struct CommitMetrics {
    seconds: Histogram,
    transactions: By<Counter>,
}

impl CommitMetrics {
    pub(crate) fn record<T>(&self, results: &[Result<T, StoreError>], took: Duration) {
        self.seconds.observe(took.as_secs_f64());
        let stored = results.iter().flatten().count();
        let overtaken = results
            .iter()
            .filter(|it| matches!(it, Err(StoreError::Conflict)))
            .count();
        let failed = results.len() - stored - overtaken;
        for (outcome, count) in [("stored", stored), ("overtaken", overtaken), ("failed", failed)] {
            self.transactions
                .get_or_create(&[("outcome", outcome)])
                .inc_by(count as u64);
        }
    }
}

#[derive(Clone)]
pub(crate) struct ListenerMetrics {
    pub(crate) refused: Counter,
    pub(crate) closed: Counter,
}

/// What the gauges are read from.
pub(crate) struct Sources {
    pub(crate) reader: Arc<Reader>,
    pub(crate) limits: Arc<Limits>,
    pub(crate) audit_log: Arc<AuditLog>,
    pub(crate) compaction: Arc<CompactionStatus>,
    pub(crate) survey: Arc<Survey>,
}

pub(crate) struct Metrics {
    pub(crate) requests: RequestMetrics,
    pub(crate) commits: CommitMetrics,
    pub(crate) listener: ListenerMetrics,
    ready: Gauge,
    connections: Gauge,
    permits: By<Gauge>,
    queued: By<Gauge>,
    streams: By<Gauge>,
    dropped_watches: Counter,
    lost_audit_lines: Counter,
    objects: By<Gauge>,
    unknown_records: Gauge,
    uncompacted: Gauge,
    nodes: By<Gauge>,
    registry: Registry,
    sources: Sources,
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
    pub(crate) fn new(mut registry: Registry, sources: Sources) -> Self {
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
            requests: RequestMetrics {
                count: metric!("api_requests", "Requests answered"),
                seconds: metric!("api_request_seconds", "Time until an answer begins", by_route),
            },
            commits: CommitMetrics {
                seconds: metric!(
                    "store_commit_seconds",
                    "Time that the store takes over a write",
                    latencies()
                ),
                transactions: metric!("store_transactions", "Transactions sent to the store"),
            },
            listener: ListenerMetrics {
                refused: metric!("api_refused_connections", "Connections that there was no room for"),
                closed: metric!("api_closed_connections", "Connections closed as slow or anonymous"),
            },
            ready: metric!("api_ready", "Whether the cache is known to be current"),
            connections: metric!("api_connections", "Open connections"),
            permits: metric!("api_seats", "Seats taken by requests that are being worked on"),
            queued: metric!("api_queued", "Room taken by requests that are being worked on or wait"),
            streams: metric!("api_streams", "Open watches, logs and commands"),
            dropped_watches: metric!("api_dropped_watches", "Watches ended for falling behind"),
            lost_audit_lines: metric!("audit_lost_lines", "Lines that could not be written to the audit log"),
            objects: metric!("store_objects", "Stored objects"),
            unknown_records: metric!(
                "store_unknown_records",
                "Records with something that this release does not know"
            ),
            uncompacted: metric!("store_compaction_failing", "Whether nobody is seen to compact etcd"),
            nodes: metric!("nodes", "Nodes in each phase"),
            registry,
            sources,
        }
    }

    pub(crate) async fn render(&self) -> Result<String, std::fmt::Error> {
        let Sources {
            reader,
            limits,
            audit_log,
            compaction,
            survey,
        } = &self.sources;
        let overview = survey.overview().await;
        let set = |family: &By<Gauge>, label, value, count: usize| {
            family.get_or_create(&[(label, value)]).set(count as i64);
        };
        self.ready.set(reader.readiness.check().is_ok().into());
        self.uncompacted.set(compaction.failure().is_some().into());
        self.connections.set(limits.connections.open_count() as i64);
        self.dropped_watches
            .inner()
            .store(reader.cache.dropped_watches(), Ordering::Relaxed);
        self.lost_audit_lines
            .inner()
            .store(audit_log.lost_lines(), Ordering::Relaxed);
        for level in limits.levels() {
            set(&self.permits, "lane", level.name, level.permits_taken());
            set(&self.queued, "lane", level.name, level.queue.used());
            set(&self.streams, "lane", level.name, level.streams.used());
        }
        let state = reader.state();
        for &kind in Kind::ALL {
            set(&self.objects, "resource", kind.info().plural, state.count(kind));
        }
        let (unknown_records, _) = state.unknown();
        self.unknown_records.set(unknown_records as i64);
        for phase in ["Pending", "Ready", "Disconnected", "Down"] {
            set(
                &self.nodes,
                "phase",
                phase,
                state
                    .select(&Filter::all(Kind::Node).with("status.phase", phase))
                    .count(),
            );
        }
        let waits = orch_routing::certificate_waits(&state, &overview.routes, Time::now());
        drop(state);
        let mut text = String::new();
        ingress::metrics::write(&mut text, &overview, &waits)?;
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map(|()| text)
    }
}
