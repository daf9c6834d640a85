//! Secrets, config maps and services. Each is watched once for the whole agent, for as long as a task reads it.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use orch_api::{Endpoint, Input, Kind, Object, ObjectKey, Uid};
use orch_client::{Change, Update};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::roster::Roster;
use crate::agent::Agent;
use crate::discovery::{Catalog, Instance};
use crate::watching::Watch;

/// A server allows a node 1,024 streams. Even with those of a dead connection counted, its feed and calls must fit.
const MOST_WATCHES: usize = 480;
/// So that what its roster has learnt outlasts the restart of its only reader.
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
    /// `steady` are those of the [`Roster`].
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
    /// The API's last word, which stands while the API is away.
    Known(Content),
}

pub(crate) struct Sources {
    held: Mutex<HashMap<Source, watch::Sender<Reading>>>,
    watches: Semaphore,
}

impl Default for Sources {
    fn default() -> Self {
        Self { held: Mutex::default(), watches: Semaphore::new(MOST_WATCHES) }
    }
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
    /// The source is watched until the last receiver is dropped.
    pub(super) fn hold(agent: &Arc<Agent>, source: &Source) -> watch::Receiver<Reading> {
        let mut held = agent.sources.held.lock();
        if let Some(sender) = held.get(source) {
            return sender.subscribe();
        }
        let (sender, receiver) = watch::channel(Reading::Loading);
        held.insert(source.clone(), sender.clone());
        agent.spawn(keep(agent.clone(), source.clone(), sender));
        receiver
    }
}

async fn keep(agent: Arc<Agent>, source: Source, sender: watch::Sender<Reading>) {
    let mut following = std::pin::pin!(follow(&agent, &source, &sender));
    loop {
        let unused = async {
            sender.closed().await;
            OptionFuture::from((source.kind == SourceKind::Service).then(|| sleep(SERVICE_KEPT_FOR))).await
        };
        tokio::select! {
            never = &mut following => match never {},
            _ = unused => {}
        }
        let mut held = agent.sources.held.lock();
        if sender.is_closed() {
            held.remove(&source);
            return;
        }
    }
}

async fn follow(
    agent: &Agent,
    Source { cluster_id, kind, key }: &Source,
    sender: &watch::Sender<Reading>,
) -> Infallible {
    if agent.sources.watches.available_permits() == 0 {
        let cause = format!("this node already watches {MOST_WATCHES} secrets, config maps and services");
        sender.send_replace(Reading::Failed(cause));
    }
    let _permit = agent.sources.watches.acquire().await;
    let watch = match kind {
        SourceKind::Secret => Watch::new(agent, Kind::Secret, key),
        SourceKind::ConfigMap => Watch::new(agent, Kind::ConfigMap, key),
        SourceKind::Service => Watch::new(agent, Kind::Endpoint, &ObjectKey::new(&key.namespace, ""))
            .labelled(Endpoint::service_label(&key.name)),
    };
    let (mut watch, mut catalog, mut roster) = (watch.only_in(*cluster_id), Catalog::default(), Roster::default());
    let mut changes_at = None;
    loop {
        let news = tokio::select! {
            news = watch.next() => news,
            Some(()) = OptionFuture::from(changes_at.map(sleep_until)) => Ok(Update::default()),
        };
        let reading = match news {
            Ok(update) if *kind == SourceKind::Service => {
                catalog.apply(update);
                let (now, offers) = (Instant::now(), catalog.offers(key));
                roster.update(
                    offers.map(|(name, instances)| (name.clone(), instances.cloned().collect())).collect(),
                    now,
                );
                changes_at = roster.changes_at(now);
                let (healthy, steady) =
                    (catalog.instances(key).cloned().collect(), roster.instances(now).cloned().collect());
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
    let input = update.changes.last().map(Change::object).map(|object| Input::of(object.kind(), object.metadata()));
    let data = match update.changes.pop() {
        Some(Change::Put(Object::Secret(secret))) => {
            secret.data.into_iter().map(|(key, value)| (key, value.0)).collect()
        }
        Some(Change::Put(Object::ConfigMap(map))) => {
            let text = map.data.into_iter().map(|(key, value)| (key, value.0.into_bytes()));
            text.chain(map.binary_data.into_iter().map(|(key, value)| (key, value.0))).collect()
        }
        Some(Change::Unreadable(..)) => return None,
        Some(_) => return Some(Content::Absent),
        None => return update.reset.then_some(Content::Absent),
    };
    Some(Content::Data(Arc::new(data), input?))
}
