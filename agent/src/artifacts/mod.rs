//! Downloads a task's artifacts into its folder.

mod checksum;
mod download;
mod encoding;
#[cfg(test)]
mod tests;
mod unpack;

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::Uri;
use orch_api::{Artifact, Bytes, file_mode};
use rustix::fs::OFlags;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use self::encoding::Purpose;
use crate::confined::Confined;

/// For each artifact.
#[derive(Clone, Copy)]
struct Limits {
    size: u64,
    unpacked_size: u64,
    entries: usize,
    time: Duration,
    silence: Duration,
}

const LIMITS: Limits = Limits {
    size: 4 << 30,
    unpacked_size: 16 << 30,
    entries: 100_000,
    time: Duration::from_secs(30 * 60),
    silence: Duration::from_secs(30),
};

#[derive(Debug, thiserror::Error)]
#[error("cannot fetch the artifact {url}")]
pub(crate) struct ArtifactError {
    /// Without its password and query, which may be secret.
    url: String,
    source: Failure,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Refused(&'static str),
    #[error("the server answered {0}")]
    Answer(http::StatusCode),
    #[error("it is larger than the limit of {0}")]
    TooLarge(Bytes),
    #[error("its checksum is {found}, not {expected}")]
    Checksum { found: String, expected: String },
    #[error("it came in a Content-Encoding that the agent cannot decode: {0}")]
    Encoding(&'static str),
    #[error("it is not in the Content-Encoding that the server named")]
    Decoding(#[source] io::Error),
    #[error("cannot unpack {name:?}")]
    Entry { name: PathBuf, source: io::Error },
    #[error(transparent)]
    Http(#[from] hyper::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Fetches those that an earlier call has not, so call it before every start, and before the templates are rendered.
/// `${...}` in them must have been replaced. Dropping the future ends the work. A panic comes back as an error.
pub(crate) async fn fetch_artifacts(artifacts: &[Artifact], folder: &Confined) -> Result<(), ArtifactError> {
    for (index, artifact) in artifacts.iter().enumerate() {
        let mut alone = tokio::task::JoinSet::new();
        alone.spawn(fetch(artifact.clone(), folder.clone(), folder.beside(&format!("artifact-{index}")), LIMITS));
        let outcome = alone.join_next().await.and_then(Result::ok).unwrap_or(Err(BROKE_OFF));
        outcome.map_err(|source| ArtifactError { url: shown(&artifact.url), source })?;
    }
    Ok(())
}

/// Keeps a burst of allocations from taking a thread each.
static THREADS: Semaphore = Semaphore::const_new(4);
const BROKE_OFF: Failure = Failure::Refused("the work broke off");

/// `mark` is a file that says that this has been done.
async fn fetch(artifact: Artifact, folder: Confined, mark: PathBuf, limits: Limits) -> Result<(), Failure> {
    if tokio::fs::try_exists(&mark).await? {
        return Ok(());
    }
    let abandoned = CancellationToken::new();
    let _on_drop = abandoned.clone().drop_guard();
    let work = async {
        let url = download::parse(&artifact.url)?;
        let destination = destination(&artifact, &url)?;
        let scratch = mark.parent().unwrap_or(&mark).to_owned();
        let place = scratch.clone();
        let file = spawn_blocking(|| tempfile::tempfile_in(place)).await.map_err(|_| BROKE_OFF)??;
        let download = download::download(url.clone(), &artifact.checksum, file, limits).await?;
        let install = move || {
            let (names, unpack) = ([Path::new(url.path()), &destination], artifact.unpack);
            let mut file =
                download.settle(&Purpose { names, unpack, scratch: &scratch, limits, abandoned: &abandoned })?;
            file.rewind()?;
            // Both sync, since after a power cut the mark must not stand for files that were lost.
            if artifact.unpack {
                unpack::unpack(file, &folder, &destination, limits, &abandoned)?;
                rustix::fs::syncfs(folder.folder(&destination)?).map_err(io::Error::from)?;
            } else {
                folder.write(&destination, file_mode(&artifact.mode).unwrap_or(0o644), file)?;
                folder.open(&destination, OFlags::RDONLY)?.sync_all()?;
            }
            Ok(File::create_new(mark).map(drop)?)
        };
        let _permit = THREADS.acquire().await;
        spawn_blocking(install).await.map_err(|_| BROKE_OFF)?
    };
    tokio::time::timeout(limits.time, work).await.unwrap_or(Err(Failure::Refused("it took longer than 30 minutes")))
}

fn destination(artifact: &Artifact, url: &Uri) -> Result<PathBuf, Failure> {
    let given = if artifact.destination.is_empty() { "local/" } else { &artifact.destination };
    if artifact.unpack || !(given.ends_with('/') || matches!(given, "local" | "secrets" | "alloc")) {
        return Ok(given.into());
    }
    let name = Path::new(url.path()).file_name();
    Ok(Path::new(given).join(name.ok_or(Failure::Refused("its URL names no file, so it needs a destination"))?))
}

fn shown(url: &str) -> String {
    let (scheme, rest) = url.split(['?', '#']).next().and_then(|url| url.split_once("://")).unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
}
