//! Does with one folder what its Volume asks of this node. It never makes an empty folder in place of a missing one.

use std::sync::Arc;
use std::time::Duration;

use orch_api::{Bytes, HeldFolder, Kind, Reason, Uid, Volume, VolumePhase};
use orch_backoff::Backoff;
use orch_client::{ClientError, Request};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::store::{Locked, Record};
use super::{Listing, LocalError, is_in_use, receiving, tree};
use crate::agent::Agent;
use crate::cluster::{REQUEST_TIMEOUT, Session};
use crate::error::{Complaint, chain, shorten};

/// A large volume is measured less often, so that it takes at most a hundredth of the time.
const MEASURE_INTERVAL: Duration = Duration::from_secs(10);
const INVITATION_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Keeper {
    pub agent: Arc<Agent>,
    pub id: Uid,
    pub listing: Listing,
    /// The last measurement, and when the next is due.
    size: Option<(Bytes, Instant)>,
}

/// What is asked of the folder. Work that is under way ends when this changes.
fn orders(volume: &Option<Arc<Volume>>) -> impl PartialEq + use<> {
    volume.as_ref().map(|one| (one.metadata.uid, one.metadata.generation, one.metadata.deletion_timestamp))
}

pub(super) async fn run(agent: Arc<Agent>, id: Uid, mut listing: Listing) {
    let mut keeper = Keeper { agent, id, listing: listing.clone(), size: None };
    let (mut backoff, mut complaint) =
        (Backoff::new(Duration::from_millis(100), Duration::from_secs(5)), Complaint::default());
    loop {
        let volume = listing.borrow_and_update().clone();
        let outcome = tokio::select! {
            outcome = keeper.pass(volume.as_deref()) => outcome,
            true = async { listing.wait_for(|now| orders(now) != orders(&volume)).await.is_ok() } => continue,
        };
        // The wait above has marked as seen what came meanwhile.
        if *listing.borrow() != volume {
            listing.mark_changed();
        }
        match outcome {
            Ok(again_in) => {
                backoff.reset();
                complaint.withdraw();
                tokio::select! {
                    changed = listing.changed() => if changed.is_err() { return },
                    () = sleep(again_in.unwrap_or_default()), if again_in.is_some() => {}
                }
            }
            Err(LocalError::Api(error)) if error.reason() == Some(Reason::Conflict) => backoff.wait().await,
            Err(error) => {
                complaint.raise(&format!("look after the local volume {id}"), &error);
                keeper.tell(&chain(&error)).await;
                backoff.wait().await;
            }
        }
    }
}

pub(super) fn held(volume: &Volume, moves: u32) -> HeldFolder {
    let (metadata, folder) = (&volume.metadata, volume.spec.folder.as_deref().cloned().unwrap_or_default());
    HeldFolder { namespace: metadata.namespace.to_string(), name: metadata.name.to_string(), folder, moves }
}

impl Keeper {
    /// Returns when to look again, though nothing has changed.
    async fn pass(&mut self, volume: Option<&Volume>) -> Result<Option<Duration>, LocalError> {
        let record = match self.agent.local.get(self.id) {
            None if volume.is_some() => self.agent.local.with(self.id, Locked::reload).await?,
            known => known,
        };
        let Some((volume, (folder, is))) = volume.and_then(|one| Some((one, one.folder()?))) else {
            // Its source keeps the data until this node has taken the copy into use.
            if record.is_some_and(|record| record.copy.is_some()) {
                self.erase().await?;
            }
            return Ok(None);
        };
        let (here, is_deleted) = (&self.agent.machine.name, volume.metadata.deletion_timestamp.is_some());
        let is_outdated = record.as_ref().is_none_or(|record| record.copy.is_some() || record.held.moves < is.moves);
        let is_newer = record.as_ref().is_some_and(|record| record.held.moves > is.moves);
        if is.node == *here && is_deleted {
            self.erase().await?;
            self.report(volume, json!({"phase": VolumePhase::Deleted})).await?;
        } else if is.node == *here {
            return self.keep(volume, record).await.map(Some);
        } else if !is_outdated && folder.node == *here && !is_deleted && is_newer {
            // The store was restored to the middle of a move that has ended since.
            self.report(volume, json!({"phase": VolumePhase::Creating})).await?;
        } else if !is_outdated {
            return Err(LocalError::Unmet("it has a copy that is no older than the one in use".into()));
        } else if folder.node == *here && !is_deleted {
            receiving::receive(self, volume).await?;
        } else if is_deleted || (volume.status.phase == VolumePhase::Ready && volume.status.message.is_empty()) {
            self.erase().await?;
            let others = Vec::from_iter(is.left_on.iter().filter(|node| *node != here));
            if others.len() < is.left_on.len() {
                self.report(volume, json!({"folder": {"leftOn": others}})).await?;
            }
        }
        Ok(None)
    }

    /// This is the volume's node.
    async fn keep(&mut self, volume: &Volume, record: Option<Record>) -> Result<Duration, LocalError> {
        let (local, is) = (self.agent.local.clone(), volume.status.folder.as_deref().cloned().unwrap_or_default());
        let moves = record.as_ref().map_or(is.moves, |record| record.held.moves);
        let whole = Record { held: held(volume, moves), copy: None, ..record.clone().unwrap_or_default() };
        let is_here = match &record {
            None => volume.status.phase == VolumePhase::Pending,
            Some(Record { copy: Some(copy), .. }) => copy.is_proven && moves == is.moves,
            Some(_) => local.get_whole(self.id).is_some() && moves >= is.moves,
        };
        if !is_here {
            let key = volume.metadata.key();
            return Err(LocalError::Unmet(format!(
                "{} is missing or out of date; move it back in one piece, or start empty with `orchctl volume release {} -n {}`",
                local.folder(self.id).display(),
                key.name,
                key.namespace
            )));
        }
        if record.as_ref() != Some(&whole) {
            let save = move |locked: &Locked| match locked.record() {
                Some(_) => locked.change(|record| (record.held, record.copy) = (whole.held, None)),
                None => locked.create().and_then(|()| locked.save(whole)),
            };
            local.with(self.id, save).await?;
        }
        if volume.destination().is_some() {
            let invitation = Request::post(Kind::Volume.path(&volume.metadata.key()) + "/archive");
            // The Volume's message already says that it waits for the other node.
            let _ = self.session()?.ask::<IgnoredAny>(invitation.timeout(REQUEST_TIMEOUT)).await;
            return Ok(INVITATION_INTERVAL);
        }
        // A task need not wait for a long measurement.
        if volume.status.phase != VolumePhase::Ready || !volume.status.message.is_empty() || moves != is.moves {
            self.report(volume, json!({"phase": VolumePhase::Ready, "message": null, "folder": {"moves": moves}}))
                .await?;
            return Ok(MEASURE_INTERVAL);
        }
        let (size, due) = self.measure().await?;
        if is.size.is_none_or(|shown| shown.0.abs_diff(size.0) > shown.0 / 20) {
            self.report(volume, json!({"folder": {"size": size}})).await?;
        }
        Ok(due.saturating_duration_since(Instant::now()))
    }

    async fn measure(&mut self) -> Result<(Bytes, Instant), LocalError> {
        let (began, folder) = (Instant::now(), self.agent.local.folder(self.id));
        if let Some(recent) = self.size.filter(|(_, due)| *due > began) {
            return Ok(recent);
        }
        let size = tokio::task::spawn_blocking(move || tree::size(&folder)).await.map_err(std::io::Error::from)?;
        Ok(*self.size.insert((Bytes(size), began + MEASURE_INTERVAL.max(began.elapsed() * 100))))
    }

    pub(super) async fn erase(&self) -> Result<(), LocalError> {
        let agent = self.agent.clone();
        let erase = move |locked: &Locked| match locked.record() {
            Some(record) if is_in_use(&agent, record.user) => Ok(false),
            _ => locked.erase().map(|()| true),
        };
        let is_erased = self.agent.local.with(self.id, erase).await?;
        if is_erased { Ok(()) } else { Err(LocalError::Unmet("it is erased once its allocation has ended".into())) }
    }

    pub(super) fn session(&self) -> Result<Session, LocalError> {
        self.agent.session.borrow().clone().ok_or_else(|| LocalError::Unmet("the node is not enrolled".into()))
    }

    /// Fails if the Volume has changed, so a report never answers an order that it has not seen.
    pub(super) async fn report(&self, volume: &Volume, status: Value) -> Result<(), LocalError> {
        let patch = json!({"metadata": {"resourceVersion": volume.metadata.resource_version}, "status": status});
        let request = Request::new(http::Method::PATCH, Kind::Volume.path(&volume.metadata.key()) + "/status");
        let answer: Result<IgnoredAny, ClientError> =
            self.session()?.ask(request.merge_patch(&patch).timeout(REQUEST_TIMEOUT)).await;
        Ok(answer.map(drop)?)
    }

    /// Shows a line in the Volume's status, if it is this node's turn to speak, and if the API is there.
    pub(super) async fn tell(&self, line: &str) {
        let (volume, here) = (self.listing.borrow().clone(), &self.agent.machine.name);
        let message = shorten(&format!("{here}: {line}"));
        let speaks = |volume: &Arc<Volume>| {
            let is_deleted = volume.metadata.deletion_timestamp.is_some();
            volume.folder().is_some_and(|(folder, is)| here == if is_deleted { &is.node } else { &folder.node })
        };
        if let Some(volume) = volume.filter(speaks).filter(|volume| volume.status.message != message) {
            let _ = self.report(&volume, json!({"message": message})).await;
        }
    }
}
