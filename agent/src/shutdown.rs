//! Stops the tasks by their policy when the agent is stopped because the machine is.

use std::time::Duration;

use orch_api::TaskState;
use tokio::time::{sleep, timeout};

use crate::health::SharedHealth;
use crate::table::SharedTable;

const SYSTEMD_PATIENCE: Duration = Duration::from_secs(5);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// systemd sends the same signal for a restart of the service as for a shutdown.
pub(crate) async fn is_under_way() -> bool {
    if std::env::var_os("INVOCATION_ID").is_none() {
        return false;
    }
    let asking = tokio::process::Command::new("systemctl")
        .arg("is-system-running")
        .kill_on_drop(true)
        .output();
    matches!(timeout(SYSTEMD_PATIENCE, asking).await, Ok(Ok(answer)) if answer.stdout.trim_ascii() == b"stopping")
}

/// Their allocations go on, so they start again after the next boot unless they have been replaced by then.
pub(crate) async fn stop_tasks(health: &SharedHealth, table: &SharedTable) {
    tracing::info!("the machine is shutting down, so its tasks are stopped");
    health.change(|health| health.is_shutting_down = true);
    loop {
        sleep(LOOK_INTERVAL).await;
        let table = table.lock();
        if table
            .rows()
            .flat_map(|row| row.status)
            .flat_map(|it| &it.tasks)
            .all(|task| task.state != TaskState::Running)
        {
            return;
        }
    }
}
