//! Copies a container's output from the engine to the task's log.

use std::sync::Arc;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::query_parameters::LogsOptions;
use futures::StreamExt;
use orch_supervisor::LogRelay;
use tokio::sync::Mutex;

use crate::drivers::DriverError;
use crate::drivers::docker::containers::Container;
use crate::drivers::docker::engine::Engine;

/// Docker cuts a long line into pieces of this size.
const PIECE_BYTES: usize = 16 << 10;
const LINES_PER_WRITE: usize = 256;
/// Docker sends each line alone, and handing each to a thread would cost more than writing it.
const GATHERING: Duration = Duration::from_millis(10);

/// Locked before a write goes to its thread, so that a rewind comes after the last write of a cancelled copy.
#[derive(Default)]
pub(super) struct Relay(Arc<Mutex<Option<LogRelay>>>);

/// How much of the output to copy.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    UntilItEnds,
    SoFar,
}

impl Relay {
    /// Returns how many bytes were dropped.
    pub(super) async fn finish(self) -> u64 {
        let mut relay = self.0.lock_owned().await;
        tokio::task::spawn_blocking(move || relay.take().map_or(0, LogRelay::finish))
            .await
            .unwrap_or(0)
    }

    pub(super) async fn copy(&self, engine: &Engine, container: &Container, extent: Extent) -> Result<(), DriverError> {
        let follow = extent == Extent::UntilItEnds;
        let record = container.record();
        let mut opened = self.0.clone().lock_owned().await;
        let rewinding = tokio::task::spawn_blocking(move || {
            opened
                .get_or_insert_with(|| LogRelay::open(record.logs, record.task.attempt))
                .rewind()
        });
        let since = rewinding
            .await
            .ok()
            .and_then(|since| since.try_into().ok())
            .unwrap_or(0);
        let options = LogsOptions {
            follow,
            stdout: true,
            stderr: true,
            since,
            timestamps: true,
            ..Default::default()
        };
        let lines = engine.client()?.logs(&container.name, Some(options));
        let mut lines = std::pin::pin!(lines.fuse());
        while let Some(first) = lines.next().await {
            let mut batch = vec![first];
            let more = lines
                .by_ref()
                .take(LINES_PER_WRITE)
                .take_until(tokio::time::sleep(GATHERING));
            batch.extend(more.collect::<Vec<_>>().await);
            let mut relay = self.0.clone().lock_owned().await;
            let writing = tokio::task::spawn_blocking(move || {
                let Some(relay) = relay.as_mut() else { return Ok(()) };
                batch
                    .into_iter()
                    .try_for_each(|line| line.map(|line| append(relay, &line)).map_err(DriverError::from))
            });
            writing.await.map_err(DriverError::system("write the log"))??;
        }
        Ok(())
    }
}

/// Docker puts the time and a space before each line, and before each piece of a long one.
fn append(relay: &mut LogRelay, line: &LogOutput) {
    let mut parts = line.as_ref().splitn(2, |byte| *byte == b' ');
    if let Some(time) = parts.next().and_then(|time| str::from_utf8(time).ok()?.parse().ok()) {
        let is_stderr = matches!(line, LogOutput::StdErr { .. });
        let text = parts.next().unwrap_or_default();
        // Some engines drop the newline after the last piece.
        let lacks_newline = text.len() < PIECE_BYTES && !text.ends_with(b"\n");
        let mended = lacks_newline.then(|| [text, b"\n"].concat());
        relay.append(is_stderr, time, mended.as_deref().unwrap_or(text));
    }
}
