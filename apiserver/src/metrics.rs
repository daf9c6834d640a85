use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::server::Server;

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, u16); 1], Counter>,
    ready: Gauge,
    watches: Gauge,
    dropped_watches: Counter,
}

impl Metrics {
    /// `registry` holds the metrics of whatever else runs in this process.
    pub(crate) fn new(mut registry: Registry) -> Self {
        let (requests, ready, watches, dropped_watches) =
            (Family::default(), Gauge::default(), Gauge::default(), Counter::default());
        registry.register("orch_api_requests", "Requests answered, by status code", requests.clone());
        registry.register("orch_api_ready", "Whether the cache is known to be current", ready.clone());
        registry.register("orch_api_watches", "Open watches", watches.clone());
        registry.register("orch_api_dropped_watches", "Watches ended for falling behind", dropped_watches.clone());
        Self { registry, requests, ready, watches, dropped_watches }
    }

    pub(crate) fn answered(&self, code: http::StatusCode) {
        self.requests.get_or_create(&[("code", code.as_u16())]).inc();
    }

    pub(crate) fn render(&self, server: &Server) -> Result<String, std::fmt::Error> {
        let (open, dropped) = server.cache.watch_counts();
        self.ready.set(server.readiness.check().is_ok().into());
        self.watches.set(open as i64);
        self.dropped_watches.inner().store(dropped, std::sync::atomic::Ordering::Relaxed);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map(|()| text)
    }
}
