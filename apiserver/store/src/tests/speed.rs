//! The figures in `docs/contributors/store.md`. They are printed and not asserted.
//! Set `ORCH_STORE_PUTS` for a run of real size.

use std::time::{Duration, Instant};

use futures::future::join_all;

use super::support::*;
use crate::*;

super::contract!(measure);

async fn measure(site: &Site) {
    let puts: usize = std::env::var("ORCH_STORE_PUTS").map_or(500, |count| count.parse().unwrap());
    let started = Instant::now();
    let store = site.store().await;
    println!("open and claim: {:.1?}", started.elapsed());
    let fence = set(&store, "fence", "").await;

    let mut writes = Vec::new();
    let mut barriers = Vec::new();
    for _ in 0..50 {
        writes.push(timed(set(&store, "lease", vec![0; 500])).await);
        barriers.push(timed(async { store.latest().await.unwrap() }).await);
    }
    println!("lone write: {}; latest: {}", summary(writes), summary(barriers));

    for width in [50, 1] {
        let create = |first: usize| {
            let keys = || (first..first + width).map(|n| format!("allocations/{width}/{n:08}"));
            let mut transaction = when("fence", Some(fence), keys().map(|key| put(key, vec![7; 500])));
            transaction
                .conditions
                .extend(keys().map(|key| Condition { key, version: None }));
            transaction
        };
        let transactions: Vec<_> = (0..puts).step_by(width).map(create).collect();
        let expected = transactions.len() * width;
        let calls: Vec<_> = transactions
            .chunks(transactions.len().div_ceil(8))
            .map(<[_]>::to_vec)
            .collect();
        let mut watch = store.watch(store.latest().await.unwrap());
        let watcher = tokio::spawn(async move {
            let mut seen = 0;
            while seen < expected {
                seen += watch
                    .next()
                    .await
                    .unwrap()
                    .changes
                    .iter()
                    .filter(|change| change.key != "lease")
                    .count();
            }
        });
        let mut renewals = Vec::new();
        let renew = async {
            loop {
                renewals.push(timed(set(&store, "lease", vec![0; 500])).await);
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let load = timed(async {
            let answers = join_all(calls.into_iter().map(|call| store.commit(call))).await;
            assert!(answers.iter().flatten().all(Result::is_ok));
            watcher.await.unwrap();
        });
        let elapsed = tokio::select! { elapsed = load => elapsed, () = renew => unreachable!() };
        let rate = expected as f64 / elapsed.as_secs_f64();
        println!(
            "{width} a transaction: {rate:.0} puts/s; a small write meanwhile: {}",
            summary(renewals)
        );
    }

    let started = Instant::now();
    println!(
        "scan of {} records: {:.1?}",
        records(&store, "").await.len(),
        started.elapsed()
    );
}

async fn timed<T>(work: impl Future<Output = T>) -> Duration {
    let started = Instant::now();
    work.await;
    started.elapsed()
}

fn summary(mut samples: Vec<Duration>) -> String {
    samples.sort();
    let median = samples.get(samples.len() / 2).copied().unwrap_or_default();
    format!(
        "median {median:.1?}, worst {:.1?}",
        samples.last().copied().unwrap_or_default()
    )
}
