//! Local volumes: folders that this node keeps, each for one instance.
//!
//! - `store` has them on disk, each with a record that needs no word from the cluster.
//! - `keeper` makes, measures and erases one as its Volume says, and `lending` gives it to an allocation.
//! - `sending` and `receiving` are the two ends of a move. `archive` is what passes between them.
//! - `tree` walks a folder.

mod archive;
mod keeper;
mod lending;
mod receiving;
mod sending;
mod store;
mod tree;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::sync::Arc;

use orch_api::{HeldFolder, Uid, Volume};
use orch_client::ClientError;
use tokio::sync::watch;

pub(crate) use self::lending::{await_folder, link};
pub(crate) use self::sending::Sending;
pub(crate) use self::store::Store;
use crate::agent::Agent;

/// Keeps the Node well below the largest object. The rest are reported as these are listed.
const MOST_UNLISTED: usize = 500;

/// A Volume as the cluster lists it for this node. None if it does not.
type Listing = watch::Receiver<Option<Arc<Volume>>>;

#[derive(Debug, thiserror::Error)]
enum LocalError {
    #[error(transparent)]
    Disk(#[from] io::Error),
    #[error(transparent)]
    Api(#[from] ClientError),
    #[error("{0}")]
    Unmet(String),
}

fn folder_id(volume: &Volume) -> Option<Uid> {
    volume.folder().filter(|(folder, _)| folder.is_local()).map(|(folder, _)| folder.id)
}

fn listed(agent: &Agent, id: Uid) -> Option<Arc<Volume>> {
    agent.volumes.listed.borrow().values().find(|volume| folder_id(volume) == Some(id)).cloned()
}

/// Whether the allocation that last had a folder may still write to it.
fn is_in_use(agent: &Agent, user: Uid) -> bool {
    agent.ledger.book().finished(user).is_some_and(|finished| !finished.is_cancelled())
}

/// The folders here that the cluster is not known to have a record of, or has on another node though this copy is as
/// recent. Nothing erases these.
pub(crate) fn unlisted(agent: &Agent) -> Vec<HeldFolder> {
    let mut held = agent.local.whole();
    if agent.volumes.is_listed() {
        let listed = agent.volumes.listed.borrow();
        let known: HashMap<_, _> =
            listed.values().filter_map(|one| one.folder()).map(|(folder, is)| (folder.id, is)).collect();
        held.retain(|one| {
            known.get(&one.folder.id).is_none_or(|is| is.node != agent.machine.name && is.moves <= one.moves)
        });
    }
    held.truncate(MOST_UNLISTED);
    held
}

/// Gives each folder that is listed or held a keeper. Never returns.
pub(crate) async fn follow(agent: Arc<Agent>) {
    let (mut listed, mut keepers) = (agent.volumes.listed.subscribe(), HashMap::<Uid, watch::Sender<_>>::new());
    agent.local.clear_erased().await;
    listed.mark_changed();
    while listed.changed().await.is_ok() {
        if !agent.volumes.is_listed() {
            continue;
        }
        let mut wanted: HashMap<_, _> = agent.local.ids().into_iter().map(|id| (id, None)).collect();
        wanted.extend(listed.borrow_and_update().values().filter_map(|one| Some((folder_id(one)?, Some(one.clone())))));
        for id in keepers.keys() {
            wanted.entry(*id).or_default();
        }
        for (id, volume) in wanted {
            match keepers.entry(id) {
                Entry::Vacant(entry) => {
                    agent.spawn(keeper::run(agent.clone(), id, entry.insert(watch::Sender::new(volume)).subscribe()))
                }
                Entry::Occupied(entry) => {
                    let is_gone = volume.is_none() && entry.get().borrow().is_none() && agent.local.get(id).is_none();
                    entry.get().send_if_modified(|known| std::mem::replace(known, volume.clone()) != volume);
                    if is_gone {
                        entry.remove();
                    }
                }
            }
        }
    }
}
