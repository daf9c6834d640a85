//! The proxy's metrics. Their labels come from jobs, and never from a request.

use std::fmt;
use std::sync::Arc;

use orch_api::Time;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use tokio::time::Instant;

use super::meter::Meter;
use crate::control::Control;
use crate::downstream::Connections;

pub(crate) struct Metrics {
    pub(crate) control: Arc<Control>,
    pub(crate) connections: Arc<Connections>,
}

impl fmt::Debug for Metrics {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Metrics")
    }
}

/// Prometheus keeps the label `job` for itself.
fn labels(meter: &Meter) -> Vec<(&'static str, String)> {
    vec![
        ("namespace", meter.job.namespace.to_string()),
        ("job_name", meter.job.name.to_string()),
        ("route", meter.route.clone()),
    ]
}

impl Metrics {
    fn routes(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let proxy = &self.control.proxy;
        let routed = Vec::from_iter(proxy.table.read().meters.values().cloned());
        let meters = || routed.iter().map(Arc::as_ref).chain([&proxy.unrouted]);
        let help = "Requests, by route and the class of their status.";
        let mut family = encoder.encode_descriptor("orch_ingress_requests", help, None, MetricType::Counter)?;
        for meter in meters() {
            for (class, count) in (1..).zip(meter.by_class()) {
                let labels = [labels(meter), vec![("code", format!("{class}xx"))]].concat();
                ConstCounter::new(count).encode(family.encode_family(&labels)?)?;
            }
        }
        let help = "How long requests waited for their answers to begin.";
        let mut family = encoder.encode_descriptor("orch_ingress_wait_seconds", help, None, MetricType::Histogram)?;
        meters().try_for_each(|meter| meter.waits.encode(family.encode_family(&labels(meter))?))
    }

    fn certificates(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let name = "orch_ingress_certificate_expiry_timestamp_seconds";
        let help = "When each certificate that is served expires.";
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (secret, validity) in self.control.validities() {
            let Some(expiry) = validity.not_after else { continue };
            let labels = [("namespace", &*secret.namespace), ("secret", &*secret.name)];
            let seconds = expiry.since(Time::default()).as_secs_f64();
            ConstGauge::new(seconds).encode(family.encode_family(&labels)?)?;
        }
        Ok(())
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        self.routes(&mut encoder)?;
        self.certificates(&mut encoder)?;
        let proxy = &self.control.proxy;
        let endpoints = proxy.table.read().live_endpoints();
        let ejected = endpoints.iter().filter(|it| it.is_ejected(Instant::now())).count();
        for (name, help, value) in [
            ("connections", "Clients' open connections.", self.connections.count()),
            ("ejected_instances", "Instances that are steered round.", ejected),
            (
                "api_connected",
                "1 while it hears of changes.",
                self.control.is_connected().into(),
            ),
        ] {
            let name = format!("orch_ingress_{name}");
            ConstGauge::new(value as i64).encode(encoder.encode_descriptor(&name, help, None, MetricType::Gauge)?)?;
        }
        let Some(log) = &proxy.access_log else { return Ok(()) };
        let (name, help) = ("orch_ingress_access_log_lost_lines", "Lines that nothing read in time.");
        (log.lost).encode(encoder.encode_descriptor(name, help, None, MetricType::Counter)?)
    }
}
