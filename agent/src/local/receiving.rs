//! The destination of a move: copies the files, proves the copy, and only then tells the cluster.

use std::fs::File;
use std::io::{self, BufReader};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use orch_agent_core::volumes::{CopyProgress, FolderRecord, new_copy};
use orch_api::{Bytes, Kind, Status, Volume, VolumePhase};
use orch_client::{ClientError, Request, Response};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::error::LocalError;
use super::folder::Folder;
use super::sending::Proof;
use super::store::Locked;
use super::{archive, tree};
use crate::session::REQUEST_TIMEOUT;

/// How much work a killed agent loses, and how often people are told how far it is.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// The source says something at least every few seconds, unless its disk hangs.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const LONGEST_PROOF_BYTES: usize = 1 << 20;

pub(super) async fn receive(folder: &Folder, volume: &Volume) -> Result<(), LocalError> {
    // Under an agent that cannot keep tasks apart, those of any other namespace could read the copy.
    folder
        .volumes
        .namespaces
        .admit(&volume.metadata.namespace)
        .await
        .map_err(LocalError::Unmet)?;
    let local = &folder.volumes.store;
    let generation = volume.metadata.generation;
    if let Some(record) = new_copy(local.get(folder.id).as_ref(), volume) {
        folder.erase().await?;
        local
            .with(folder.id, |locked| locked.create().and_then(|()| locked.save(record)))
            .await?;
    }
    let progress = local.get(folder.id).and_then(|record| record.copy).unwrap_or_default();
    if !progress.is_proven {
        copy(folder, volume, progress).await?;
        folder.show("comparing the copy with its source").await;
        prove(folder, volume).await?;
    }
    // Only its status has changed meanwhile, or this work would have been ended. The report is refused if more has.
    let latest = folder
        .listing
        .borrow()
        .clone()
        .filter(|now| now.metadata.generation == generation);
    folder
        .report(
            latest.as_deref().unwrap_or(volume),
            json!({"phase": VolumePhase::Creating, "message": null}),
        )
        .await
}

/// On a connection of its own, so that it delays no heartbeat.
async fn ask(folder: &Folder, volume: &Volume, skip: Option<u64>) -> Result<Response, LocalError> {
    let request = Request::get(Kind::Volume.path(&volume.metadata.key()) + "/archive");
    let mut request = request
        .query("generation", volume.metadata.generation)
        .timeout(REQUEST_TIMEOUT);
    if let Some(skip) = skip {
        request = request.query("skip", skip);
    }
    let shared = folder.session()?.client;
    shared
        .only_to(shared.server().await?)?
        .send(request)
        .await
        .map_err(|error| match error {
            ClientError::Refused(status) => LocalError::Unmet(format!("cannot copy it yet: {}", status.message)),
            other => other.into(),
        })
}

async fn next_chunk(response: &mut Response) -> Result<Option<bytes::Bytes>, LocalError> {
    let silent = |_| LocalError::Unmet("its source has stopped sending".into());
    Ok(tokio::time::timeout(LONGEST_SILENCE, response.chunk())
        .await
        .map_err(silent)??)
}

async fn copy(folder: &Folder, volume: &Volume, progress: CopyProgress) -> Result<(), LocalError> {
    let mut response = ask(folder, volume, Some(progress.entries)).await?;
    let received = AtomicU64::new(0);
    let (reader, writer) = io::pipe()?;
    let feeding = async {
        let mut writer = pipe::Sender::from_owned_fd(writer.into())?;
        while let Some(chunk) = next_chunk(&mut response).await? {
            received.fetch_add(chunk.len() as u64, Ordering::Relaxed);
            // The reader has either found the archive's end, or has an error of its own to tell.
            if writer.write_all(&chunk).await.is_err() {
                break;
            }
        }
        Ok::<_, LocalError>(())
    };
    let unpacking = folder.volumes.store.with(folder.id, move |locked| {
        let mut progress = progress;
        let mut saved_at = Instant::now();
        let unpacked = archive::unpack(&locked.folder(), BufReader::with_capacity(1 << 20, reader), || {
            progress.entries += 1;
            if saved_at.elapsed() >= CHECKPOINT_INTERVAL {
                checkpoint(locked, progress)?;
                saved_at = Instant::now();
            }
            Ok(())
        });
        unpacked.and(checkpoint(locked, progress))
    });
    let telling = async {
        let verb = if progress.entries > 0 {
            "copying the rest"
        } else {
            "copying"
        };
        loop {
            folder
                .show(&format!(
                    "{verb}, {} so far",
                    Bytes(received.load(Ordering::Relaxed)).approximate()
                ))
                .await;
            tokio::time::sleep(CHECKPOINT_INTERVAL).await;
        }
    };
    tokio::select! {
        (fed, unpacked) = async { tokio::join!(feeding, unpacking) } => fed.and(unpacked.map_err(Into::into)),
        never = telling => never,
    }
}

/// The files become durable before the record that counts them.
fn checkpoint(locked: &Locked, progress: CopyProgress) -> io::Result<()> {
    rustix::fs::syncfs(File::open(locked.folder())?)?;
    locked.change(|record| record.copy = Some(progress))
}

/// Both nodes read all their files again. A copy that differs is begun anew.
async fn prove(folder: &Folder, volume: &Volume) -> Result<(), LocalError> {
    let local = &folder.volumes.store;
    let wanted = CancellationToken::new();
    let _ends_the_digest = wanted.clone().drop_guard();
    let theirs = async {
        let mut response = ask(folder, volume, None).await?;
        let mut answer = Vec::new();
        while let Some(chunk) = next_chunk(&mut response).await?
            && answer.len() < LONGEST_PROOF_BYTES
        {
            answer.extend_from_slice(if answer.is_empty() {
                chunk.trim_ascii_start()
            } else {
                &chunk
            });
        }
        let proof: Result<Proof, Status> = serde_json::from_slice(&answer).map_err(io::Error::from)?;
        proof.map_err(|status| LocalError::Unmet(status.message))
    };
    let ours = async {
        Ok(local
            .with(folder.id, move |locked| {
                tree::digest(&locked.folder(), || !wanted.is_cancelled())
            })
            .await?)
    };
    let (Proof { digest, owners }, ours) = tokio::try_join!(theirs, ours)?;
    let is_root = rustix::process::geteuid().is_root();
    if ours.contents != digest.contents || (is_root && ours.owners != digest.owners) {
        folder.erase().await?;
        return Err(LocalError::Unmet(
            "the copy differs from its source, and is made again".into(),
        ));
    }
    let prove = move |record: &mut FolderRecord| {
        record.owners = if is_root { owners } else { Vec::new() };
        if let Some(copy) = &mut record.copy {
            copy.is_proven = true;
        }
    };
    Ok(local.with(folder.id, |locked| locked.change(prove)).await?)
}
