//! Watches of one kind, and the feed, which is one watch over several.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use futures::stream;
use orch_api::wire::{Bookmark, BookmarkMetadata};
use orch_api::{FieldSelector, Identity, Kind, ObjectKey, Release, ResourceVersion, Status, Verb};
use orch_authorization::{Access, Audience};
use orch_state::Filter;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::view::View;
use crate::cache::{Bookmarks, EventType, Item, Start, Watcher};
use crate::reader::Reader;
use crate::request::{Caller, Query, RequestContext, Target};
use crate::response::{Reply, streamed};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(20);
const LONGEST_TIMEOUT_SECONDS: u64 = 365 * 86_400;

struct Stream {
    reader: Arc<Reader>,
    caller: Caller,
    audience: Audience,
    kinds: Vec<Kind>,
    /// Kinds that a feed will have once the cluster's version does.
    later: Vec<Kind>,
    /// What the path or the field selector names; empty for a feed.
    key: ObjectKey,
    /// None for a feed.
    view: Option<View>,
    /// The first bookmark ends the initial events, and the caller asked to be told.
    announce_initial_end: bool,
    ends_at: Instant,
}

pub(crate) async fn watch(State(reader): State<Arc<Reader>>, context: RequestContext, target: Target) -> Reply {
    let query = &context.query;
    let asked_initial = match query.text("sendInitialEvents") {
        "" => None,
        _ => Some(query.flag("sendInitialEvents")?),
    };
    let start = match (asked_initial, resume_from(query)?) {
        (Some(true), _) | (None, None) => Start::Everything,
        (_, Some(version)) => Start::After(version),
        (Some(false), None) => Start::Now,
    };
    let view = Some(View::wanted(&reader.cache, &context, &target)?);
    let announce_initial_end = asked_initial == Some(true);
    let bookmarks = if announce_initial_end || query.flag("allowWatchBookmarks")? {
        Bookmarks::Sometimes
    } else {
        Bookmarks::Never
    };
    let filters = vec![context.filter(&target)?];
    let ends_at = deadline(query)?;
    reader.catch_up().await?;
    let pinned = |field| filters[0].fields.pinned(field).unwrap_or_default();
    let key = ObjectKey::new(pinned(FieldSelector::NAMESPACE), pinned(FieldSelector::NAME));
    let stream = Stream {
        audience: context.audience(),
        reader,
        caller: context.caller,
        kinds: vec![target.kind],
        later: Vec::new(),
        key,
        view,
        announce_initial_end,
        ends_at,
    };
    stream.open(filters, start, bookmarks).await
}

pub(crate) async fn feed(State(reader): State<Arc<Reader>>, context: RequestContext) -> Reply {
    let known = |plural| Kind::from_plural(plural).ok_or_else(|| Query::bad("resources", plural));
    let mut kinds = context
        .query
        .text("resources")
        .split(',')
        .map(known)
        .collect::<Result<Vec<_>, _>>()?;
    reader.catch_up().await?;
    let mut later: Vec<_> = context
        .query
        .text("later")
        .split(',')
        .filter_map(Kind::from_plural)
        .collect();
    kinds.extend(later.extract_if(.., |kind| kind.is_known_to(reader.state().cluster_version())));
    kinds.sort();
    kinds.dedup();
    let filters = kinds
        .iter()
        .map(|kind| Filter::all(*kind).visible_to(context.caller.identity()))
        .collect();
    let start = resume_from(&context.query)?.map_or(Start::Everything, Start::After);
    let is_node = matches!(context.caller.identity(), Identity::Node { .. });
    let bookmarks = if is_node {
        Bookmarks::AfterOwnCommits
    } else {
        Bookmarks::AfterAllCommits
    };
    let ends_at = deadline(&context.query)?;
    let stream = Stream {
        audience: context.audience(),
        reader,
        caller: context.caller,
        kinds,
        later,
        key: ObjectKey::default(),
        view: None,
        announce_initial_end: false,
        ends_at,
    };
    stream.open(filters, start, bookmarks).await
}

fn resume_from(query: &Query) -> Result<Option<ResourceVersion>, Status> {
    Ok(query
        .parsed::<ResourceVersion>("resourceVersion")?
        .filter(|version| !version.is_unset()))
}

fn deadline(query: &Query) -> Result<Instant, Status> {
    let seconds = query
        .parsed::<u64>("timeoutSeconds")?
        .filter(|seconds| (1..LONGEST_TIMEOUT_SECONDS).contains(seconds));
    Ok(Instant::now() + Duration::from_secs(seconds.unwrap_or(LONGEST_TIMEOUT_SECONDS)))
}

impl Stream {
    async fn open(self, filters: Vec<Filter>, start: Start, bookmarks: Bookmarks) -> Reply {
        self.authorize()?;
        let watcher = match self.reader.cache.watch(filters, start, bookmarks) {
            Ok(watcher) => watcher,
            Err(expired) => {
                let line = format!("{}\n", json!({"type": "ERROR", "object": expired}));
                return Ok(streamed(stream::iter([line.into_bytes()])));
            }
        };
        // Turning unready ends the watches that exist at that moment, and this one may have just missed it.
        self.reader.readiness.check()?;
        let chunks = stream::unfold((self, watcher), |(mut stream, watcher)| async move {
            stream
                .next_chunk(&watcher)
                .await
                .map(|chunk| (chunk, (stream, watcher)))
        });
        Ok(streamed(chunks))
    }

    fn authorize(&self) -> Result<(), Status> {
        let state = self.reader.state();
        let access = |kind| Access {
            verb: Verb::Watch,
            kind,
            subresource: "",
            key: &self.key,
        };
        for kind in &self.kinds {
            self.caller.authorize_in(&state, access(*kind))?;
        }
        Ok(())
    }

    async fn next_chunk(&mut self, watcher: &Watcher) -> Option<Vec<u8>> {
        while Instant::now() < self.ends_at {
            match timeout_at(self.ends_at.min(Instant::now() + BOOKMARK_INTERVAL), watcher.next()).await {
                Ok(items) => {
                    // A permission that is taken away ends the watches that rest on it.
                    self.authorize().ok()?;
                    let version = self.reader.state().cluster_version().clone();
                    // The client resumes from before the version advanced, and so misses nothing of those kinds.
                    if self.later.iter().any(|kind| kind.is_known_to(&version)) {
                        return None;
                    }
                    let mut chunk = Vec::new();
                    for item in &items? {
                        self.encode(item, &version, &mut chunk).ok()?;
                    }
                    return Some(chunk);
                }
                Err(_) => self.reader.cache.bookmark(watcher),
            }
        }
        None
    }

    fn encode(&mut self, item: &Item, cluster_version: &Release, out: &mut Vec<u8>) -> std::io::Result<()> {
        match item {
            Item::Event(r#type, entry) => {
                let r#type = match r#type {
                    EventType::Added => "ADDED",
                    EventType::Modified => "MODIFIED",
                    EventType::Deleted => "DELETED",
                };
                write!(out, r#"{{"type":"{type}","#)?;
                if self.view.is_none() {
                    write!(out, r#""resource":"{}","#, entry.kind.info().plural)?;
                }
                out.extend(br#""object":"#);
                let entry = self.audience.shown(entry);
                match &mut self.view {
                    Some(view) => view.one(&entry, out),
                    None => out.extend_from_slice(&entry.json),
                }
                writeln!(out, "}}")
            }
            Item::Bookmark(version) => {
                let cluster_version = self.view.is_none().then(|| cluster_version.clone());
                let mut object = json!(Bookmark {
                    metadata: BookmarkMetadata {
                        resource_version: *version
                    },
                    cluster_version
                });
                if let Some((api_version, kind)) = self.view.as_ref().map(View::type_names) {
                    object["apiVersion"] = api_version.into();
                    object["kind"] = kind.into();
                }
                if std::mem::take(&mut self.announce_initial_end) {
                    object["metadata"]["annotations"] = json!({"k8s.io/initial-events-end": "true"});
                }
                writeln!(out, r#"{{"type":"BOOKMARK","object":{object}}}"#)
            }
        }
    }
}
