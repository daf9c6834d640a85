//! Does with one folder what its Volume asks of this node. It never makes an empty folder in place of a missing one.

use std::sync::Arc;
use std::time::Duration;

use orch_api::{Bytes, Kind, Reason, Uid, Volume, VolumePhase};
use orch_backoff::Backoff;
use orch_client::Request;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::error::LocalError;
use super::folder::{Folder, Listing, identity_of};
use super::node::LocalVolumes;
use super::store::{Locked, Record};
use super::{receiving, tree};
use crate::causes::{RetryLog, chain};
use crate::session::REQUEST_TIMEOUT;

/// A large volume is measured less often, so that it takes at most a hundredth of the time.
const MEASURE_INTERVAL: Duration = Duration::from_secs(10);
const INVITATION_INTERVAL: Duration = Duration::from_secs(2);

struct Reconciler {
    folder: Folder,
    measured: Option<Measured>,
}

#[derive(Clone, Copy)]
struct Measured {
    size: Bytes,
    /// When the next measurement is.
    due: Instant,
}

/// What is asked of the folder. Work that is under way ends when this changes.
fn orders(volume: &Option<Arc<Volume>>) -> impl PartialEq + use<> {
    volume.as_ref().map(|one| {
        (
            one.metadata.uid,
            one.metadata.generation,
            one.metadata.deletion_timestamp,
        )
    })
}

pub(super) async fn run(volumes: Arc<LocalVolumes>, id: Uid, mut listing: Listing) {
    let mut reconciler = Reconciler {
        folder: Folder {
            volumes,
            id,
            listing: listing.clone(),
        },
        measured: None,
    };
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
    let mut retry_log = RetryLog::default();
    loop {
        let volume = listing.borrow_and_update().clone();
        let outcome = tokio::select! {
            outcome = reconciler.reconcile(volume.as_deref()) => outcome,
            true = async { listing.wait_for(|now| orders(now) != orders(&volume)).await.is_ok() } => continue,
        };
        // The wait above has marked as seen what came meanwhile.
        if *listing.borrow() != volume {
            listing.mark_changed();
        }
        match outcome {
            Ok(again_in) => {
                backoff.reset();
                retry_log.succeeded();
                tokio::select! {
                    changed = listing.changed() => if changed.is_err() { return },
                    () = sleep(again_in.unwrap_or_default()), if again_in.is_some() => {}
                }
            }
            Err(LocalError::Api(error)) if error.reason() == Some(Reason::Conflict) => backoff.wait().await,
            Err(error) => {
                retry_log.failed(&format!("look after the local volume {id}"), &error);
                reconciler.folder.show(&chain(&error)).await;
                backoff.wait().await;
            }
        }
    }
}

impl Reconciler {
    /// Returns when to look again, though nothing has changed.
    async fn reconcile(&mut self, volume: Option<&Volume>) -> Result<Option<Duration>, LocalError> {
        let record = match self.folder.volumes.store.get(self.folder.id) {
            None if volume.is_some() => self.folder.volumes.store.with(self.folder.id, Locked::reload).await?,
            known => known,
        };
        let Some((volume, (folder, is))) = volume.and_then(|one| Some((one, one.folder()?))) else {
            // Its source keeps the data until this node has taken the copy into use.
            if record.is_some_and(|record| record.copy.is_some()) {
                self.folder.erase().await?;
            }
            return Ok(None);
        };
        let here = &self.folder.volumes.node;
        let is_deleted = volume.metadata.deletion_timestamp.is_some();
        let is_outdated = record
            .as_ref()
            .is_none_or(|record| record.copy.is_some() || record.identity.moves < is.moves);
        let is_newer = record.as_ref().is_some_and(|record| record.identity.moves > is.moves);
        if is.node == *here && is_deleted {
            self.folder.erase().await?;
            self.folder
                .report(volume, json!({"phase": VolumePhase::Deleted}))
                .await?;
        } else if is.node == *here {
            return self.keep(volume, record).await.map(Some);
        } else if !is_outdated && folder.node == *here && !is_deleted && is_newer {
            // The store was restored to the middle of a move that has ended since.
            self.folder
                .report(volume, json!({"phase": VolumePhase::Creating}))
                .await?;
        } else if !is_outdated {
            return Err(LocalError::Unmet(
                "it has a copy that is no older than the one in use".into(),
            ));
        } else if folder.node == *here && !is_deleted {
            receiving::receive(&self.folder, volume).await?;
        } else if is_deleted || (volume.status.phase == VolumePhase::Ready && volume.status.message.is_empty()) {
            self.folder.erase().await?;
            let others = Vec::from_iter(is.left_on.iter().filter(|node| *node != here));
            if others.len() < is.left_on.len() {
                self.folder
                    .report(volume, json!({"folder": {"leftOn": others}}))
                    .await?;
            }
        }
        Ok(None)
    }

    /// This is the volume's node.
    async fn keep(&mut self, volume: &Volume, record: Option<Record>) -> Result<Duration, LocalError> {
        let local = self.folder.volumes.store.clone();
        let is = volume.status.folder.as_deref().cloned().unwrap_or_default();
        let moves = record.as_ref().map_or(is.moves, |record| record.identity.moves);
        let whole = Record {
            identity: identity_of(volume, moves),
            copy: None,
            ..record.clone().unwrap_or_default()
        };
        let is_here = match &record {
            None => volume.status.phase == VolumePhase::Pending,
            Some(Record { copy: Some(copy), .. }) => copy.is_proven && moves == is.moves,
            Some(_) => local.get_whole(self.folder.id).is_some() && moves >= is.moves,
        };
        if !is_here {
            let key = volume.metadata.key();
            return Err(LocalError::Unmet(format!(
                "{} is missing or out of date; move it back in one piece, or start empty with `orchctl volume release {} -n {}`",
                local.folder(self.folder.id).display(),
                key.name,
                key.namespace
            )));
        }
        if record.as_ref() != Some(&whole) {
            let save = move |locked: &Locked| match locked.record() {
                Some(_) => locked.change(|record| {
                    record.identity = whole.identity;
                    record.copy = None;
                }),
                None => locked.create().and_then(|()| locked.save(whole)),
            };
            local.with(self.folder.id, save).await?;
        }
        if volume.destination().is_some() {
            let invitation = Request::post(Kind::Volume.path(&volume.metadata.key()) + "/archive");
            // The Volume's message already says that it waits for the other node.
            let _ = self
                .folder
                .session()?
                .ask::<IgnoredAny>(invitation.timeout(REQUEST_TIMEOUT))
                .await;
            return Ok(INVITATION_INTERVAL);
        }
        // A task need not wait for a long measurement.
        if volume.status.phase != VolumePhase::Ready || !volume.status.message.is_empty() || moves != is.moves {
            self.folder
                .report(
                    volume,
                    json!({"phase": VolumePhase::Ready, "message": null, "folder": {"moves": moves}}),
                )
                .await?;
            return Ok(MEASURE_INTERVAL);
        }
        let Measured { size, due } = self.measure().await?;
        if is.size.is_none_or(|shown| shown.0.abs_diff(size.0) > shown.0 / 20) {
            self.folder.report(volume, json!({"folder": {"size": size}})).await?;
        }
        Ok(due.saturating_duration_since(Instant::now()))
    }

    async fn measure(&mut self) -> Result<Measured, LocalError> {
        let began = Instant::now();
        let folder = self.folder.volumes.store.folder(self.folder.id);
        if let Some(recent) = self.measured.filter(|recent| recent.due > began) {
            return Ok(recent);
        }
        let size = tokio::task::spawn_blocking(move || tree::size(&folder))
            .await
            .map_err(std::io::Error::from)?;
        let due = began + MEASURE_INTERVAL.max(began.elapsed() * 100);
        Ok(*self.measured.insert(Measured { size: Bytes(size), due }))
    }
}
