use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use orch_api::Bytes;
use orch_client::{ClientError, Request};
use orch_snapshot::{Decoder, SNAPSHOT_PATH};

use super::inspect;
use super::meter::Meter;
use crate::api::Api;
use crate::{CliError, Out};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The file appears only once it is whole, checked and on disk, so a failure never costs an earlier one.
pub(super) async fn run(api: &Api, path: &Path, out: Out<'_>) -> Result<(), CliError> {
    let unwritable = |cause| CliError::Write {
        path: path.into(),
        cause,
    };
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(unwritable(io::Error::other("it is not a regular file")));
    }
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let mut draft = tempfile::Builder::new()
        .prefix(".draft-")
        .tempfile_in(folder)
        .map_err(unwritable)?;
    let download = async {
        let broken = |cause| ClientError::Malformed(format!("the snapshot did not arrive whole: {cause}"));
        let stalled = |_| ClientError::Malformed("the snapshot stopped arriving".into());
        let mut response = api.client.send(Request::get(SNAPSHOT_PATH)).await?;
        let mut decoder = Decoder::default();
        let mut meter = Meter::new("saved", None);
        while let Some(chunk) = tokio::time::timeout(LONGEST_PAUSE, response.chunk())
            .await
            .map_err(stalled)??
        {
            decoder.push(&chunk).map_err(broken)?;
            draft.write_all(&chunk).map_err(unwritable)?;
            meter.advance(chunk.len());
        }
        Ok::<_, CliError>(decoder.finish().map_err(broken)?)
    };
    let summary = tokio::select! {
        summary = download => summary?,
        // Returning removes the draft.
        Ok(()) = tokio::signal::ctrl_c() => return Err(CliError::Unmet("interrupted; nothing was saved".into())),
    };
    draft.as_file().sync_all().map_err(unwritable)?;
    draft.persist(path).map_err(|error| unwritable(error.error))?;
    File::open(folder)
        .and_then(|folder| folder.sync_all())
        .map_err(unwritable)?;
    let objects: u64 = inspect::objects(&summary).map(|(_, count)| count).sum();
    Ok(writeln!(
        out,
        "saved {objects} objects ({}) to {}",
        Bytes(summary.bytes).approximate(),
        path.display()
    )?)
}
