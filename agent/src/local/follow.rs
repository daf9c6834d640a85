//! Gives each folder that is listed, or is here, a reconciler.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use orch_api::Uid;
use tokio::sync::watch;

use super::node::{LocalVolumes, folder_id};
use super::reconciler;
use crate::spawner::Spawner;

/// Never returns.
pub(crate) async fn follow(volumes: Arc<LocalVolumes>, spawner: Spawner) {
    let mut listed = volumes.listing.listed.subscribe();
    let mut reconcilers = HashMap::<Uid, watch::Sender<_>>::new();
    volumes.store.clear_erased().await;
    listed.mark_changed();
    while listed.changed().await.is_ok() {
        if !volumes.listing.is_listed() {
            continue;
        }
        let mut wanted: HashMap<_, _> = volumes.store.ids().into_iter().map(|id| (id, None)).collect();
        wanted.extend(
            listed
                .borrow_and_update()
                .values()
                .filter_map(|one| Some((folder_id(one)?, Some(one.clone())))),
        );
        for id in reconcilers.keys() {
            wanted.entry(*id).or_default();
        }
        for (id, volume) in wanted {
            match reconcilers.entry(id) {
                Entry::Vacant(entry) => spawner.spawn(reconciler::run(
                    volumes.clone(),
                    id,
                    entry.insert(watch::Sender::new(volume)).subscribe(),
                )),
                Entry::Occupied(entry) => {
                    let is_gone = volume.is_none() && entry.get().borrow().is_none() && volumes.store.get(id).is_none();
                    entry
                        .get()
                        .send_if_modified(|known| std::mem::replace(known, volume.clone()) != volume);
                    if is_gone {
                        entry.remove();
                    }
                }
            }
        }
    }
}
