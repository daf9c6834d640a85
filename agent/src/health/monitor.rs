//! Takes the readings from which the node's problems follow.

use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::is_clock_step;
use orch_agent_core::node::{Amount, HealthMonitor, Readings};

use super::{DiskReader, SharedHealth};
use crate::clock;
use crate::drivers::node_memory;
use crate::state::State;
use crate::table::SharedTable;

const INTERVAL: Duration = Duration::from_secs(2);

/// Also wakes every allocation when the clock has been set. Never returns.
pub(crate) async fn monitor(health: SharedHealth, disks: DiskReader, state: Arc<State>, table: SharedTable) {
    let mut monitor = HealthMonitor::default();
    let mut booted_at = clock::now().booted_at;
    loop {
        let measured = disks.read().await;
        let readings = Readings {
            disks: measured,
            cannot_store_state: state.durability().borrow().failure.is_some(),
            memory: node_memory().ok().map(|memory| Amount {
                free: memory.available.0,
                total: memory.total.0,
            }),
            driver_problems: disks.drivers.problems(),
        };
        let now = clock::now();
        let problems = monitor.assess(readings, now.monotonic);
        health.change(|health| health.problems = problems);
        if is_clock_step(booted_at, now.booted_at) {
            booted_at = now.booted_at;
            table.lock().wake_all();
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
