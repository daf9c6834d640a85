//! A watch of one kind that outlasts connections and credentials.

use std::time::Duration;

use orch_api::{Kind, ObjectKey, Reason, ResourceVersion, Status, Uid};
use orch_backoff::Backoff;
use orch_client::{Change, ClientError, Request, Response, Update};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::session::{REQUEST_TIMEOUT, Session, Sessions};

/// The server sends a bookmark at least every 30 s, so a longer silence is a dead stream.
const LONGEST_SILENCE: Duration = Duration::from_secs(75);

pub(crate) struct Watch {
    sessions: Sessions,
    cluster_id: Option<Uid>,
    /// The cluster that the updates are from.
    pub source: Uid,
    /// The clusters that a restore has put that one in the place of.
    pub replaced_clusters: Vec<Uid>,
    kind: Kind,
    path: String,
    labels: String,
    stream: Option<Response>,
    /// Unset until the whole state has been read.
    version: ResourceVersion,
    initial: Vec<Change>,
    backoff: Backoff,
    /// With a stream, when to give up on it; without, when to open one.
    next_deadline: Instant,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

pub(crate) fn log_if_unreadable(change: &Change) {
    if let Change::Unreadable(object, unknown) = change {
        let plural = object.kind().info().plural;
        let key = object.metadata().key();
        tracing::warn!("this agent cannot read {plural}/{key}, and leaves it as it is: {unknown}");
    }
}

impl Watch {
    /// `key` names an object, a namespace or everything.
    pub(crate) fn new(sessions: Sessions, kind: Kind, key: &ObjectKey) -> Self {
        Self {
            sessions,
            cluster_id: None,
            source: Uid::default(),
            replaced_clusters: Vec::new(),
            kind,
            path: kind.path(key),
            labels: String::new(),
            stream: None,
            version: ResourceVersion::default(),
            initial: Vec::new(),
            backoff: Backoff::new(Duration::from_millis(20), Duration::from_secs(2)),
            next_deadline: Instant::now(),
        }
    }

    pub(crate) fn labelled(self, selector: String) -> Self {
        Self {
            labels: selector,
            ..self
        }
    }

    /// While the agent belongs to another cluster, the watch is silent.
    pub(crate) fn only_in(self, cluster_id: Uid) -> Self {
        Self {
            cluster_id: Some(cluster_id),
            ..self
        }
    }

    /// The first update is a reset. After an error, call again: the watch backs off and resumes. Cancel-safe.
    pub(crate) async fn next(&mut self) -> Result<Update, ClientError> {
        loop {
            let outcome = self.read().await;
            if let Ok(Some(update)) = outcome {
                self.backoff.reset();
                return Ok(update);
            }
            self.stream = None;
            self.next_deadline = Instant::now() + self.backoff.next_delay();
            match outcome {
                Err(error) if error.reason() == Some(Reason::Expired) => self.version = ResourceVersion::default(),
                Err(error) => return Err(error),
                Ok(_) => {}
            }
        }
    }

    /// None if the agent is stopping.
    async fn open(&mut self) -> Result<Option<Response>, ClientError> {
        sleep_until(self.next_deadline).await;
        let wanted = self.cluster_id;
        let fits = |session: &Session| wanted.is_none_or(|id| id == session.cluster_id);
        let found = self
            .sessions
            .wait_for(|session| session.as_ref().is_some_and(fits))
            .await
            .map(|one| one.clone());
        let Ok(Some(session)) = found else { return Ok(None) };
        self.replaced_clusters = session.replaced_clusters;
        if std::mem::replace(&mut self.source, session.cluster_id) != session.cluster_id {
            self.version = ResourceVersion::default();
        }
        let request = Request::get(&self.path)
            .query("watch", true)
            .query("allowWatchBookmarks", true);
        let request = request.query("labelSelector", &self.labels).timeout(REQUEST_TIMEOUT);
        let request = if self.version.is_unset() {
            request
                .query("sendInitialEvents", true)
                .query("resourceVersionMatch", "NotOlderThan")
        } else {
            request.query("resourceVersion", self.version)
        };
        session.client.send(request).await.map(Some)
    }

    /// None when the stream ends.
    async fn read(&mut self) -> Result<Option<Update>, ClientError> {
        if self.stream.is_none() {
            self.stream = Box::pin(self.open()).await?;
            self.initial.clear();
            self.next_deadline = Instant::now() + LONGEST_SILENCE;
        }
        let Some(stream) = &mut self.stream else {
            return Ok(None);
        };
        // The parser's own message might quote a secret.
        let malformed = |_| ClientError::Malformed("a line of a watch is unreadable".into());
        while let Some(text) = timeout_at(self.next_deadline, stream.line())
            .await
            .unwrap_or(Ok(None))?
        {
            self.next_deadline = Instant::now() + LONGEST_SILENCE;
            let Line { r#type, object } = serde_json::from_slice(&text).map_err(malformed)?;
            if r#type == "ERROR" {
                return Err(serde_json::from_str::<Status>(object.get()).map_err(malformed)?.into());
            }
            let change = Change::read(r#type, self.kind, object.get()).map_err(malformed)?;
            let version = change.object().metadata().resource_version;
            let reset = self.version.is_unset();
            log_if_unreadable(&change);
            let changes = match (r#type == "BOOKMARK", reset) {
                (true, true) => std::mem::take(&mut self.initial),
                (false, false) => vec![change],
                (true, false) => {
                    self.version = version;
                    continue;
                }
                (false, true) => {
                    self.initial.push(change);
                    continue;
                }
            };
            self.version = version;
            return Ok(Some(Update {
                reset,
                changes,
                version,
                ..Update::default()
            }));
        }
        Ok(None)
    }
}
