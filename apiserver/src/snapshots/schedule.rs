//! Snapshots that a server saves by itself.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Cluster, Event, Reason, Status, Time, Uid};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::options::SnapshotOptions;
use super::save::Saver;
use crate::cache::Cache;
use crate::writer::Writer;

const DEFAULT_KEEP: u16 = 24;
const RETRY_DELAY: Duration = Duration::from_secs(60);
const EXTENSION: &str = ".snapshot";
const DRAFT_PREFIX: &str = ".draft-";
/// A draft that nothing has written to for this long was left by a crash. Servers may share a folder.
const DRAFT_LIFETIME: Duration = Duration::from_secs(600);

/// The snapshots of one cluster in a folder. So a new, empty cluster never pushes out those of the one that was lost.
#[derive(Clone)]
struct Series {
    folder: PathBuf,
    prefix: String,
}

/// Never returns.
pub(crate) async fn run(options: &SnapshotOptions, data_dir: &Path, saver: &Saver, cache: &Cache, writer: &Writer) {
    let Some(interval) = options.snapshot_interval else {
        return std::future::pending().await;
    };
    let folder = options
        .snapshot_dir
        .clone()
        .unwrap_or_else(|| data_dir.join("snapshots"));
    let keep = options.snapshot_keep.unwrap_or(DEFAULT_KEEP).into();
    loop {
        let cluster: Cluster = cache.read().object(&Cluster::key()).unwrap_or_default();
        let series = Series {
            folder: folder.clone(),
            prefix: format!("orch-{}-", cluster.metadata.uid.short()),
        };
        let wait = save_if_due(saver, series, interval.0, keep).await;
        if let Err(status) = &wait {
            let message = format!("cannot save a snapshot in {}: {}", folder.display(), status.message);
            tracing::error!("{message}");
            let event = Event::warning(
                &cluster,
                "SnapshotFailed",
                message,
                "apiserver",
                Time::now(),
                Uid::random(),
            );
            drop(writer.as_server().one(orch_api::wire::Write::create(&event)).await);
        }
        sleep(wait.unwrap_or(RETRY_DELAY).min(interval.0)).await;
    }
}

/// Goes by the files, so that restarts neither skip a snapshot nor add one. Returns how long until the next.
async fn save_if_due(saver: &Saver, series: Series, interval: Duration, keep: usize) -> Result<Duration, Status> {
    let now = Time::now().whole_seconds();
    let listed = series.clone();
    let newest = blocking(move || listed.list())
        .await?
        .into_iter()
        .map(|(time, _)| time)
        .rfind(|time| *time <= now);
    if let Some(due_at) = newest
        .map(|time| time + interval)
        .filter(|due_at| *due_at > Time::now())
    {
        return Ok(due_at.since(Time::now()));
    }
    let folder = series.folder.clone();
    let draft = Arc::new(blocking(move || tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder)).await?);
    saver
        .save(|chunk| {
            let draft = draft.clone();
            blocking(move || draft.as_file().write_all(&chunk))
        })
        .await?;
    blocking(move || {
        draft.as_file().sync_all()?;
        std::fs::rename(draft.path(), series.path(now))?;
        std::fs::File::open(&series.folder)?.sync_all()?;
        series.prune(now, keep)
    })
    .await?;
    Ok(Duration::ZERO)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T, Status> {
    let outcome = spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(io::Error::other(error)));
    outcome.map_err(|error| Status::new(Reason::InternalError, error.to_string()))
}

impl Series {
    /// Without colons, which other systems and `scp` take amiss.
    fn path(&self, time: Time) -> PathBuf {
        self.folder.join(format!(
            "{}{}{EXTENSION}",
            self.prefix,
            time.to_string().replace([':', '-'], "")
        ))
    }

    /// Oldest first. Files with any other name are not ours.
    fn list(&self) -> io::Result<Vec<(Time, PathBuf)>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let time_of = |path: &Path| {
            let name = path.file_name()?.to_str()?;
            name.strip_prefix(&self.prefix)?
                .strip_suffix(EXTENSION)?
                .parse::<Time>()
                .ok()
        };
        let paths = std::fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path());
        let mut found: Vec<_> = paths.filter_map(|path| Some((time_of(&path)?, path))).collect();
        found.sort();
        Ok(found)
    }

    /// Files from a clock that was ahead are left until their time, or they would push out each new one.
    fn prune(&self, now: Time, keep: usize) -> io::Result<()> {
        let past = self.list()?.into_iter().filter(|(time, _)| *time <= now);
        let surplus = past.rev().skip(keep).map(|(_, path)| path);
        let is_abandoned = |entry: &std::fs::DirEntry| {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX)
                && modified.is_ok_and(|time| now.since(time.into()) > DRAFT_LIFETIME)
        };
        let drafts = std::fs::read_dir(&self.folder)?
            .flatten()
            .filter(is_abandoned)
            .map(|entry| entry.path());
        surplus
            .chain(drafts)
            .try_for_each(|path| match std::fs::remove_file(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                outcome => outcome,
            })
    }
}
