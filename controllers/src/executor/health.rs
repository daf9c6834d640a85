//! How the controllers of a process are doing, for its probes and metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use orch_api::ControllerName;
use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

type ByController = Family<[(&'static str, &'static str); 1], Gauge>;

#[derive(Clone, Default)]
pub struct Health {
    failures: Arc<Mutex<BTreeMap<ControllerName, String>>>,
    failing: ByController,
    leader: ByController,
}

impl Health {
    pub fn new(registry: &mut Registry) -> Self {
        let health = Self::default();
        registry.register(
            "orch_controller_failing",
            "Whether the controller is refused or keeps failing",
            health.failing.clone(),
        );
        registry.register("orch_controller_leader", "Whether the controller holds its lease", health.leader.clone());
        health
    }

    /// One line for each controller that fails; empty when all is well.
    pub fn failures(&self) -> String {
        self.failures.lock().iter().map(|(name, failure)| format!("{name}: {failure}\n")).collect()
    }

    pub(super) fn set(&self, name: ControllerName, is_leader: bool, failure: &str) {
        let label = [("controller", name.as_str())];
        self.leader.get_or_create(&label).set(is_leader.into());
        self.failing.get_or_create(&label).set((!failure.is_empty()).into());
        let mut failures = self.failures.lock();
        if failure.is_empty() {
            failures.remove(&name)
        } else {
            failures.insert(name, failure.into())
        };
    }
}
