//! Secrets, config maps and services. Each is watched once for the whole agent, for as long as a task reads it.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use orch_agent_core::inputs::SteadyInstances;
use orch_api::{Endpoint, Input, Kind, Object, ObjectKey, Uid};
use orch_client::{Change, Update};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, sleep_until};

use crate::clock::{instant_of, monotonic};
use crate::discovery::{Catalog, Instance};
use crate::session::Sessions;
use crate::spawner::Spawner;
use crate::watching::Watch;

/// A server allows a node 1,024 streams. Even with those of a dead connection counted, its feed and calls must fit.
const MOST_WATCHES: usize = 480;
/// So that what has been learnt of its instances outlasts the restart of its only reader.
const SERVICE_KEPT_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SourceKind {
    Secret,
    ConfigMap,
    Service,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Source {
    pub cluster_id: Uid,
    pub kind: SourceKind,
    pub key: ObjectKey,
}

pub(super) type Data = BTreeMap<String, Vec<u8>>;

#[derive(Clone, PartialEq)]
pub(super) enum Content {
    Absent,
    Data(Arc<Data>, Input),
    /// `steady` are those of the [`SteadyInstances`].
    Instances {
        healthy: Arc<[Instance]>,
        steady: Arc<[Instance]>,
    },
}

#[derive(Clone, PartialEq)]
pub(super) enum Reading {
    Loading,
    /// It has never been read, and is being tried again.
    Failed(String),
    /// The API's last answer, which stands while the API is away.
    Known(Content),
}

pub(crate) struct Sources {
    subscriptions: Mutex<HashMap<Source, watch::Sender<Reading>>>,
    watches: Semaphore,
    sessions: Sessions,
    spawner: Spawner,
}

impl SourceKind {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Secret => "secret",
            Self::ConfigMap => "config map",
            Self::Service => "service",
        }
    }
}

impl Sources {
    pub(crate) fn new(sessions: Sessions, spawner: Spawner) -> Self {
        Self {
            subscriptions: Mutex::default(),
            watches: Semaphore::new(MOST_WATCHES),
            sessions,
            spawner,
        }
    }

    /// The source is watched until the last receiver is dropped.
    pub(super) fn subscribe(self: &Arc<Self>, source: &Source) -> watch::Receiver<Reading> {
        let mut subscriptions = self.subscriptions.lock();
        if let Some(sender) = subscriptions.get(source) {
            return sender.subscribe();
        }
        let (sender, receiver) = watch::channel(Reading::Loading);
        subscriptions.insert(source.clone(), sender.clone());
        self.spawner.spawn(keep(self.clone(), source.clone(), sender));
        receiver
    }
}

async fn keep(sources: Arc<Sources>, source: Source, sender: watch::Sender<Reading>) {
    let mut following = std::pin::pin!(follow(&sources, &source, &sender));
    loop {
        let unused = async {
            sender.closed().await;
            OptionFuture::from((source.kind == SourceKind::Service).then(|| sleep(SERVICE_KEPT_FOR))).await
        };
        tokio::select! {
            never = &mut following => match never {},
            _ = unused => {}
        }
        let mut subscriptions = sources.subscriptions.lock();
        if sender.is_closed() {
            subscriptions.remove(&source);
            return;
        }
    }
}

async fn follow(
    sources: &Sources,
    Source { cluster_id, kind, key }: &Source,
    sender: &watch::Sender<Reading>,
) -> Infallible {
    if sources.watches.available_permits() == 0 {
        let cause = format!("this node already watches {MOST_WATCHES} secrets, config maps and services");
        sender.send_replace(Reading::Failed(cause));
    }
    let _permit = sources.watches.acquire().await;
    let watch = match kind {
        SourceKind::Secret => Watch::new(sources.sessions.clone(), Kind::Secret, key),
        SourceKind::ConfigMap => Watch::new(sources.sessions.clone(), Kind::ConfigMap, key),
        SourceKind::Service => Watch::new(
            sources.sessions.clone(),
            Kind::Endpoint,
            &ObjectKey::new(&key.namespace, ""),
        )
        .labelled(Endpoint::service_label(&key.name)),
    };
    let mut watch = watch.only_in(*cluster_id);
    let mut catalog = Catalog::default();
    let mut steady_instances = SteadyInstances::default();
    let mut changes_at = None;
    loop {
        let news = tokio::select! {
            news = watch.next() => news,
            Some(()) = OptionFuture::from(changes_at.map(instant_of).map(sleep_until)) => Ok(Update::default()),
        };
        let reading = match news {
            Ok(update) if *kind == SourceKind::Service => {
                catalog.apply(update);
                let now = monotonic();
                let offers = catalog.offers(key);
                steady_instances.update(
                    offers
                        .map(|(name, instances)| (name.clone(), instances.cloned().collect()))
                        .collect(),
                    now,
                );
                changes_at = steady_instances.changes_at(now);
                let healthy = catalog.instances(key).cloned().collect();
                let steady = steady_instances.instances(now).cloned().collect();
                Some(Reading::Known(Content::Instances { healthy, steady }))
            }
            Ok(update) => content(update).map(Reading::Known),
            Err(_) if matches!(*sender.borrow(), Reading::Known(_)) => None,
            Err(error) => Some(Reading::Failed(error.to_string())),
        };
        if let Some(reading) = reading.filter(|reading| *reading != *sender.borrow()) {
            sender.send_replace(reading);
        }
    }
}

/// None if the update says nothing.
fn content(mut update: Update) -> Option<Content> {
    let input = update
        .changes
        .last()
        .map(Change::object)
        .map(|object| Input::of(object.kind(), object.metadata()));
    let data = match update.changes.pop() {
        Some(Change::Put(Object::Secret(secret))) => {
            secret.data.into_iter().map(|(key, value)| (key, value.0)).collect()
        }
        Some(Change::Put(Object::ConfigMap(map))) => {
            let text = map.data.into_iter().map(|(key, value)| (key, value.0.into_bytes()));
            text.chain(map.binary_data.into_iter().map(|(key, value)| (key, value.0)))
                .collect()
        }
        Some(Change::Unreadable(..)) => return None,
        Some(_) => return Some(Content::Absent),
        None => return update.reset.then_some(Content::Absent),
    };
    Some(Content::Data(Arc::new(data), input?))
}
