//! Does with one folder what its Volume asks of this node.

use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::volumes::{FolderRecord, FolderStep};
use orch_api::{Bytes, Kind, Reason, Uid, UnlistedFolder, Volume};
use orch_backoff::Backoff;
use orch_client::Request;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::error::LocalError;
use super::folder::{Folder, Listing};
use super::node::LocalVolumes;
use super::store::Locked;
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
        let Folder { volumes, id, .. } = &self.folder;
        if volume.is_some() && volumes.store.get(*id).is_none() {
            volumes.store.with(*id, Locked::reload).await?;
        }
        let step = volumes.decide(*id, volume, |folder| folder.next_step());
        if let FolderStep::Erase(_) = step {
            self.folder.erase().await?;
        }
        let Some(volume) = volume else { return Ok(None) };
        match step {
            FolderStep::Own(identity) => {
                volumes.store.with(*id, |locked| own(locked, identity)).await?;
                return Ok(Some(Duration::ZERO));
            }
            FolderStep::Measure => return self.report_size(volume).await.map(Some),
            FolderStep::Invite => {
                let invitation = Request::post(Kind::Volume.path(&volume.metadata.key()) + "/archive");
                // The Volume's message already says that it waits for the other node.
                let _ = self
                    .folder
                    .session()?
                    .ask::<IgnoredAny>(invitation.timeout(REQUEST_TIMEOUT))
                    .await;
                return Ok(Some(INVITATION_INTERVAL));
            }
            FolderStep::Receive => receiving::receive(&self.folder, volume).await?,
            FolderStep::Report(status) | FolderStep::Erase(Some(status)) => self.folder.report(volume, status).await?,
            FolderStep::Missing => {
                let key = volume.metadata.key();
                return Err(LocalError::Unmet(format!(
                    "{} is missing or out of date; move it back in one piece, or start empty with `orchctl volume release {} -n {}`",
                    volumes.store.folder(*id).display(),
                    key.name,
                    key.namespace
                )));
            }
            FolderStep::KeepRival => {
                return Err(LocalError::Unmet(
                    "it has a copy that is no older than the one in use".into(),
                ));
            }
            FolderStep::Erase(None) | FolderStep::Nothing => {}
        }
        Ok(None)
    }

    /// Returns when to measure it again.
    async fn report_size(&mut self, volume: &Volume) -> Result<Duration, LocalError> {
        let Measured { size, due } = self.measure().await?;
        let shown = volume.folder().and_then(|(_, is)| is.size);
        if shown.is_none_or(|shown| shown.0.abs_diff(size.0) > shown.0 / 20) {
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

fn own(locked: &Locked, identity: UnlistedFolder) -> std::io::Result<()> {
    let earlier = locked.record();
    if earlier.is_none() {
        locked.create()?;
    }
    locked.save(FolderRecord {
        identity,
        copy: None,
        ..earlier.unwrap_or_default()
    })
}
