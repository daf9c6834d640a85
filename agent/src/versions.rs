//! Job versions: each is fetched once, and kept while an allocation uses it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::{Fetch, Version, VersionKey};
use orch_api::{JobVersion, Kind, Resource};
use orch_backoff::Backoff;
use orch_client::{ClientError, Request};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::session::{REQUEST_TIMEOUT, Session, Sessions};
use crate::spawner::Spawner;

pub(crate) struct Versions {
    fetches: Mutex<HashMap<VersionKey, watch::Sender<Fetch>>>,
    sessions: Sessions,
    spawner: Spawner,
}

impl Versions {
    pub(crate) fn new(sessions: Sessions, spawner: Spawner) -> Self {
        Self {
            fetches: Mutex::default(),
            sessions,
            spawner,
        }
    }

    /// None unless it is in use, and has been fetched.
    pub(crate) fn get(&self, key: &VersionKey) -> Option<Arc<Version>> {
        if let Fetch::Done(version) = &*self.fetches.lock().get(key)?.borrow() {
            Some(version.clone())
        } else {
            None
        }
    }

    /// The version stays in memory until the last receiver is dropped. With `known`, nothing is fetched.
    pub(crate) fn subscribe(self: &Arc<Self>, key: &VersionKey, known: Option<Arc<Version>>) -> watch::Receiver<Fetch> {
        let mut fetches = self.fetches.lock();
        if let Some(sender) = fetches.get(key) {
            return sender.subscribe();
        }
        let (sender, receiver) = watch::channel(known.map_or(Fetch::UnderWay, Fetch::Done));
        fetches.insert(key.clone(), sender.clone());
        self.spawner.spawn(self.clone().keep(key.clone(), sender));
        receiver
    }

    async fn keep(self: Arc<Self>, key: VersionKey, sender: watch::Sender<Fetch>) {
        loop {
            tokio::select! {
                // Boxed, so that a version at rest does not take the memory of a request.
                () = Box::pin(fetch_until_done(self.sessions.clone(), &key, &sender)) => sender.closed().await,
                () = sender.closed() => {}
            }
            let mut fetches = self.fetches.lock();
            if sender.is_closed() {
                fetches.remove(&key);
                return;
            }
        }
    }
}

async fn fetch_until_done(mut sessions: Sessions, key: &VersionKey, sender: &watch::Sender<Fetch>) {
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(2));
    while !matches!(*sender.borrow(), Fetch::Done(_)) {
        let of_its_cluster =
            |session: &Option<Session>| session.as_ref().is_some_and(|s| s.cluster_id == key.cluster_id);
        let session = sessions
            .wait_for(of_its_cluster)
            .await
            .ok()
            .and_then(|session| session.clone());
        let Some(session) = session else { return };
        match fetch(&session, key).await {
            Ok(version) => drop(sender.send_replace(Fetch::Done(Arc::new(version)))),
            Err(error) => {
                sender.send_replace(Fetch::Failed(format!(
                    "cannot fetch the job version {}: {error}",
                    key.object
                )));
                backoff.wait().await;
            }
        }
    }
}

async fn fetch(session: &Session, key: &VersionKey) -> Result<Version, ClientError> {
    let request = Request::get(Kind::JobVersion.path(&key.object)).timeout(REQUEST_TIMEOUT);
    let json: Box<serde_json::value::RawValue> = session.ask(request).await?;
    let version =
        JobVersion::from_json(json.get().as_bytes()).map_err(|error| ClientError::Malformed(error.to_string()))?;
    Ok(Version {
        key: key.clone(),
        spec: version.spec.template,
    })
}
