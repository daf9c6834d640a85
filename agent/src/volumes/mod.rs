//! CSI on this node: its plugins, its mounts, and the calls that controllers ask it to make.
//!
//! - `plugins` probes the tasks that are plugins.
//! - `worker` looks after one volume: it clears stale mounts, and makes the volume's call through `calls`.
//! - `holdings` remembers, on disk, what may be mounted.

mod calls;
mod holdings;
mod plugins;
mod worker;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Kind, NodeStorage, Object, ObjectKey, Uid, Volume};
use orch_client::Change;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::holdings::Holdings;
use self::plugins::Served;
pub(crate) use self::plugins::probe;
use crate::agent::Agent;
use crate::error::Complaint;
use crate::watching::Watch;

/// A wait of a moment is not worth an event.
const BRIEF_WAIT: Duration = Duration::from_millis(500);

pub(crate) struct Volumes {
    root: PathBuf,
    boot: String,
    holdings: Holdings,
    /// By allocation and task.
    plugins: watch::Sender<BTreeMap<(Uid, usize), Served>>,
    /// The volumes that concern this node, as the cluster last showed them.
    pub listed: watch::Sender<HashMap<Uid, Arc<Volume>>>,
    workers: Mutex<HashMap<Uid, watch::Sender<Option<Arc<Volume>>>>>,
    /// Whether `listed` is all that the cluster has now.
    is_listed: watch::Sender<bool>,
    /// Signals that [`Self::storage`] may have changed.
    pub changes: watch::Sender<()>,
    /// A node that has no use for volumes does not watch them.
    needed: CancellationToken,
}

impl Volumes {
    pub(crate) fn open(root: PathBuf, boot: &str) -> std::io::Result<Self> {
        let (changes, needed) = (watch::Sender::default(), CancellationToken::new());
        let holdings = Holdings::open(&root, boot, changes.clone())?;
        if root.exists() {
            needed.cancel();
        }
        let (plugins, listed, is_listed, workers) = Default::default();
        Ok(Self { root, boot: boot.into(), holdings, plugins, listed, is_listed, workers, changes, needed })
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Has the node watch its Volumes from now on.
    pub(crate) fn watch(&self) {
        self.needed.cancel();
    }

    pub(crate) fn is_listed(&self) -> bool {
        *self.is_listed.borrow()
    }

    /// Reads the Volumes anew, as the cluster may be another one, or restored.
    pub(crate) fn list_again(&self) {
        self.is_listed.send_replace(false);
    }

    /// For the Node's status.
    pub(crate) fn storage(&self) -> NodeStorage {
        let plugins = self.plugins.borrow().values().map(|served| served.status.clone()).collect();
        let boot = if self.needed.is_cancelled() { self.boot.clone() } else { String::new() };
        NodeStorage { boot, plugins, volumes: self.holdings.shown(), unlisted_folders: Vec::new() }
    }

    /// Where the volume is mounted for the allocation. It needs no word from the cluster.
    pub(crate) fn published(&self, volume: &ObjectKey, allocation: Uid) -> Option<PathBuf> {
        self.holdings.published(volume, allocation)
    }

    /// Returns once the volume is mounted for the allocation, and meanwhile shows why it is not.
    pub(crate) async fn await_published(&self, volume: &ObjectKey, allocation: Uid, show: impl Fn(String)) {
        self.needed.cancel();
        let (mut changes, mut listed) = (self.changes(), self.listed.subscribe());
        let mut claims = listed.clone();
        let mounted = async {
            // A mount that an earlier agent left may have been taken away meanwhile, so the cluster must have listed it.
            let is_claimed =
                |one: &Arc<Volume>| one.metadata.key() == *volume && one.status.claim(allocation).is_some();
            while self.published(volume, allocation).is_none() || !claims.borrow_and_update().values().any(is_claimed) {
                tokio::select! {
                    _ = changes.changed() => {}
                    _ = claims.changed() => {}
                }
            }
        };
        let explaining = async {
            loop {
                tokio::time::sleep(BRIEF_WAIT).await;
                let message = {
                    let listed = listed.borrow_and_update();
                    listed.values().find(|one| one.metadata.key() == *volume).map(|one| one.status.message.clone())
                };
                let why = message.unwrap_or_else(|| "the node has not heard of a claim on it".into());
                show(format!("waiting for the volume {}: {why}", volume.name).trim_end_matches([':', ' ']).into());
                let _ = listed.changed().await;
            }
        };
        tokio::select! {
            () = mounted => {}
            () = explaining => {}
        }
    }
}

/// Gives each volume that is listed or held a worker. Never returns.
pub(crate) async fn follow(agent: Arc<Agent>) {
    let volumes = &agent.volumes;
    volumes.needed.cancelled().await;
    let (mut watch, mut complaint) = (Watch::new(&agent, Kind::Volume, &ObjectKey::default()), Complaint::default());
    let mut doubts = volumes.is_listed.subscribe();
    loop {
        let next = tokio::select! {
            biased;
            Ok(()) = doubts.changed() => {
                if !*doubts.borrow_and_update() {
                    watch = Watch::new(&agent, Kind::Volume, &ObjectKey::default());
                }
                continue;
            }
            next = watch.next() => next,
        };
        let update = match next {
            Ok(update) => update,
            Err(error) if error.is_transient() => continue,
            Err(error) => {
                complaint.raise("watch the node's volumes", &error);
                continue;
            }
        };
        let mut changed = if update.reset { volumes.holdings.uids() } else { Vec::new() };
        volumes.listed.send_modify(|listed| {
            if update.reset {
                changed.extend(std::mem::take(listed).into_keys());
                volumes.is_listed.send_replace(true);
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
        volumes.changes.send_replace(());
        for uid in changed {
            let volume = volumes.listed.borrow().get(&uid).cloned();
            let mut workers = volumes.workers.lock();
            if workers.get(&uid).is_none_or(|worker| worker.send(volume.clone()).is_err()) {
                let (sender, receiver) = watch::channel(volume);
                workers.insert(uid, sender);
                agent.spawn(worker::run(agent.clone(), uid, receiver));
            }
        }
    }
}
