//! Follows one container to its end: copies its output, carries out a stop, and notes its exit.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bollard::container::LogOutput;
use bollard::models::ContainerState;
use bollard::query_parameters::LogsOptions;
use futures::StreamExt;
use jiff::Timestamp;
use orch_backoff::Backoff;
use orch_supervisor::{Exit, LogRelay, Outcome, Signal};
use tokio::sync::Mutex;

use super::engine::{NOT_FOUND, status};
use super::start::has_started;
use super::{Container, DockerDriver};
use crate::drivers::DriverError;

/// Docker cuts a long line into pieces of this size.
const PIECE_BYTES: usize = 16 << 10;
const LINES_PER_WRITE: usize = 256;
/// Docker sends each line alone, and handing each to a thread would cost more than writing it.
const GATHERING: Duration = Duration::from_millis(10);
const SIGNAL_RETRY: Duration = Duration::from_secs(1);
/// For the output of a container that has ended, which Docker has on disk.
const LAST_OUTPUT_DEADLINE: Duration = Duration::from_secs(300);

/// Locked before a write goes to its thread, so that a rewind comes after the last write of a cancelled copy.
type Relay = Arc<Mutex<Option<LogRelay>>>;

impl DockerDriver {
    pub(super) fn watch(self: &Arc<Self>, container: Arc<Container>) {
        let driver = self.clone();
        self.spawn(async move {
            let relay = Relay::default();
            let exit = tokio::select! {
                exit = driver.await_end(&container, &relay) => exit,
                never = driver.enforce_stop(&container) => match never {},
                never = driver.mind_network(&container) => match never {},
            };
            let mut relay = relay.lock_owned().await;
            let finishing = tokio::task::spawn_blocking(move || relay.take().map_or(0, LogRelay::finish));
            let dropped_log_bytes = finishing.await.unwrap_or(0);
            driver.change(&container, |record| {
                let stopped_by = record.stopping.map(|stopping| stopping.by).or(exit.stopped_by);
                record.task.exit = Some(Exit { stopped_by, dropped_log_bytes, ..exit });
            });
            let _ = driver.ended.send(container.record().allocation);
        });
    }

    async fn await_end(&self, container: &Container, relay: &Relay) -> Exit {
        let mut was_running = false;
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
        loop {
            let ending = async {
                let state = self.follow(container, relay, &mut was_running).await?;
                Box::pin(self.explain(container, exit(state), was_running)).await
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
        let (client, name) = (self.engine.client()?, &container.name);
        let inspect = async || match client.inspect_container(name, None).await {
            Err(error) if status(&error) == Some(NOT_FOUND) => Ok(None),
            found => found.map(Some),
        };
        let Some(found) = inspect().await?.filter(has_started) else {
            // A start that a killed agent sent may still be under way.
            return self.engine.remove(name).await.map(|()| None);
        };
        let mut state = found.state.clone().unwrap_or_default();
        if container.record().container.is_none() {
            self.note_start(container, found);
        }
        if state.running == Some(true) {
            *was_running = true;
            let mut ending = std::pin::pin!(client.wait_container(name, None));
            tokio::select! {
                _ = ending.next() => {}
                _ = self.copy(container, relay, true) => {}
            }
            let Some(found) = inspect().await? else { return Ok(None) };
            state = found.state.unwrap_or_default();
        }
        if state.running == Some(true) {
            return Err(DriverError::Unavailable("Docker ended a stream early".into()));
        }
        match tokio::time::timeout(LAST_OUTPUT_DEADLINE, self.copy(container, relay, false)).await {
            Ok(Err(error)) if error.is_transient() => Err(error),
            _ => Ok(Some(state)),
        }
    }

    async fn copy(&self, container: &Container, relay: &Relay, follow: bool) -> Result<(), DriverError> {
        let (record, mut opened) = (container.record(), relay.clone().lock_owned().await);
        let rewinding = tokio::task::spawn_blocking(move || {
            opened.get_or_insert_with(|| LogRelay::open(record.logs, record.task.attempt)).rewind()
        });
        let since = rewinding.await.ok().and_then(|since| since.try_into().ok()).unwrap_or(0);
        let options = LogsOptions { follow, stdout: true, stderr: true, since, timestamps: true, ..Default::default() };
        let lines = self.engine.client()?.logs(&container.name, Some(options));
        let mut lines = std::pin::pin!(lines.fuse());
        while let Some(first) = lines.next().await {
            let mut batch = vec![first];
            let more = lines.by_ref().take(LINES_PER_WRITE).take_until(tokio::time::sleep(GATHERING));
            batch.extend(more.collect::<Vec<_>>().await);
            let mut relay = relay.clone().lock_owned().await;
            let writing = tokio::task::spawn_blocking(move || {
                let Some(relay) = relay.as_mut() else { return Ok(()) };
                batch.into_iter().try_for_each(|line| line.map(|line| append(relay, &line)).map_err(DriverError::from))
            });
            writing.await.map_err(DriverError::system("write the log"))??;
        }
        Ok(())
    }

    async fn enforce_stop(&self, container: &Container) -> std::convert::Infallible {
        let (mut changes, mut timer) = (container.record.subscribe(), None);
        loop {
            let stopping = changes.borrow_and_update().stopping;
            let mut pause = Duration::MAX;
            if let Some(stopping) = stopping {
                // The wall clock is read once for each order, as it may be set meanwhile.
                timer.take_if(|(kill_at, _)| *kill_at != stopping.kill_at);
                let by_the_wall =
                    stopping.kill_at.duration_since(Timestamp::now()).try_into().unwrap_or(Duration::ZERO);
                let (_, due) = timer.get_or_insert((stopping.kill_at, Instant::now() + by_the_wall));
                let left = due.checked_duration_since(Instant::now());
                pause = left.filter(|_| stopping.signal.is_none()).unwrap_or(SIGNAL_RETRY);
                if let Some(signal) = stopping.signal.or(left.is_none().then_some(Signal::KILL)) {
                    let outcome = self.engine.signal(&container.name, signal).await;
                    if stopping.signal.is_some() && !outcome.is_err_and(|error| error.is_transient()) {
                        self.change(container, |record| record.stopping.iter_mut().for_each(|stop| stop.signal = None));
                    }
                }
            }
            let _ = tokio::time::timeout(pause, changes.changed()).await;
        }
    }
}

/// Docker puts the time and a space before each line, and before each piece of a long one.
fn append(relay: &mut LogRelay, line: &LogOutput) {
    let mut parts = line.as_ref().splitn(2, |byte| *byte == b' ');
    if let Some(time) = parts.next().and_then(|time| str::from_utf8(time).ok()?.parse().ok()) {
        let (is_stderr, text) = (matches!(line, LogOutput::StdErr { .. }), parts.next().unwrap_or_default());
        // Some engines drop the newline after the last piece.
        let lacks_newline = text.len() < PIECE_BYTES && !text.ends_with(b"\n");
        let mended = lacks_newline.then(|| [text, b"\n"].concat());
        relay.append(is_stderr, time, mended.as_deref().unwrap_or(text));
    }
}

fn exit(state: Option<ContainerState>) -> Exit {
    let ContainerState { exit_code, oom_killed, finished_at, .. } = state.unwrap_or_default();
    let code = exit_code.and_then(|code| code.try_into().ok());
    let finished_at = finished_at.and_then(|time| time.parse().ok()).filter(|time| *time > Timestamp::UNIX_EPOCH);
    Exit {
        finished_at: finished_at.unwrap_or_else(Timestamp::now),
        out_of_memory: oom_killed == Some(true) && code != Some(0),
        ..Exit::new(code.map_or(Outcome::Lost, Outcome::Exited))
    }
}
