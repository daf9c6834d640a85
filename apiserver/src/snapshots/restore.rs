//! Restores a snapshot: receive all of it, check all of it, stage it, and only then make it live.

use std::fmt::Display;
use std::io::SeekFrom;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures::StreamExt;
use orch_api::{Reason, Status, Time, Uid};
use orch_restore::Restoration;
use orch_snapshot::{Decoder, MAX_FILE_BYTES, Record, Summary};
use orch_store::{Staging, Store, Version};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use tracing::Instrument;

use super::errors::status_of;
use super::served::Served;
use crate::built_ins;
use crate::keyring::Keys;
use crate::reader::Reader;
use crate::trust::{Purpose, Trust};
use crate::writer::Writer;

const LONGEST_UPLOAD_PAUSE: Duration = Duration::from_secs(30);
const CHUNK_BYTES: usize = 256 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// The restore has happened by then, so a server that is slow to load it is no reason to fail.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Restorer {
    pub(crate) store: Store,
    pub(crate) reader: Arc<Reader>,
    pub(crate) writer: Arc<Writer>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) trust: Arc<Trust>,
    pub(crate) served: Arc<Served>,
    pub(crate) data_dir: PathBuf,
    pub(crate) root_key_fingerprint: String,
    /// Locked while a restore is under way.
    pub(crate) busy: Mutex<()>,
    pub(crate) sweep_due: Notify,
}

impl Restorer {
    pub(crate) async fn restore(self: Arc<Self>, body: Body) -> Result<(), Status> {
        // A task of its own, so that a caller who goes away once the file is here leaves nothing half done.
        let work = async move {
            let busy = |_| Status::new(Reason::Conflict, "another restore is under way");
            let _guard = self.busy.try_lock().map_err(busy)?;
            let (mut file, summary) = self.receive(body).await?;
            self.check(&mut file, &summary).await?;
            let outcome = self.replace(&mut file, &summary).await;
            if outcome.is_ok() {
                tracing::warn!(taken_at = %summary.header.taken_at, "restored a snapshot");
                self.resume().await;
            }
            self.sweep_due.notify_one();
            outcome
        };
        tokio::spawn(work.in_current_span())
            .await
            .map_err(|error| Status::new(Reason::InternalError, error.to_string()))?
    }

    /// Into a file without a name, of which a crash leaves nothing.
    async fn receive(&self, body: Body) -> Result<(File, Summary), Status> {
        let mut file = File::from_std(tempfile::tempfile_in(&self.data_dir).map_err(no_room)?);
        let mut chunks = body.into_data_stream();
        let mut decoder = Decoder::default();
        while let Some(chunk) = timeout(LONGEST_UPLOAD_PAUSE, chunks.next())
            .await
            .map_err(|_| refused("it stalled"))?
        {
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

    async fn check(&self, file: &mut File, summary: &Summary) -> Result<(), Status> {
        let theirs = &summary.header.root_key_fingerprint;
        let ours = &self.root_key_fingerprint;
        if theirs != ours {
            let advice = "start the servers with the root key file of the cluster that it was taken from";
            return Err(refused(format_args!(
                "it needs the root key {theirs}, and this cluster has {ours}; {advice}"
            )));
        }
        if !self
            .trust
            .tokens
            .has_signed(Purpose::Snapshot, &summary.checksum, &summary.signature)
        {
            return Err(refused(
                "its signature does not match, so it was altered after it was taken, or was signed with a token key \
                 that this server's root key file lacks; for a retired key, put back the file from before the prune",
            ));
        }
        self.restoration(summary).await?;
        let mut records = Records::of(file).await?;
        let mut check_record = self.keys.checker();
        while let Some(some) = records.next().await? {
            for record in some {
                check_record(&record.key, &record.value).map_err(refused)?;
            }
        }
        Ok(())
    }

    async fn restoration(&self, summary: &Summary) -> Result<Restoration, Status> {
        self.reader.catch_up().await?;
        let header = &summary.header;
        let restoration = Restoration::new(&self.reader.state(), Uid::random(), Time::now(), Some(header.taken_at));
        if let Some(version) = &header.cluster_version {
            restoration
                .check_version(version)
                .map_err(|status| refused(status.message))?;
        }
        Ok(restoration.by_server_with(self.trust.held_keys()))
    }

    async fn replace(&self, file: &mut File, summary: &Summary) -> Result<(), Status> {
        let mut staging = self.store.stage().await.map_err(status_of)?;
        let mut records = Records::of(file).await?;
        let rewriting = self.restoration(summary).await?;
        while let Some(some) = records.next().await? {
            for Record { key, value } in some {
                stage(&mut staging, &rewriting, &key, value).await?;
            }
        }
        // Asked again, as members may have come meanwhile.
        publish(
            staging,
            &self.restoration(summary).await?.continuing(rewriting),
            Version(summary.header.resource_version.0),
        )
        .await
    }

    /// Waits until this server serves the new contents, and adds the built-in objects that an earlier release lacked.
    pub(super) async fn resume(&self) {
        let resumed = async {
            while self.reader.catch_up().await.is_err() || built_ins::create(&self.reader, &self.writer).await.is_err()
            {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        if timeout(RELOAD_TIMEOUT, resumed).await.is_err() {
            tracing::warn!("this server is slow to take up the restored contents");
        }
        self.served.update(&self.store, &self.reader.cache).await;
    }

    /// Clears what restores have left in the store. Never returns.
    pub(crate) async fn sweep(&self) {
        loop {
            if let Err(error) = self.store.sweep().await {
                tracing::debug!(%error, "cannot clear what a restore left; trying again later");
            }
            drop(timeout(SWEEP_INTERVAL, self.sweep_due.notified()).await);
        }
    }
}

fn refused(cause: impl Display) -> Status {
    Status::new(Reason::BadRequest, format!("the snapshot is refused: {cause}"))
}

fn no_room(error: std::io::Error) -> Status {
    Status::new(
        Reason::ServiceUnavailable,
        format!("cannot hold the snapshot in the server's data folder: {error}"),
    )
}

pub(super) async fn stage(
    staging: &mut Staging,
    restoration: &Restoration,
    key: &str,
    value: bytes::Bytes,
) -> Result<(), Status> {
    let Some(value) = restoration.rewrite(key, value)? else {
        return Ok(());
    };
    staging.put(key, value).await.map_err(status_of)
}

pub(super) async fn publish(mut staging: Staging, restoration: &Restoration, seen: Version) -> Result<(), Status> {
    for (key, value) in restoration.carried_over()? {
        staging.put(&key, value).await.map_err(status_of)?;
    }
    staging.publish(seen).await.map_err(status_of)
}

/// One reading of a file that was received.
struct Records<'a> {
    file: &'a mut File,
    decoder: Option<Decoder>,
    chunk: Vec<u8>,
}

impl<'a> Records<'a> {
    async fn of(file: &'a mut File) -> Result<Self, Status> {
        file.seek(SeekFrom::Start(0)).await.map_err(no_room)?;
        Ok(Self {
            file,
            decoder: Some(Decoder::default()),
            chunk: vec![0; CHUNK_BYTES],
        })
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
