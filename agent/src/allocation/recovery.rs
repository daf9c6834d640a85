//! Carries out the recovery of tasks that were found without a record, and then runs their allocation.

use std::sync::Arc;

use futures::future::{OptionFuture, join_all};
use orch_agent_core::{Fetch, FoundAttempt, Recovery, RecoveryAction, Started, task_of};
use orch_api::Time;
use tokio::sync::watch;

use super::executor::Executor;
use super::services::Services;
use crate::templates::erase_secrets;

pub(super) fn spawn(services: &Arc<Services>, recovery: Recovery) {
    let services = services.clone();
    let spawner = services.spawner_for(&recovery.assignment().key);
    spawner.clone().spawn(async move {
        if let Some(started) = Box::pin(recover(&services, recovery)).await {
            Executor::new(services, spawner, started).run().await;
        }
    });
}

async fn recover(services: &Services, mut recovery: Recovery) -> Option<Started> {
    let Services {
        table,
        drivers,
        folders,
        versions,
        ..
    } = services;
    let uid = recovery.assignment().uid;
    let mailbox = table.mailbox(uid)?;
    let mut version: Option<watch::Receiver<Fetch>> = None;
    loop {
        let cluster = recovery.view(&table.lock(), Time::now())?;
        let fetch = version
            .as_mut()
            .map_or(Fetch::UnderWay, |fetch| fetch.borrow_and_update().clone());
        let found = Vec::from_iter(recovery.attempts().iter().map(|attempt| FoundAttempt {
            attempt: drivers.refresh(attempt),
            status: services.attempt_status(attempt.id.clone()),
            has_folders: folders.is_intact(uid, task_of(&attempt.id)),
        }));
        for action in recovery.reconcile(cluster, fetch, &found, Time::now()) {
            match action {
                RecoveryAction::FetchVersion(key) => {
                    version = key.map(|key| versions.subscribe(&key, None));
                    mailbox.wake();
                }
                RecoveryAction::EraseSecrets(erasure) => drop(erase_secrets(folders, uid, erasure).await),
                RecoveryAction::RecordEvent {
                    r#type,
                    reason,
                    message,
                } => table.record_event(uid, r#type, reason, &message),
                RecoveryAction::Stop { attempts, pause } => {
                    join_all(attempts.iter().map(|(attempt, policy)| drivers.stop(attempt, *policy))).await;
                    tokio::time::sleep(pause).await;
                    mailbox.wake();
                }
                RecoveryAction::Run(started) => return Some(started),
            }
        }
        tokio::select! {
            () = mailbox.woken() => {}
            Some(Ok(())) = OptionFuture::from(version.as_mut().map(watch::Receiver::changed)) => {}
        }
    }
}
