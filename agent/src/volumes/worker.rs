//! Does all that this node does with one volume, one thing at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::shorten;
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
    /// The last call that was taken up, and how it ended.
    last: Option<(Uid, CallOutcome)>,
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
        last: None,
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
        let call = volume.and_then(|volume| Some((volume, volume.status.call.as_ref()?)));
        let is_open = |call: &VolumeCall| call.caller.uid == session.node_uid && call.outcome.is_none();
        let Some((volume, call)) = call.filter(|(_, call)| is_open(call)) else {
            return cleared.is_ok();
        };
        let answered = self.answer(&session, volume, call, &cleared).await;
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
        let status = volume.map(|volume| &volume.status);
        // The attachment does not yet show what the last call did.
        let call = status
            .and_then(|status| status.call.as_ref())
            .filter(|call| call.step.operation.is_local());
        // The stored call counts too, as an agent that has restarted no longer remembers making it.
        let is_ours = |call: &VolumeCall| call.begun && call.caller.uid == session.node_uid;
        let is_last = |call: &VolumeCall| self.last.as_ref().is_some_and(|(last, _)| call.id == *last);
        let is_staging = call.is_some_and(|call| is_ours(call) || is_last(call));
        let attachment = status.and_then(|status| status.attachment(session.node_uid));
        let is_kept = is_staging || attachment.is_some_and(|attachment| attachment.state.may_be_staged());
        for allocation in record.targets.clone().into_keys() {
            if !is_kept || status.is_none_or(|status| status.claim(allocation).is_none()) {
                caller.unpublish(&mut record, allocation).await?;
            }
        }
        if is_kept {
            Ok(())
        } else {
            caller.unstage(&mut record).await
        }
    }

    async fn answer(
        &mut self,
        session: &Session,
        volume: &Volume,
        call: &VolumeCall,
        cleared: &Result<(), Failure>,
    ) -> Result<(), ClientError> {
        let mut volume = volume.clone();
        let caller = Caller {
            volumes: &self.volumes,
            session,
            deadline: Instant::now() + VolumeCall::TIMEOUT,
        };
        let outcome = match &self.last {
            Some((id, outcome)) if *id == call.id => outcome.clone(),
            _ if call.begun => CallOutcome {
                error: "the agent was interrupted".into(),
                ..CallOutcome::default()
            },
            _ => {
                volume = report(session, &volume, json!({"begun": true})).await?;
                let made = match cleared {
                    Err(failure) if call.step.operation.is_local() => Err(failure.clone()),
                    _ => caller.make(&volume, call).await,
                };
                made.unwrap_or_else(|Failure { message, is_final }| CallOutcome {
                    error: shorten(&message),
                    is_final,
                    ..CallOutcome::default()
                })
            }
        };
        self.last = Some((call.id, outcome.clone()));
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
