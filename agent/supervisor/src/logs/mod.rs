//! Task output on disk: written by the supervisor, read by the agent.

mod reader;
mod record;
mod relay;
mod seek;
mod writer;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use jiff::Timestamp;

use self::reader::{Progress, Reader};
pub(crate) use self::record::Kind;
pub use self::relay::LogRelay;
pub(crate) use self::writer::Writer;

/// A follower looks for more output this often: soon after it last found some, and less often as the log stays quiet.
/// Watching with inotify would limit a user to 128 followers.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// What to read. The default is everything that is kept, of all attempts.
#[derive(Clone, Debug, Default)]
pub struct LogOptions {
    /// Wait for more output, through rotations and restarts. Ignored with `previous`.
    pub follow: bool,
    /// Begin this many lines before the end.
    pub tail_lines: Option<u64>,
    /// Leave out what was written before this time.
    pub since: Option<Timestamp>,
    /// Begin each line with its RFC 3339 time and a space.
    pub timestamps: bool,
    /// Read only the attempt before the latest.
    pub previous: bool,
    /// End after this many bytes, even within a line.
    pub limit_bytes: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("the log holds no previous attempt")]
    NoPreviousAttempt,
    #[error("{} is not in a log format that this release knows", .0.display())]
    Format(PathBuf),
    #[error("cannot read the log")]
    Read(#[from] io::Error),
}

/// Reads the log in `directory` (see [`crate::LogSpec`]) as the bytes that the task wrote, stdout and stderr merged.
/// Where output is missing, a line that begins with `[orch]` says so. A folder that does not exist yet is an empty log.
///
/// When `over` completes, a follower ends at the end of the log. Complete it once the task's last exit has been
/// reported. The stream also ends after an error.
pub fn read_logs(
    directory: PathBuf,
    options: LogOptions,
    over: impl Future<Output = ()> + Send + 'static,
) -> BoxStream<'static, Result<Bytes, LogError>> {
    let state = (Reader::new(directory, options), Some(Box::pin(over)));
    futures::stream::try_unfold(state, |(mut reader, mut over)| async move {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let progress;
            (progress, reader) = tokio::task::spawn_blocking(move || (reader.advance(), reader))
                .await
                .map_err(io::Error::other)?;
            match (progress?, &mut over) {
                (Progress::Text(text), _) if text.is_empty() => {}
                (Progress::Text(text), _) => return Ok(Some((text.into(), (reader, over)))),
                (Progress::Finished, _) | (Progress::CaughtUp, None) => return Ok(None),
                // Read once more after the task is over: its last words may have come since we looked.
                (Progress::CaughtUp, Some(waiting)) => match tokio::time::timeout(pause, waiting).await {
                    Ok(()) => over = None,
                    Err(_) => pause = (pause * 2).min(LONGEST_PAUSE),
                },
            }
        }
    })
    .boxed()
}
