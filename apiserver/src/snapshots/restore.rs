//! Restores a snapshot: receive all of it, check all of it, stage it, and only then make it live.

use std::fmt::Display;
use std::io::SeekFrom;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures::StreamExt;
use orch_admission::Restoration;
use orch_api::{Reason, Status, Time, Uid};
use orch_snapshot::{Decoder, MAX_FILE_BYTES, Record, Summary};
use orch_store::{Staging, Version};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::time::timeout;

use super::status_of;
use crate::presence;
use crate::server::Server;
use crate::trust::Purpose;

const LONGEST_UPLOAD_PAUSE: Duration = Duration::from_secs(30);
const CHUNK_BYTES: usize = 256 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// The restore has happened by then, so a server that is slow to load it is no reason to fail.
const RELOAD_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn restore(server: Arc<Server>, body: Body) -> Result<(), Status> {
    // A task of its own, so that a caller who goes away once the file is here leaves nothing half done.
    let work = tokio::spawn(async move {
        let busy = |_| Status::new(Reason::Conflict, "another restore is under way");
        let _turn = server.snapshots.restores.try_acquire().map_err(busy)?;
        let (mut file, summary) = receive(&server, body).await?;
        check(&server, &mut file, &summary).await?;
        let outcome = replace(&server, &mut file, &summary).await;
        if outcome.is_ok() {
            tracing::warn!(taken_at = %summary.header.taken_at, "restored a snapshot");
            resume(&server).await;
        }
        server.snapshots.sweep_due.notify_one();
        outcome
    });
    work.await.map_err(|error| Status::new(Reason::InternalError, error.to_string()))?
}

fn refused(cause: impl Display) -> Status {
    Status::new(Reason::BadRequest, format!("the snapshot is refused: {cause}"))
}

fn no_room(error: std::io::Error) -> Status {
    Status::new(Reason::ServiceUnavailable, format!("cannot hold the snapshot in the server's data folder: {error}"))
}

/// Into a file without a name, of which a crash leaves nothing.
async fn receive(server: &Server, body: Body) -> Result<(File, Summary), Status> {
    let mut file = File::from_std(tempfile::tempfile_in(&server.snapshots.data_dir).map_err(no_room)?);
    let (mut chunks, mut decoder) = (body.into_data_stream(), Decoder::default());
    while let Some(chunk) = timeout(LONGEST_UPLOAD_PAUSE, chunks.next()).await.map_err(|_| refused("it stalled"))? {
        let chunk = chunk.map_err(|_| refused("it did not arrive whole"))?;
        decoder.push(&chunk).map_err(refused)?;
        if decoder.bytes() > MAX_FILE_BYTES {
            let message = format!("the snapshot is larger than the limit of {}Gi", MAX_FILE_BYTES >> 30);
            return Err(Status::new(Reason::RequestEntityTooLarge, message));
        }
        file.write_all(&chunk).await.map_err(no_room)?;
    }
    file.flush().await.map_err(no_room)?;
    Ok((file, decoder.finish().map_err(refused)?))
}

async fn check(server: &Server, file: &mut File, summary: &Summary) -> Result<(), Status> {
    let (theirs, ours) = (&summary.header.root_key_fingerprint, &server.snapshots.fingerprint);
    if theirs != ours {
        let advice = "start the servers with the root key file of the cluster that it was taken from";
        return Err(refused(format_args!("it needs the root key {theirs}, and this cluster has {ours}; {advice}")));
    }
    if !server.tokens.has_signed(Purpose::Snapshot, &summary.checksum, &summary.signature) {
        return Err(refused("its signature does not match, so it was altered after it was taken"));
    }
    restoration(server, summary).await?;
    let (mut records, mut check_record) = (Records::of(file).await?, server.keys.checker());
    while let Some(some) = records.next().await? {
        some.iter().try_for_each(|record| check_record(&record.key, &record.value)).map_err(refused)?;
    }
    Ok(())
}

async fn restoration(server: &Server, summary: &Summary) -> Result<Restoration, Status> {
    server.catch_up().await?;
    let header = &summary.header;
    let restoration = Restoration::new(&server.cache.read(), Uid::random(), Time::now(), Some(header.taken_at));
    if let Some(version) = &header.cluster_version {
        restoration.check_version(version).map_err(|status| refused(status.message))?;
    }
    Ok(restoration)
}

async fn replace(server: &Server, file: &mut File, summary: &Summary) -> Result<(), Status> {
    let mut staging = server.store.stage().await.map_err(status_of)?;
    let (mut records, rewriting) = (Records::of(file).await?, restoration(server, summary).await?);
    while let Some(some) = records.next().await? {
        for Record { key, value } in some {
            stage(&mut staging, &rewriting, &key, value).await?;
        }
    }
    // Asked again, as members may have come meanwhile.
    publish(
        staging,
        &restoration(server, summary).await?.continuing(rewriting),
        Version(summary.header.resource_version.0),
    )
    .await
}

pub(super) async fn stage(
    staging: &mut Staging,
    restoration: &Restoration,
    key: &str,
    value: bytes::Bytes,
) -> Result<(), Status> {
    let Some(value) = restoration.rewrite(key, value)? else { return Ok(()) };
    staging.put(key, value).await.map_err(status_of)
}

pub(super) async fn publish(mut staging: Staging, restoration: &Restoration, seen: Version) -> Result<(), Status> {
    for (key, value) in restoration.carried_over()? {
        staging.put(&key, value).await.map_err(status_of)?;
    }
    staging.publish(seen).await.map_err(status_of)
}

/// Waits until this server serves the new contents, and adds the built-in objects that an earlier release lacked.
pub(super) async fn resume(server: &Server) {
    let resumed = async {
        while server.catch_up().await.is_err() || presence::create_built_ins(server).await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    if timeout(RELOAD_PATIENCE, resumed).await.is_err() {
        tracing::warn!("this server is slow to take up the restored contents");
    }
    super::keep_record(server).await;
}

pub(super) async fn sweep(server: &Server) {
    loop {
        if let Err(error) = server.store.sweep().await {
            tracing::debug!(%error, "cannot clear what a restore left; trying again later");
        }
        drop(timeout(SWEEP_INTERVAL, server.snapshots.sweep_due.notified()).await);
    }
}

/// One pass over a file that was received.
struct Records<'a> {
    file: &'a mut File,
    decoder: Option<Decoder>,
    chunk: Vec<u8>,
}

impl<'a> Records<'a> {
    async fn of(file: &'a mut File) -> Result<Self, Status> {
        file.seek(SeekFrom::Start(0)).await.map_err(no_room)?;
        Ok(Self { file, decoder: Some(Decoder::default()), chunk: vec![0; CHUNK_BYTES] })
    }

    /// None only once the checksum has matched again.
    async fn next(&mut self) -> Result<Option<Vec<Record>>, Status> {
        let length = self.file.read(&mut self.chunk).await.map_err(no_room)?;
        match &mut self.decoder {
            Some(decoder) if length > 0 => decoder.push(&self.chunk[..length]).map(Some),
            ended => ended.take().map(Decoder::finish).transpose().map(|_| None),
        }
        .map_err(refused)
    }
}
