//! Before 3.4.42, 3.5.28 and 3.6.9, a member of etcd that was paused can answer a linearizable read from an old state.

use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;

use super::support::*;
use crate::backend::{Backend, Commit, Committed, Events, Limits, Pages, Reply, State};
use crate::version::Revision;
use crate::*;

super::contract!(
    a_stale_read_is_not_taken_for_a_restore,
    a_stale_read_does_not_confirm_what_another_remembers
);

/// A real back end, whose next read can be given an answer from before.
struct Lagging {
    real: Arc<dyn Backend>,
    next: Mutex<Option<State>>,
}

impl Backend for Lagging {
    fn limits(&self) -> Limits {
        self.real.limits()
    }

    fn state(&self) -> Reply<'_, State> {
        self.next
            .lock()
            .take()
            .map_or_else(|| self.real.state(), |old| async { Ok(old) }.boxed())
    }

    fn commit(&self, commit: Commit) -> Reply<'_, Committed> {
        self.real.commit(commit)
    }

    fn snapshot(&self, prefix: String) -> Reply<'_, (State, Pages)> {
        self.real.snapshot(prefix)
    }

    fn follow(&self, after: Revision) -> Events {
        self.real.follow(after)
    }

    fn compact(&self, through: Revision) -> Reply<'_, ()> {
        self.real.compact(through)
    }
}

async fn lagging(site: &Site) -> (Connection, Arc<Lagging>) {
    let Connection { backend, layout } = site.connect().await;
    let backend = Arc::new(Lagging {
        real: backend,
        next: Mutex::default(),
    });
    (
        Connection {
            backend: backend.clone(),
            layout,
        },
        backend,
    )
}

async fn a_stale_read_is_not_taken_for_a_restore(site: &Site) {
    let (connection, backend) = lagging(site).await;
    let store = connection.claim(FINGERPRINT).await.unwrap();
    let old = backend.real.state().await.unwrap();
    let written = set(&store, "a", "1").await;
    let latest = store.latest().await.unwrap();

    *backend.next.lock() = Some(old);
    assert_eq!(store.latest().await, Ok(latest));
    commit(&store, when("a", Some(written), [put("a", "2")])).await.unwrap();
}

async fn a_stale_read_does_not_confirm_what_another_remembers(site: &Site) {
    let (connection, backend) = lagging(site).await;
    let store = connection.claim(FINGERPRINT).await.unwrap();
    let peer = connection.claim(FINGERPRINT).await.unwrap();
    let old = backend.real.state().await.unwrap();
    let written = set(&peer, "a", "1").await;

    *backend.next.lock() = Some(old);
    assert_eq!(store.recall(written).await, Ok(false));
    assert_eq!(contents(&store).await, "a=1");

    let ahead = Version(store.latest().await.unwrap().0 + 1);
    assert_eq!(store.recall(ahead).await, Ok(true));
}
