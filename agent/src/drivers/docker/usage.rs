//! What a container uses, as the engine measures it.

use std::time::Duration;

use bollard::Docker;
use bollard::query_parameters::StatsOptions;
use futures::StreamExt;
use orch_api::Bytes;

use crate::drivers::{DriverError, Usage};

const DEADLINE: Duration = Duration::from_secs(10);

pub(super) async fn measure(client: Docker, container: &str) -> Result<Usage, DriverError> {
    let options = StatsOptions {
        stream: false,
        one_shot: true,
    };
    let mut readings = std::pin::pin!(client.stats(container, Some(options)));
    let reading = tokio::time::timeout(DEADLINE, readings.next()).await.ok().flatten();
    let reading = reading.ok_or(DriverError::Unavailable("Docker gave no figures".into()))??;
    let nanoseconds = reading
        .cpu_stats
        .and_then(|cpu| cpu.cpu_usage?.total_usage)
        .unwrap_or(0);
    let memory = reading.memory_stats.unwrap_or_default();
    let details = memory.stats.unwrap_or_default();
    let cached = details
        .get("total_inactive_file")
        .or(details.get("inactive_file"))
        .unwrap_or(&0);
    let memory = Bytes(memory.usage.unwrap_or(0).saturating_sub(*cached));
    Ok(Usage {
        cpu_time: Duration::from_nanos(nanoseconds),
        memory,
    })
}
