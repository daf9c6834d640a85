//! A watch over several kinds that resumes by itself, and shows only whole commits.

use std::time::Duration;

use orch_api::wire::{Bookmark, FEED_PATH};
use orch_api::{Kind, Object, Reading, Reason, Release, ResourceVersion, Status, Unknown, V0_1};
use orch_backoff::Backoff;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::{Client, ClientError, Request, Response};

/// The server sends a bookmark at least every 30 s, so a longer silence is a dead stream.
const LONGEST_SILENCE: Duration = Duration::from_secs(75);

#[derive(Clone, Debug)]
pub enum Change {
    Put(Object),
    /// Holds the object's last state.
    Deleted(Object),
    /// It exists, but has a value that this build does not know. Defaults fill the gaps, so act neither on it nor
    /// on its word.
    Unreadable(Object, Unknown),
}

impl Change {
    /// From the `type` and the `object` of a line of a watch.
    pub fn read(r#type: &str, kind: Kind, json: &str) -> serde_json::Result<Self> {
        Ok(match kind.read(json.as_bytes())? {
            Reading { object, .. } if r#type == "DELETED" => Self::Deleted(object),
            Reading {
                object,
                unknown: Some(unknown @ Unknown::Value { .. }),
            } => Self::Unreadable(object, unknown),
            Reading { object, .. } => Self::Put(object),
        })
    }

    pub fn object(&self) -> &Object {
        let (Self::Put(object) | Self::Deleted(object) | Self::Unreadable(object, _)) = self;
        object
    }
}

/// Takes a copy of the cluster from one state that really existed to a later one.
#[derive(Clone, Debug, Default)]
pub struct Update {
    /// Forget everything first: `changes` is the whole state.
    pub reset: bool,
    pub changes: Vec<Change>,
    pub version: ResourceVersion,
    /// Nothing may be written that came after this. Only a feed tells.
    pub cluster_version: Release,
}

pub struct Feed {
    client: Client,
    resources: String,
    later: String,
    /// Some of `later` are kinds that an older server has, and leaves out.
    may_lack_objects: bool,
    cluster_version: Release,
    stream: Option<Response>,
    version: ResourceVersion,
    partial: Update,
    backoff: Backoff,
    /// With a stream, when to give up on it; without, when to open one.
    next_deadline: Instant,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    resource: Option<Kind>,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Feed {
    /// Follows every object of these kinds. A node's credential sees only its own Node and its own allocations.
    pub fn new(client: Client, kinds: &[Kind]) -> Self {
        // A server refuses a kind in `resources` that it does not know, or that no role names yet.
        let (resources, later): (Vec<_>, _) = kinds.iter().partition(|kind| kind.is_known_to(&V0_1));
        let plurals = |kinds: Vec<&Kind>| Vec::from_iter(kinds.iter().map(|kind| kind.info().plural)).join(",");
        Self {
            client,
            resources: plurals(resources),
            later: plurals(later),
            may_lack_objects: false,
            cluster_version: V0_1.clone(),
            stream: None,
            version: ResourceVersion::default(),
            partial: Update::default(),
            backoff: Backoff::new(Duration::from_millis(20), Duration::from_secs(1)),
            next_deadline: Instant::now(),
        }
    }

    /// Also follows these kinds, which are whole once the cluster's version is past the first release.
    pub fn also(mut self, kinds: &[Kind]) -> Self {
        for kind in kinds {
            self.later += &format!(",{}", kind.info().plural);
        }
        Self {
            may_lack_objects: !kinds.is_empty(),
            ..self
        }
    }

    /// The first update is a reset. After an error, call again: the feed backs off, resumes where it was, and
    /// says so with an update, even if nothing has changed. Cancel-safe.
    pub async fn next(&mut self) -> Result<Update, ClientError> {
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

    /// None when the stream ends.
    async fn read(&mut self) -> Result<Option<Update>, ClientError> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                sleep_until(self.next_deadline).await;
                let request = Request::get(FEED_PATH)
                    .query("resources", &self.resources)
                    .query("later", &self.later);
                let request = request
                    .query("resourceVersion", self.version)
                    .timeout(Duration::from_secs(10));
                let stream = self.client.send(request).await?;
                self.partial = Update {
                    reset: self.version.is_unset(),
                    ..Update::default()
                };
                self.next_deadline = Instant::now() + LONGEST_SILENCE;
                self.stream.insert(stream)
            }
        };
        let malformed = |error: &dyn std::error::Error| ClientError::Malformed(error.to_string());
        while let Some(text) = timeout_at(self.next_deadline, stream.line())
            .await
            .unwrap_or(Ok(None))?
        {
            self.next_deadline = Instant::now() + LONGEST_SILENCE;
            let text = str::from_utf8(&text).map_err(|error| malformed(&error))?;
            let line: Line = serde_json::from_str(text).map_err(|error| malformed(&error))?;
            let json = line.object.get();
            match (line.r#type, line.resource) {
                ("BOOKMARK", _) => {
                    let bookmark: Bookmark = serde_json::from_str(json).map_err(|error| malformed(&error))?;
                    self.version = bookmark.metadata.resource_version;
                    let cluster_version = bookmark.cluster_version.unwrap_or_else(|| V0_1.clone());
                    let was = std::mem::replace(&mut self.cluster_version, cluster_version.clone());
                    if self.may_lack_objects && was != cluster_version && !self.partial.reset {
                        self.version = ResourceVersion::default();
                        return Ok(None);
                    }
                    return Ok(Some(Update {
                        version: self.version,
                        cluster_version,
                        ..std::mem::take(&mut self.partial)
                    }));
                }
                (r#type, Some(kind)) => {
                    self.partial
                        .changes
                        .push(Change::read(r#type, kind, json).map_err(|error| malformed(&error))?);
                }
                (_, None) => {
                    return Err(serde_json::from_str::<Status>(json)
                        .map_err(|error| malformed(&error))?
                        .into());
                }
            }
        }
        Ok(None)
    }
}
