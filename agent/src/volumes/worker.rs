//! Does all that this node does with one volume, one thing at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::shorten;
use orch_agent_core::volumes::{CallStep, CallTracker};
use orch_api::{CallOutcome, Kind, Uid, Volume, VolumeCall};
use orch_backoff::Backoff;
use orch_client::{ClientError, Request};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use super::calls::{Caller, Failure};
use super::node::Volumes;
use crate::causes::RetryLog;
use crate::session::{REQUEST_TIMEOUT, Session, Sessions};

/// How long a volume that the cluster has forgotten may delay a drain.
const STUCK_AFTER: Duration = Duration::from_secs(10);

/// The way to each worker that runs, by its volume.
pub(super) type Workers = Mutex<HashMap<Uid, watch::Sender<Option<Arc<Volume>>>>>;

struct Worker {
    volumes: Arc<Volumes>,
    sessions: Sessions,
    uid: Uid,
    calls: CallTracker,
    retry_log: RetryLog,
    /// Since when it has been unlisted and unused, and could not be cleared.
    failing_since: Option<Instant>,
}

/// `listing` has None while the cluster does not list the volume for this node.
pub(super) async fn run(
    volumes: Arc<Volumes>,
    sessions: Sessions,
    workers: Arc<Workers>,
    uid: Uid,
    mut listing: watch::Receiver<Option<Arc<Volume>>>,
) {
    let mut plugins = volumes.plugins.served.subscribe();
    let mut worker = Worker {
        volumes,
        sessions,
        uid,
        calls: CallTracker::default(),
        retry_log: RetryLog::default(),
        failing_since: None,
    };
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
    loop {
        let volume = listing.borrow_and_update().clone();
        plugins.mark_unchanged();
        let is_settled = Box::pin(worker.reconcile(volume.as_deref())).await;
        if is_settled {
            backoff.reset();
            // Under the lock, no news can come between this look and the end.
            let mut workers = workers.lock();
            if listing.borrow().is_none() && volume.is_none() {
                workers.remove(&uid);
                return;
            }
        }
        tokio::select! {
            Ok(()) = listing.changed() => {}
            Ok(()) = plugins.changed(), if !is_settled => {}
            () = tokio::time::sleep(backoff.next_delay()), if !is_settled => {}
            else => return,
        }
    }
}

impl Worker {
    /// False if something must be tried again.
    async fn reconcile(&mut self, volume: Option<&Volume>) -> bool {
        let Some(session) = self.sessions.borrow().clone() else {
            return false;
        };
        let cleared = self.clear_stale(volume, &session).await;
        match &cleared {
            Ok(()) => drop(self.retry_log.succeeded()),
            Err(failure) => self
                .retry_log
                .failed(&format!("clear the stale mounts of the volume {}", self.uid), failure),
        }
        let mounts = &self.volumes.mounts;
        let runs = |user: &Uid| self.volumes.table.lock().is_active(*user);
        let is_unused = || {
            mounts
                .get(self.uid)
                .is_some_and(|record| !record.targets.keys().any(runs))
        };
        let is_failing = cleared.is_err() && volume.is_none() && is_unused();
        self.failing_since = is_failing.then(|| self.failing_since.unwrap_or_else(Instant::now));
        mounts.set_stuck(
            self.uid,
            self.failing_since.is_some_and(|since| since.elapsed() >= STUCK_AFTER),
        );
        let Some((volume, step)) = volume.and_then(|one| Some((one, self.calls.next_step(session.node_uid, one)?)))
        else {
            return cleared.is_ok();
        };
        let answered = match step {
            CallStep::Make(call) => self.make(&session, volume, call, &cleared).await,
            CallStep::Report(outcome) => report(&session, volume, json!({"outcome": outcome})).await.map(drop),
        };
        if let Err(error) = &answered {
            tracing::debug!("cannot report on the volume {}: {error}", volume.metadata.key());
        }
        answered.is_ok() && cleared.is_ok()
    }

    /// Unmounts what the cluster no longer has on this node: after a forced detach, or a restore.
    async fn clear_stale(&self, volume: Option<&Volume>, session: &Session) -> Result<(), Failure> {
        let Some(mut record) = self.volumes.mounts.get(self.uid) else {
            return Ok(());
        };
        let caller = Caller {
            volumes: &self.volumes,
            session,
            deadline: Instant::now() + VolumeCall::TIMEOUT,
        };
        let stale = self
            .calls
            .stale_mounts(session.node_uid, volume, record.targets.keys().copied());
        for allocation in stale.targets {
            caller.unpublish(&mut record, allocation).await?;
        }
        if stale.must_unstage {
            caller.unstage(&mut record).await?;
        }
        Ok(())
    }

    async fn make(
        &mut self,
        session: &Session,
        volume: &Volume,
        call: &VolumeCall,
        cleared: &Result<(), Failure>,
    ) -> Result<(), ClientError> {
        let caller = Caller {
            volumes: &self.volumes,
            session,
            deadline: Instant::now() + VolumeCall::TIMEOUT,
        };
        let volume = report(session, volume, json!({"begun": true})).await?;
        let made = match cleared {
            Err(failure) if call.step.operation.is_local() => Err(failure.clone()),
            _ => caller.make(&volume, call).await,
        };
        let outcome = made.unwrap_or_else(|Failure { message, is_final }| CallOutcome {
            error: shorten(&message),
            is_final,
            ..CallOutcome::default()
        });
        self.calls.ended(call, outcome.clone());
        report(session, &volume, json!({"outcome": outcome})).await.map(drop)
    }
}

/// Fails if the volume has changed, so a call that was taken back is never begun.
async fn report(session: &Session, volume: &Volume, call: Value) -> Result<Volume, ClientError> {
    let patch = json!({"metadata": {"resourceVersion": volume.metadata.resource_version}, "status": {"call": call}});
    let request = Request::new(
        http::Method::PATCH,
        Kind::Volume.path(&volume.metadata.key()) + "/status",
    );
    session.ask(request.merge_patch(&patch).timeout(REQUEST_TIMEOUT)).await
}
