//! Job versions: each is fetched once, and kept while an allocation holds it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{JobSpec, JobVersion, Kind, ObjectKey, ResourceVersion, Uid};
use orch_backoff::Backoff;
use orch_client::{ClientError, Request};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::agent::Agent;
use crate::cluster::{REQUEST_TIMEOUT, Session};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VersionKey {
    pub cluster_id: Uid,
    /// Of the full list after which the name was heard. A restore frees names for reuse, and forces a new list.
    pub listed_at: ResourceVersion,
    pub object: ObjectKey,
}

impl fmt::Display for VersionKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}@{}", self.cluster_id, self.object, self.listed_at)
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Version {
    pub key: VersionKey,
    pub spec: JobSpec,
}

#[derive(Clone)]
pub(crate) enum Fetch {
    UnderWay,
    /// It is being tried again.
    Failed(String),
    Done(Arc<Version>),
}

#[derive(Default)]
pub(crate) struct Versions(Mutex<HashMap<VersionKey, watch::Sender<Fetch>>>);

impl Versions {
    /// None unless it is held, and has been fetched.
    pub(crate) fn get(&self, key: &VersionKey) -> Option<Arc<Version>> {
        if let Fetch::Done(version) = &*self.0.lock().get(key)?.borrow() { Some(version.clone()) } else { None }
    }

    /// The version stays in memory until the last receiver is dropped. With `known`, nothing is fetched.
    pub(crate) fn hold(agent: &Arc<Agent>, key: &VersionKey, known: Option<Arc<Version>>) -> watch::Receiver<Fetch> {
        let mut held = agent.versions.0.lock();
        if let Some(sender) = held.get(key) {
            return sender.subscribe();
        }
        let (sender, receiver) = watch::channel(known.map_or(Fetch::UnderWay, Fetch::Done));
        held.insert(key.clone(), sender.clone());
        agent.spawn(keep(agent.clone(), key.clone(), sender));
        receiver
    }
}

async fn keep(agent: Arc<Agent>, key: VersionKey, sender: watch::Sender<Fetch>) {
    loop {
        tokio::select! {
            // Boxed, so that a version at rest does not hold the memory of a request.
            () = Box::pin(fetch_until_done(&agent, &key, &sender)) => sender.closed().await,
            () = sender.closed() => {}
        }
        let mut held = agent.versions.0.lock();
        if sender.is_closed() {
            held.remove(&key);
            return;
        }
    }
}

async fn fetch_until_done(agent: &Agent, key: &VersionKey, sender: &watch::Sender<Fetch>) {
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(2));
    let mut sessions = agent.session.subscribe();
    while !matches!(*sender.borrow(), Fetch::Done(_)) {
        let of_its_cluster =
            |session: &Option<Session>| session.as_ref().is_some_and(|s| s.cluster_id == key.cluster_id);
        let session = sessions.wait_for(of_its_cluster).await.ok().and_then(|session| session.clone());
        let Some(session) = session else { return };
        match fetch(&session, key).await {
            Ok(version) => drop(sender.send_replace(Fetch::Done(Arc::new(version)))),
            Err(error) => {
                sender.send_replace(Fetch::Failed(format!("cannot fetch the job version {}: {error}", key.object)));
                backoff.wait().await;
            }
        }
    }
}

async fn fetch(session: &Session, key: &VersionKey) -> Result<Version, ClientError> {
    let request = Request::get(Kind::JobVersion.path(&key.object)).timeout(REQUEST_TIMEOUT);
    let version: JobVersion = session.ask(request).await?;
    Ok(Version { key: key.clone(), spec: version.spec.template })
}
