//! Watches the Volumes that concern this node.

use std::sync::Arc;

use orch_api::{Kind, Object, ObjectKey};
use orch_client::Change;
use tokio::sync::watch;

use super::node::Volumes;
use super::worker::{self, Workers};
use crate::causes::RetryLog;
use crate::session::Sessions;
use crate::spawner::Spawner;
use crate::watching::Watch;

/// Gives each volume that is listed or mounted a worker. Never returns.
pub(crate) async fn follow(volumes: Arc<Volumes>, sessions: Sessions, spawner: Spawner) {
    let listing = &volumes.listing;
    let workers = Arc::new(Workers::default());
    listing.needed.cancelled().await;
    let mut watch = Watch::new(sessions.clone(), Kind::Volume, &ObjectKey::default());
    let mut retry_log = RetryLog::default();
    let mut doubts = listing.is_listed.subscribe();
    loop {
        let next = tokio::select! {
            biased;
            Ok(()) = doubts.changed() => {
                if !*doubts.borrow_and_update() {
                    watch = Watch::new(sessions.clone(), Kind::Volume, &ObjectKey::default());
                }
                continue;
            }
            next = watch.next() => next,
        };
        let update = match next {
            Ok(update) => update,
            Err(error) if error.is_transient() => continue,
            Err(error) => {
                retry_log.failed("watch the node's volumes", &error);
                continue;
            }
        };
        let mut changed = if update.reset {
            volumes.mounts.uids()
        } else {
            Vec::new()
        };
        listing.listed.send_modify(|listed| {
            if update.reset {
                changed.extend(std::mem::take(listed).into_keys());
                listing.is_listed.send_replace(true);
            }
            for change in update.changes {
                match change {
                    Change::Put(Object::Volume(volume)) => {
                        changed.push(volume.metadata.uid);
                        listed.insert(volume.metadata.uid, Arc::from(volume));
                    }
                    // Its worker is told nothing, and so unmounts nothing.
                    Change::Unreadable(object, _) => changed.retain(|uid| *uid != object.metadata().uid),
                    Change::Put(other) | Change::Deleted(other) => {
                        changed.push(other.metadata().uid);
                        listed.remove(&other.metadata().uid);
                    }
                }
            }
        });
        listing.changes.send_replace(());
        for uid in changed {
            let volume = listing.listed.borrow().get(&uid).cloned();
            let mut running = workers.lock();
            if running
                .get(&uid)
                .is_none_or(|worker| worker.send(volume.clone()).is_err())
            {
                let (sender, receiver) = watch::channel(volume);
                running.insert(uid, sender);
                spawner.spawn(worker::run(
                    volumes.clone(),
                    sessions.clone(),
                    workers.clone(),
                    uid,
                    receiver,
                ));
            }
        }
    }
}
