use std::io::{IsTerminal, Write, stderr, stdin};
use std::path::Path;
use std::time::Duration;

use futures::{Stream, stream};
use http::Method;
use orch_api::{Cluster, Kind};
use orch_client::{ClientError, Request};
use orch_snapshot::{RECONCILE_PATH, SNAPSHOT_PATH, Summary};
use tokio::fs::File;
use tokio::io::AsyncReadExt;

use super::inspect::{self, CHUNK_BYTES};
use super::meter::Meter;
use crate::api::Api;
use crate::session::Globals;
use crate::{CliError, Out, text};

/// For the largest file on a slow store. A server that dies is noticed far sooner, by its pings.
const PATIENCE: Duration = Duration::from_secs(3600);
const IN_DOUBT: &str = "the restore happened wholly or not at all; `orchctl get cluster -o yaml` shows the last one";

pub(super) async fn run(globals: &Globals, path: &Path, yes: bool, out: Out<'_>) -> Result<(), CliError> {
    let summary = inspect::read(path)?;
    let api = globals.connect()?.api;
    // The file is sent only once, so this finds a server that is ready for it.
    let live: Cluster = api.json(|| Request::get(Kind::Cluster.path(&Cluster::key()))).await?;
    if !yes {
        confirm(&summary, &live, &api.client.server().await?.to_string())?;
    }
    let file = File::open(path).await.map_err(|cause| CliError::Read {
        path: path.into(),
        cause,
    })?;
    let request = Request::new(Method::PUT, SNAPSHOT_PATH).header("content-type", "application/octet-stream");
    let sent = api
        .client
        .send(request.stream(chunks(file, summary.bytes)).timeout(PATIENCE))
        .await;
    sent.map_err(|error: ClientError| {
        if error.is_outcome_unknown() {
            CliError::Unmet(format!("{error}\n{IN_DOUBT}"))
        } else {
            CliError::Unmet(format!("{error}\nnothing was changed"))
        }
    })?;
    writeln!(out, "restored the cluster to {}", summary.header.taken_at)?;
    Ok(writeln!(
        out,
        "Nodes now confirm what they run; follow that with `orchctl get jobs -A -w`."
    )?)
}

fn confirm(summary: &Summary, live: &Cluster, server: &str) -> Result<(), CliError> {
    if !stdin().is_terminal() {
        return Err(CliError::usage(
            "a restore replaces everything in the cluster; pass --yes to go ahead unasked",
        ));
    }
    inspect::print(summary, &mut stderr())?;
    let origin = if live.metadata.uid == summary.header.cluster_id {
        "this"
    } else {
        "another"
    };
    text::note(format_args!(
        "This snapshot of {origin} cluster will replace everything at {server}."
    ));
    write!(
        stderr(),
        "Work that it does not hold will be stopped. Type yes to go ahead: "
    )?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    if answer.trim() == "yes" {
        Ok(())
    } else {
        Err(CliError::Unmet("nothing was changed".into()))
    }
}

fn chunks(file: File, size: u64) -> impl Stream<Item = std::io::Result<bytes::Bytes>> {
    stream::try_unfold((file, Meter::new("sent", Some(size))), |(mut file, mut meter)| async {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let length = file.read_buf(&mut chunk).await?;
        meter.advance(length);
        Ok((length > 0).then(|| (chunk.into(), (file, meter))))
    })
}

pub(super) async fn reconcile(api: &Api, out: Out<'_>) -> Result<(), CliError> {
    api.json::<serde::de::IgnoredAny>(|| Request::post(RECONCILE_PATH).timeout(Duration::from_secs(60)))
        .await?;
    Ok(writeln!(out, "reconciled; nodes now confirm what they run")?)
}
