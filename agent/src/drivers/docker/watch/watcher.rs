use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bollard::models::ContainerState;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use orch_api::Uid;
use orch_backoff::Backoff;
use orch_supervisor::{Exit, Outcome, Signal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::interruption::explain;
use super::output::{Extent, Relay};
use crate::drivers::DriverError;
use crate::drivers::docker::containers::{Container, Containers};
use crate::drivers::docker::engine::{Engine, has_started};
use crate::drivers::docker::network::SharedNetworks;

const SIGNAL_RETRY: Duration = Duration::from_secs(1);
/// For the output of a container that has ended, which Docker has on disk.
const LAST_OUTPUT_DEADLINE: Duration = Duration::from_secs(300);

pub(in crate::drivers::docker) struct Watcher {
    pub engine: Arc<Engine>,
    pub containers: Arc<Containers>,
    pub networks: Arc<SharedNetworks>,
    /// Of each container that ends, the allocation. Bounded by the number of containers.
    pub ended: mpsc::UnboundedSender<Uid>,
    pub closed: CancellationToken,
}

/// Runs `work` until `closed` is cancelled, and cancels that if it panics.
pub(in crate::drivers::docker) fn spawn(closed: &CancellationToken, work: impl Future<Output = ()> + Send + 'static) {
    let on_panic = closed.clone();
    let work = AssertUnwindSafe(Box::pin(work)).catch_unwind();
    let work = work.map(move |outcome| outcome.unwrap_or_else(|_panic| on_panic.cancel()));
    tokio::spawn(closed.clone().run_until_cancelled_owned(work).in_current_span());
}

impl Watcher {
    pub(in crate::drivers::docker) fn watch(self: &Arc<Self>, container: Arc<Container>) {
        let watcher = self.clone();
        spawn(&self.closed, async move {
            let relay = Relay::default();
            let exit = tokio::select! {
                exit = watcher.await_end(&container, &relay) => exit,
                never = watcher.enforce_stop(&container) => match never {},
                never = watcher.networks.stop_when_stranded(&container) => match never {},
            };
            let dropped_log_bytes = relay.finish().await;
            watcher.containers.change(&container, |record| {
                let stopped_by = record.stopping.map(|stopping| stopping.by).or(exit.stopped_by);
                record.task.exit = Some(Exit {
                    stopped_by,
                    dropped_log_bytes,
                    ..exit
                });
            });
            let _ = watcher.ended.send(container.record().allocation);
        });
    }

    async fn await_end(&self, container: &Container, relay: &Relay) -> Exit {
        let mut was_running = false;
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
        loop {
            let ending = async {
                let state = self.follow(container, relay, &mut was_running).await?;
                Box::pin(explain(&self.engine, container, exit(state), was_running)).await
            };
            match ending.await {
                Ok(exit) => return exit,
                Err(error) => tracing::debug!(container = container.name, %error, "cannot follow a container"),
            }
            container.has_gap.store(true, Ordering::Relaxed);
            // Without this, a node that has lost Docker for good would show its containers as running for ever.
            if self.engine.is_gone() && !Path::new(&format!("/proc/{}", container.record().task.pid)).exists() {
                return exit(None);
            }
            backoff.wait().await;
        }
    }

    /// None if the container is gone, or never started.
    async fn follow(
        &self,
        container: &Container,
        relay: &Relay,
        was_running: &mut bool,
    ) -> Result<Option<ContainerState>, DriverError> {
        let client = self.engine.client()?;
        let name = &container.name;
        let Some(found) = self.engine.inspect(name).await?.filter(has_started) else {
            // A start that a killed agent sent may still be under way.
            return self.engine.remove(name).await.map(|()| None);
        };
        let mut state = found.state.clone().unwrap_or_default();
        if container.record().container.is_none() {
            self.containers.note_start(container, found);
        }
        if state.running == Some(true) {
            *was_running = true;
            let mut ending = std::pin::pin!(client.wait_container(name, None));
            tokio::select! {
                _ = ending.next() => {}
                _ = relay.copy(&self.engine, container, Extent::UntilItEnds) => {}
            }
            let Some(found) = self.engine.inspect(name).await? else {
                return Ok(None);
            };
            state = found.state.unwrap_or_default();
        }
        if state.running == Some(true) {
            return Err(DriverError::Unavailable("Docker ended a stream early".into()));
        }
        match tokio::time::timeout(LAST_OUTPUT_DEADLINE, relay.copy(&self.engine, container, Extent::SoFar)).await {
            Ok(Err(error)) if error.is_transient() => Err(error),
            _ => Ok(Some(state)),
        }
    }

    async fn enforce_stop(&self, container: &Container) -> std::convert::Infallible {
        let mut changes = container.record.subscribe();
        let mut timer = None;
        loop {
            let stopping = changes.borrow_and_update().stopping;
            let mut pause = Duration::MAX;
            if let Some(stopping) = stopping {
                // The wall clock is read once for each order, as it may be set meanwhile.
                timer.take_if(|(kill_at, _)| *kill_at != stopping.kill_at);
                let by_the_wall = stopping
                    .kill_at
                    .duration_since(Timestamp::now())
                    .try_into()
                    .unwrap_or(Duration::ZERO);
                let (_, due) = timer.get_or_insert((stopping.kill_at, Instant::now() + by_the_wall));
                let left = due.checked_duration_since(Instant::now());
                pause = match left {
                    Some(left) if stopping.signal.is_none() => left,
                    _ => SIGNAL_RETRY,
                };
                if let Some(signal) = stopping.signal.or(left.is_none().then_some(Signal::KILL)) {
                    let outcome = self.engine.signal(&container.name, signal).await;
                    if stopping.signal.is_some() && !outcome.is_err_and(|error| error.is_transient()) {
                        self.containers.change(container, |record| {
                            if let Some(stopping) = &mut record.stopping {
                                stopping.signal = None;
                            }
                        });
                    }
                }
            }
            let _ = tokio::time::timeout(pause, changes.changed()).await;
        }
    }
}

fn exit(state: Option<ContainerState>) -> Exit {
    let ContainerState {
        exit_code,
        oom_killed,
        finished_at,
        ..
    } = state.unwrap_or_default();
    let code = exit_code.and_then(|code| code.try_into().ok());
    let finished_at = finished_at
        .and_then(|time| time.parse().ok())
        .filter(|time| *time > Timestamp::UNIX_EPOCH);
    Exit {
        finished_at: finished_at.unwrap_or_else(Timestamp::now),
        out_of_memory: oom_killed == Some(true) && code != Some(0),
        ..Exit::new(code.map_or(Outcome::Lost, Outcome::Exited), jiff::Timestamp::now())
    }
}
