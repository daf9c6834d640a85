//! Waiting for conditions, and reporting how long they took.

use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

/// Only a failing test waits this long. Promised times are checked with [`report`].
pub(crate) const PATIENCE: Duration = seconds(40);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let polling = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => sleep(POLL_INTERVAL).await,
            }
        }
    };
    timeout(PATIENCE, polling)
        .await
        .unwrap_or_else(|_| panic!("waited {PATIENCE:?} in vain until {what}"))
}

pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// Repeats assertions for a while, to show that something does not happen.
pub(crate) async fn throughout(length: Duration, mut check: impl AsyncFnMut()) {
    let began = Instant::now();
    while began.elapsed() < length {
        check().await;
        sleep(10 * POLL_INTERVAL).await;
    }
    check().await;
}

/// Prints a measured time, and holds it to its promise.
pub(crate) fn report(what: &str, measured: Duration, limit: Duration) {
    let test = std::thread::current();
    println!(
        "{}: {what}: {:.2} s (limit {limit:?})",
        test.name().unwrap_or_default(),
        measured.as_secs_f64()
    );
    assert!(measured <= limit, "{what}: {measured:?} is over the limit of {limit:?}");
}
