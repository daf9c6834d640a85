//! Where the list of a node's allocations comes from: a running agent's socket, or else its stored state.
//!
//! The agent writes the list to whoever connects, as JSON, and reads nothing. The mode of the socket's folder is its
//! only access control.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use orch_agent_core::{Assignment, Report, Row, stored_report};
use orch_api::{JobName, ObjectKey, Uid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};

use super::InspectError;
use crate::folders::Folders;
use crate::state::State;
use crate::table::SharedTable;

const PATIENCE: Duration = Duration::from_secs(5);

/// The agent may be of another release than the command, so a new field needs a default.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Listing {
    pub key: ObjectKey,
    pub uid: Uid,
    pub job: JobName,
    pub status: Report,
}

impl Listing {
    fn new(assignment: &Assignment, status: Report) -> Self {
        Self {
            key: assignment.key.clone(),
            uid: assignment.uid,
            job: assignment.spec.job.clone(),
            status,
        }
    }
}

/// A path that fits a socket address however deep the folder lies.
fn socket_in(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}/socket", folder.as_raw_fd()).into()
}

pub(crate) async fn serve(folder: PathBuf, table: SharedTable) {
    let listener = match listen(&folder) {
        Ok(listener) => listener,
        Err(error) => return tracing::warn!("`orch agent ps` will show only what is stored: cannot listen: {error}"),
    };
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            sleep(PATIENCE).await;
            continue;
        };
        let list = |row: Row| Listing::new(row.assignment, row.status.cloned().unwrap_or_default());
        let listings: Vec<_> = table.lock().rows().map(list).collect();
        // These types always serialize, and a caller that has left needs no answer.
        let _ = timeout(
            PATIENCE,
            stream.write_all(&serde_json::to_vec(&listings).unwrap_or_default()),
        )
        .await;
    }
}

fn listen(path: &Path) -> io::Result<UnixListener> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let folder = File::open(path)?;
    // The last agent's, since this one has the lock.
    let _ = std::fs::remove_file(socket_in(&folder));
    UnixListener::bind(socket_in(&folder))
}

/// Sorted by name.
pub(super) async fn list(data_dir: &Path) -> Result<Vec<Listing>, InspectError> {
    let folders = Folders::at(data_dir.into());
    let answer = timeout(PATIENCE, ask(&folders))
        .await
        .unwrap_or(Err(ErrorKind::TimedOut.into()));
    let mut listings = match answer {
        Ok(listings) => listings,
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::ConnectionRefused | ErrorKind::TimedOut
            ) =>
        {
            let records = State::peek(&folders.state());
            let records = records.map_err(|source| InspectError::State {
                path: data_dir.into(),
                source,
            })?;
            let _ = writeln!(
                io::stderr(),
                "The agent does not answer. Tasks may have started or ended since it stored this."
            );
            records
                .iter()
                .map(|record| Listing::new(&record.assignment, stored_report(record)))
                .collect()
        }
        Err(source) => {
            return Err(InspectError::Agent {
                path: data_dir.into(),
                source,
            });
        }
    };
    listings.sort_by(|one, other| one.key.cmp(&other.key));
    Ok(listings)
}

async fn ask(folders: &Folders) -> io::Result<Vec<Listing>> {
    let folder = File::open(folders.inspection())?;
    let mut json = Vec::new();
    UnixStream::connect(socket_in(&folder))
        .await?
        .read_to_end(&mut json)
        .await?;
    Ok(serde_json::from_slice(&json)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Listing>("listing")
            .assert_compatible("agent-listing");
    }
}
