//! Times single-object reads and writes, as a user of a busy cluster would feel them.

use std::time::Duration;

use anyhow::ensure;
use orch_api::{Allocation, ConfigMap, ObjectMeta, Text};
use orch_client::Client;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::progress;
use crate::report::Figures;
use crate::shapes::key;

/// Between reads, and between writes. Neither waits for the one before, so a stall counts for as long as it lasts.
const INTERVAL: Duration = Duration::from_millis(50);
/// Enough that writes seldom meet on one object.
const TARGETS: u32 = 32;
const ROUNDS_PER_PROGRESS: u32 = 600;

/// Returns the figures, and how many requests failed.
pub(crate) async fn run(admin: Client, allocations: &[Text], duration: Duration) -> anyhow::Result<(Figures, usize)> {
    let target = |round: u32| key(&format!("probe-{}", round % TARGETS));
    for index in 0..TARGETS {
        admin
            .create(&ConfigMap {
                metadata: ObjectMeta::named(target(index)),
                ..ConfigMap::default()
            })
            .await?;
    }
    let mut reads = JoinSet::new();
    let mut writes = JoinSet::new();
    let mut random = fastrand::Rng::with_seed(0);
    let began = Instant::now();
    for round in (0..).take_while(|round| *round == 0 || INTERVAL * *round < duration) {
        sleep_until(began + INTERVAL * round).await;
        let client = admin.clone();
        let wanted = key(&allocations[random.usize(..allocations.len())]);
        reads.spawn(timed(async move {
            let allocation: Allocation = client.get(&wanted).await?;
            ensure!(
                allocation.metadata.key() == wanted,
                "a read of {wanted} gave another object"
            );
            Ok(())
        }));
        sleep_until(began + INTERVAL * round + INTERVAL / 2).await;
        let client = admin.clone();
        let target = target(round);
        let value = round.to_string();
        writes.spawn(timed(async move {
            let written: ConfigMap = client.patch(&target, &json!({"data": {"round": value}})).await?;
            ensure!(
                written.data.get("round").is_some_and(|stored| **stored == *value),
                "a write to {target} was lost"
            );
            Ok(())
        }));
        if round > 0 && round.is_multiple_of(ROUNDS_PER_PROGRESS) {
            progress(format_args!(
                "probed for {} of {} s",
                began.elapsed().as_secs(),
                duration.as_secs()
            ));
        }
    }
    let reads = reads.join_all().await;
    let writes = writes.join_all().await;
    let failures: Vec<_> = reads
        .iter()
        .chain(&writes)
        .filter_map(|(_, outcome)| outcome.as_ref().err())
        .collect();
    failures
        .iter()
        .take(3)
        .for_each(|failure| progress(format_args!("a probe failed: {failure:#}")));
    let mut figures = vec![
        ("requests", (reads.len() + writes.len()) as f64),
        ("failures", failures.len() as f64),
    ];
    figures.extend(
        ["read p50 ms", "read p99 ms", "read max ms"]
            .into_iter()
            .zip(percentiles(&reads)),
    );
    figures.extend(
        ["write p50 ms", "write p99 ms", "write max ms"]
            .into_iter()
            .zip(percentiles(&writes)),
    );
    Ok((figures, failures.len()))
}

async fn timed<T>(request: impl Future<Output = T>) -> (Duration, T) {
    let began = Instant::now();
    let outcome = request.await;
    (began.elapsed(), outcome)
}

/// The 50th, 99th and 100th, by nearest rank, in milliseconds. There is at least one sample.
fn percentiles<T>(samples: &[(Duration, T)]) -> [f64; 3] {
    let mut times: Vec<_> = samples.iter().map(|(time, _)| *time).collect();
    times.sort();
    [50, 99, 100].map(|percent| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let of = |count| {
            percentiles(&Vec::from_iter(
                (1..=count).rev().map(|it| (Duration::from_secs(it), ())),
            ))
        };
        assert_eq!(of(1), [1000.0; 3]);
        assert_eq!(of(200), [100_000.0, 198_000.0, 200_000.0]);
    }
}
