//! Stops the tasks by their policy when the agent is stopped because the machine is.

use std::time::Duration;

use orch_api::TaskState;
use tokio::time::{sleep, timeout};

use crate::agent::Agent;

const SYSTEMD_PATIENCE: Duration = Duration::from_secs(5);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// systemd sends the same signal for a restart of the service as for a shutdown.
pub(crate) async fn is_under_way() -> bool {
    if std::env::var_os("INVOCATION_ID").is_none() {
        return false;
    }
    let asking = tokio::process::Command::new("systemctl").arg("is-system-running").kill_on_drop(true).output();
    matches!(timeout(SYSTEMD_PATIENCE, asking).await, Ok(Ok(answer)) if answer.stdout.trim_ascii() == b"stopping")
}

/// Their allocations go on, so they start again after the next boot unless they have been replaced by then.
pub(crate) async fn stop_tasks(agent: &Agent) {
    tracing::info!("the machine is shutting down, so its tasks are stopped");
    agent.change_vitals(|vitals| vitals.is_shutting_down = true);
    loop {
        sleep(LOOK_INTERVAL).await;
        let book = agent.ledger.book();
        if book.all().flat_map(|(_, truth)| truth).flat_map(|it| &it.tasks).all(|task| task.state != TaskState::Running)
        {
            return;
        }
    }
}
