//! The steps for one artifact: download, decode, check, and write or unpack.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use http::Uri;
use orch_api::{Artifact, file_mode};
use rustix::fs::OFlags;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::encoding::Purpose;
use super::error::{ArtifactError, BROKE_OFF, Failure};
use super::limits::{LIMITS, Limits};
use super::urls::{self, shown};
use super::{download, unpack};
use crate::confined::Confined;

/// Fetches those that an earlier call has not, so call it before every start, and before the templates are rendered.
/// `${...}` in them must have been replaced. Dropping the future ends the work. A panic comes back as an error.
pub(crate) async fn fetch_artifacts(artifacts: &[Artifact], folder: &Confined) -> Result<(), ArtifactError> {
    for (index, artifact) in artifacts.iter().enumerate() {
        let mut alone = tokio::task::JoinSet::new();
        alone.spawn(fetch(
            artifact.clone(),
            folder.clone(),
            folder.beside(&format!("artifact-{index}")),
            LIMITS,
        ));
        let outcome = alone.join_next().await.and_then(Result::ok).unwrap_or(Err(BROKE_OFF));
        outcome.map_err(|source| ArtifactError {
            url: shown(&artifact.url),
            source,
        })?;
    }
    Ok(())
}

/// Keeps a burst of allocations from taking a thread each.
static THREADS: Semaphore = Semaphore::const_new(4);

/// `mark` is a file that says that this has been done.
pub(super) async fn fetch(artifact: Artifact, folder: Confined, mark: PathBuf, limits: Limits) -> Result<(), Failure> {
    if tokio::fs::try_exists(&mark).await? {
        return Ok(());
    }
    let abandoned = CancellationToken::new();
    let _on_drop = abandoned.clone().drop_guard();
    let work = async {
        let url = urls::parse(&artifact.url)?;
        let destination = destination(&artifact, &url)?;
        let scratch = mark.parent().unwrap_or(&mark).to_owned();
        let place = scratch.clone();
        let file = spawn_blocking(|| tempfile::tempfile_in(place))
            .await
            .map_err(|_| BROKE_OFF)??;
        let download = download::download(url.clone(), &artifact.checksum, file, limits).await?;
        let install = move || {
            let names = [Path::new(url.path()), &destination];
            let unpack = artifact.unpack;
            let mut file = download.settle(&Purpose {
                names,
                unpack,
                scratch: &scratch,
                limits,
                abandoned: &abandoned,
            })?;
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
    tokio::time::timeout(limits.time, work)
        .await
        .unwrap_or(Err(Failure::Refused("it took longer than 30 minutes")))
}

fn destination(artifact: &Artifact, url: &Uri) -> Result<PathBuf, Failure> {
    let given = if artifact.destination.is_empty() {
        "local/"
    } else {
        &artifact.destination
    };
    if artifact.unpack || !(given.ends_with('/') || matches!(given, "local" | "secrets" | "alloc")) {
        return Ok(given.into());
    }
    let name = Path::new(url.path()).file_name();
    Ok(Path::new(given).join(name.ok_or(Failure::Refused("its URL names no file, so it needs a destination"))?))
}
