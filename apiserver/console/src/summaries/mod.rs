//! What the lists and the overview show of each object, kept between requests.
//!
//! Open pages ask again every second, and decoding a large cluster takes longer than that.

mod kinds;

use std::collections::HashMap;
use std::sync::Arc;

use orch_api::{ObjectKey, Resource, Status, Uid};
use orch_state::Entry;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub(crate) use self::kinds::{AllocationSummary, JobSummary, NodeSummary, VolumeSummary};
use crate::context::internal;

/// One for each server. It is empty until someone opens the console.
#[derive(Default)]
pub struct SummaryCache {
    jobs: KindCache<JobSummary>,
    nodes: KindCache<NodeSummary>,
    allocations: KindCache<AllocationSummary>,
    volumes: KindCache<VolumeSummary>,
    workers: Workers,
}

struct Workers(Arc<Semaphore>);

impl Default for Workers {
    /// However many pages are open, they leave the other cores and threads to the API and the store.
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(2)))
    }
}

impl SummaryCache {
    /// For work that takes long enough to hold up heartbeats.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Status> {
        let permit = self.workers.0.clone().acquire_owned().await.map_err(internal)?;
        let work = move || {
            // The permit goes with the work, which does not end when the browser hangs up.
            let _permit = permit;
            work()
        };
        tokio::task::spawn_blocking(work).await.map_err(internal)
    }
}

pub(crate) trait Summary: Sized {
    type Of: Resource;

    fn of(object: Self::Of) -> Self;
    fn key(&self) -> &ObjectKey;
    fn cache(summaries: &SummaryCache) -> &KindCache<Self>;
}

/// By uid and resourceVersion.
pub(crate) struct KindCache<B>(Mutex<HashMap<(Uid, u64), Arc<B>>>);

impl<B> Default for KindCache<B> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<B: Summary> KindCache<B> {
    /// Decodes only what has changed, and forgets what is gone.
    pub(crate) fn refresh(&self, entries: impl FnOnce() -> Vec<Arc<Entry>>) -> Vec<Arc<B>> {
        let mut known = self.0.lock();
        let entries = entries();
        let id = |entry: &Entry| (entry.uid, entry.version.0);
        let mut summaries = Vec::with_capacity(entries.len());
        for entry in &entries {
            if let Some(summary) = known.get(&id(entry)) {
                summaries.push(summary.clone());
            } else if let Some(object) = entry.decoded() {
                let summary = Arc::new(B::of(object));
                known.insert(id(entry), summary.clone());
                summaries.push(summary);
            }
        }
        if known.len() > entries.len() + entries.len() / 4 {
            *known = entries
                .iter()
                .filter_map(|entry| known.remove_entry(&id(entry)))
                .collect();
        }
        summaries
    }
}

#[cfg(test)]
mod tests {
    use orch_api::{Kind, Node, ObjectMeta, ResourceVersion};
    use orch_state::{Filter, State, StoredChange};

    use super::*;

    #[test]
    fn only_what_changed_is_decoded_again_and_old_summaries_do_not_pile_up() {
        let mut state = State::default();
        let cache = KindCache::<NodeSummary>::default();
        let mut put = |name: &str, version| {
            let node = Node {
                metadata: ObjectMeta::named(ObjectKey::global(name)),
                ..Node::default()
            };
            let key = format!("nodes/{name}");
            let json = serde_json::to_vec(&node).unwrap();
            state.apply(StoredChange::decode(&key, Some(&json), ResourceVersion(version)).unwrap());
            cache.refresh(|| state.select(&Filter::all(Kind::Node)).cloned().collect())
        };
        put("a", 1);
        let first = put("b", 2);
        let last = (3..100).map(|version| put("b", version)).last().unwrap();
        assert!(Arc::ptr_eq(&first[0], &last[0]) && !Arc::ptr_eq(&first[1], &last[1]));
        assert_eq!(cache.0.lock().len(), 2);
    }
}
