//! The one copy of the store that every read, list and watch is served from.

mod follower;
mod network;
mod pages;
mod proxies;
mod queue;
mod watchers;

use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) use follower::{follow, load};
use network::{Followers, NetworkFollower};
use orch_api::{CredentialsStatus, NodeName, Reason, ResourceVersion, Status};
use orch_state::{Filter, State, StoredChange, Transition};
pub(crate) use pages::{Page, Position};
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use proxies::{Proxies, ProxyFollower};
pub(crate) use queue::{EventType, Item};
use tokio::sync::watch;
use watchers::Watchers;
pub(crate) use watchers::{Bookmarks, Watcher};

/// How much of the past a watch can resume from.
const HISTORY_BYTES: usize = 8 << 20;

/// Where a watch begins.
pub(crate) enum Start {
    /// With every object that matches now.
    Everything,
    After(ResourceVersion),
    Now,
}

#[derive(Default)]
struct History {
    transitions: VecDeque<Transition>,
    bytes: usize,
    /// Every change after this is here.
    complete_after: ResourceVersion,
}

impl History {
    fn push(&mut self, transition: Transition) {
        self.bytes += transition.after.json.len();
        self.transitions.push_back(transition);
        while self.bytes > HISTORY_BYTES
            && let Some(oldest) = self.transitions.pop_front()
        {
            self.bytes -= oldest.after.json.len();
            self.complete_after = oldest.after.version;
        }
    }
}

/// The locks are taken in the order of the fields.
#[derive(Default)]
pub(crate) struct Cache {
    state: RwLock<State>,
    history: Mutex<History>,
    watchers: Arc<Mutex<Watchers>>,
    network: Arc<Mutex<Followers>>,
    proxies: Arc<Mutex<Proxies>>,
    version: watch::Sender<ResourceVersion>,
    credentials: watch::Sender<CredentialsStatus>,
}

impl Cache {
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read()
    }

    pub(crate) async fn reach(&self, version: ResourceVersion) {
        // The sender lives as long as `self`, so this cannot fail.
        drop(self.version.subscribe().wait_for(|reached| *reached >= version).await);
    }

    /// What the state says of them, for those who may be holding its lock.
    pub(crate) fn credentials(&self) -> watch::Receiver<CredentialsStatus> {
        self.credentials.subscribe()
    }

    fn publish_credentials(&self, state: &State) {
        if *self.credentials.borrow() != state.credentials {
            self.credentials.send_replace(state.credentials.clone());
        }
    }

    fn apply(&self, changes: Vec<StoredChange>, through: ResourceVersion) {
        let mut state = self.state.write();
        let mut history = self.history.lock();
        let mut watchers = self.watchers.lock();
        let mut network = self.network.lock();
        let mut proxies = self.proxies.lock();
        for change in changes {
            if let Some(transition) = state.apply(change) {
                watchers.deliver(&transition);
                network.apply(&state, &transition);
                proxies.apply(&state, &transition);
                history.push(transition);
            }
        }
        network.finish_commit();
        proxies.finish_commit();
        state.version = through;
        watchers.finish_commit(through);
        self.publish_credentials(&state);
        self.version.send_replace(through);
    }

    /// Starts again from a fresh scan. Watchers have missed changes, so they must list again.
    fn replace(&self, fresh: State) {
        let mut state = self.state.write();
        *self.history.lock() = History {
            complete_after: fresh.version,
            ..History::default()
        };
        self.end_watches();
        self.publish_credentials(&fresh);
        self.version.send_replace(fresh.version);
        *state = fresh;
    }

    pub(crate) fn end_watches(&self) {
        self.watchers.lock().end_all();
        *self.network.lock() = Followers::default();
        *self.proxies.lock() = Proxies::default();
    }

    pub(crate) fn follow_network(&self, node: NodeName) -> NetworkFollower {
        NetworkFollower::register(&self.network, &self.state.read(), node)
    }

    pub(crate) fn follow_routes(&self) -> ProxyFollower {
        ProxyFollower::register(&self.proxies, &self.state.read())
    }

    pub(crate) fn proxies(&self) -> MutexGuard<'_, Proxies> {
        self.proxies.lock()
    }

    pub(crate) fn watch(&self, filters: Vec<Filter>, start: Start, bookmarks: Bookmarks) -> Result<Watcher, Status> {
        let state = self.state.read();
        let mut backlog = VecDeque::new();
        match start {
            Start::Everything => {
                let entries = filters.iter().flat_map(|filter| state.select(filter));
                backlog.extend(entries.map(|entry| Item::Event(EventType::Added, entry.clone())));
            }
            Start::After(version) => {
                let history = self.history.lock();
                if !(history.complete_after..=state.version).contains(&version) {
                    return Err(Status::new(
                        Reason::Expired,
                        format!("the history after {version} is not kept; list again"),
                    ));
                }
                let first = history
                    .transitions
                    .partition_point(|transition| transition.after.version <= version);
                backlog.extend(
                    history
                        .transitions
                        .range(first..)
                        .filter_map(|transition| Item::of(transition, &filters)),
                );
            }
            Start::Now => {}
        }
        if bookmarks != Bookmarks::Never {
            backlog.push_back(Item::Bookmark(state.version));
        }
        Ok(Watcher::register(&self.watchers, filters, bookmarks, backlog))
    }

    /// Tells an idle watcher how far the cache has come, so that it can resume from there.
    pub(crate) fn bookmark(&self, watcher: &Watcher) {
        let state = self.state.read();
        watcher.bookmark(state.version);
    }

    /// How many watches were ended for being slow.
    pub(crate) fn dropped_watches(&self) -> u64 {
        self.watchers.lock().dropped
    }
}
