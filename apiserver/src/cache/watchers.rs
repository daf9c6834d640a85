//! Hands each change to the watchers that want it, without looking at the rest.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use orch_api::{FieldSelector, Kind, ResourceVersion, Text};
use orch_state::{Filter, Transition};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::queue::{Item, Queue};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bookmarks {
    Never,
    /// At the start and when idle.
    Sometimes,
    /// Also after each commit that the watcher saw part of.
    AfterOwnCommits,
    /// After every commit. Controllers wait for their copy to reach a version, whatever kinds changed in it.
    AfterAllCommits,
}

/// The changes that a filter could match: those of a kind, perhaps only with one name or indexed value.
#[derive(PartialEq, Eq, Hash)]
enum Topic {
    Kind(Kind),
    Name(Kind, Text),
    Indexed(Kind, Text),
    Commits,
}

impl Topic {
    fn of(filter: &Filter) -> Self {
        let indexed = filter
            .kind
            .info()
            .fields
            .first()
            .and_then(|field| filter.fields.pinned(field));
        match (indexed, filter.fields.pinned(FieldSelector::NAME)) {
            (Some(value), _) => Self::Indexed(filter.kind, value.into()),
            (None, Some(name)) => Self::Name(filter.kind, name.into()),
            (None, None) => Self::Kind(filter.kind),
        }
    }
}

struct Subscriber {
    filters: Vec<Filter>,
    bookmarks: Bookmarks,
    queue: Mutex<Queue>,
    wake: Notify,
}

impl Subscriber {
    fn topics(&self) -> impl Iterator<Item = Topic> {
        self.filters
            .iter()
            .map(Topic::of)
            .chain((self.bookmarks == Bookmarks::AfterAllCommits).then_some(Topic::Commits))
    }
}

type Subscribers = BTreeMap<u64, Arc<Subscriber>>;

#[derive(Default)]
pub(super) struct Watchers {
    by_topic: HashMap<Topic, Subscribers>,
    /// Those that were given something from the commit that is being applied.
    to_wake: Subscribers,
    next_id: u64,
    pub(super) dropped: u64,
}

impl Watchers {
    pub(super) fn deliver(&mut self, transition: &Transition) {
        let Transition { before, after, .. } = transition;
        let kind = after.kind;
        let indexed = kind.info().fields.first();
        let is = indexed.map(|field| after.field(field));
        let was = indexed
            .zip(before.as_ref())
            .map(|(field, before)| before.field(field))
            .filter(|was| Some(*was) != is);
        let by_value = [is, was]
            .into_iter()
            .flatten()
            .map(|value| Topic::Indexed(kind, value.into()));
        for topic in [Topic::Kind(kind), Topic::Name(kind, after.key.name.clone())]
            .into_iter()
            .chain(by_value)
        {
            for (id, subscriber) in self.by_topic.get(&topic).into_iter().flatten() {
                if let Some(item) = Item::of(transition, &subscriber.filters) {
                    self.dropped += u64::from(!subscriber.queue.lock().push(item));
                    self.to_wake.entry(*id).or_insert_with(|| subscriber.clone());
                }
            }
        }
    }

    pub(super) fn finish_commit(&mut self, through: ResourceVersion) {
        let mut to_wake = std::mem::take(&mut self.to_wake);
        to_wake.extend(
            self.by_topic
                .get(&Topic::Commits)
                .into_iter()
                .flatten()
                .map(|(id, one)| (*id, one.clone())),
        );
        for subscriber in to_wake.values() {
            if matches!(
                subscriber.bookmarks,
                Bookmarks::AfterOwnCommits | Bookmarks::AfterAllCommits
            ) {
                self.dropped += u64::from(!subscriber.queue.lock().push(Item::Bookmark(through)));
            }
            subscriber.wake.notify_one();
        }
    }

    pub(super) fn end_all(&mut self) {
        for subscriber in self.by_topic.values().flat_map(BTreeMap::values) {
            subscriber.queue.lock().end();
            subscriber.wake.notify_one();
        }
    }
}

/// The receiving end of a watch. It has at most one filter for each kind.
pub(crate) struct Watcher {
    id: u64,
    subscriber: Arc<Subscriber>,
    registry: Arc<Mutex<Watchers>>,
}

impl Watcher {
    const CHUNK_BYTES: usize = 128 << 10;

    pub(super) fn register(
        registry: &Arc<Mutex<Watchers>>,
        filters: Vec<Filter>,
        bookmarks: Bookmarks,
        backlog: VecDeque<Item>,
    ) -> Self {
        let subscriber = Arc::new(Subscriber {
            filters,
            bookmarks,
            queue: Mutex::new(Queue::new(backlog)),
            wake: Notify::new(),
        });
        let mut watchers = registry.lock();
        let id = watchers.next_id;
        watchers.next_id += 1;
        for topic in subscriber.topics() {
            watchers
                .by_topic
                .entry(topic)
                .or_default()
                .insert(id, subscriber.clone());
        }
        Self {
            id,
            subscriber,
            registry: registry.clone(),
        }
    }

    /// None once the watch has been ended. Cancel-safe.
    pub(crate) async fn next(&self) -> Option<Vec<Item>> {
        loop {
            let items = {
                let mut queue = self.subscriber.queue.lock();
                if queue.ended {
                    return None;
                }
                queue.take(Self::CHUNK_BYTES)
            };
            if !items.is_empty() {
                return Some(items);
            }
            self.subscriber.wake.notified().await;
        }
    }

    pub(super) fn bookmark(&self, version: ResourceVersion) {
        if self.subscriber.bookmarks != Bookmarks::Never {
            self.subscriber.queue.lock().push(Item::Bookmark(version));
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut watchers = self.registry.lock();
        for topic in self.subscriber.topics() {
            if let Some(subscribers) = watchers.by_topic.get_mut(&topic)
                && subscribers.remove(&self.id).is_some()
                && subscribers.is_empty()
            {
                watchers.by_topic.remove(&topic);
            }
        }
    }
}
