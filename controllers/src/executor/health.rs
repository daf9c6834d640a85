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
    /// For each controller that has started, why it is not ready, if it is not.
    obstacles: Arc<Mutex<BTreeMap<ControllerName, Option<String>>>>,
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
        registry.register(
            "orch_controller_leader",
            "Whether the controller holds its lease",
            health.leader.clone(),
        );
        health
    }

    /// One line for each of these controllers that fails or is not ready yet; empty when all is well.
    pub fn obstacles(&self, names: &[ControllerName]) -> String {
        let obstacles = self.obstacles.lock();
        let line = |name| {
            let obstacle = obstacles.get(name).map_or(Some("it is starting"), Option::as_deref)?;
            Some(format!("{name}: {obstacle}\n"))
        };
        names.iter().filter_map(line).collect()
    }

    pub(super) fn set(&self, name: ControllerName, is_leader: bool, failure: &str, unreadiness: Option<&str>) {
        let label = [("controller", name.as_str())];
        self.leader.get_or_create(&label).set(is_leader.into());
        self.failing.get_or_create(&label).set((!failure.is_empty()).into());
        let obstacle = if failure.is_empty() { unreadiness } else { Some(failure) };
        self.obstacles.lock().insert(name, obstacle.map(Into::into));
    }
}
