//! Follows a selection for as long as it takes, through restarts and failovers.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use orch_api::{ObjectKey, Reason, Status};
use orch_client::{ClientError, Response};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use crate::api::{Api, backoff, key_of, take_array, typed};
use crate::selection::{Form, Selection};
use crate::text;

/// A quiet watch is opened again after this long, in case it is quiet because it is dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(75);
/// A shorter outage is not worth a line on the user's screen.
const NOTICEABLE: Duration = Duration::from_secs(3);

pub(crate) struct Change {
    pub(crate) key: ObjectKey,
    /// The object or, for a table, its row.
    pub(crate) item: Value,
    pub(crate) is_deleted: bool,
}

pub(crate) struct Watch {
    api: Api,
    selection: Selection,
    form: Form,
    /// The selection as of the last change that was returned or queued.
    pub(crate) items: BTreeMap<ObjectKey, Value>,
    /// A table's column definitions.
    pub(crate) columns: Vec<Value>,
    /// None when the selection must be listed again.
    version: Option<String>,
    stream: Option<Response>,
    queued: VecDeque<Change>,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Value,
}

impl Watch {
    /// Lists the selection into `items`.
    pub(crate) async fn start(api: &Api, selection: &Selection, form: Form) -> Result<Self, ClientError> {
        let mut watch = Self {
            api: api.clone(),
            selection: selection.clone(),
            form,
            items: BTreeMap::new(),
            columns: Vec::new(),
            version: None,
            stream: None,
            queued: VecDeque::new(),
        };
        watch.list().await?;
        watch.queued.clear();
        Ok(watch)
    }

    /// The next change. Fails only for a reason that waiting will not cure. Cancel-safe.
    pub(crate) async fn next(&mut self) -> Result<Change, ClientError> {
        let mut backoff = backoff();
        let mut failing_since = None;
        let mut has_warned = false;
        loop {
            if let Some(change) = self.queued.pop_front() {
                return Ok(change);
            }
            match self.advance().await {
                Ok(true) => {
                    failing_since = None;
                    has_warned = false;
                    continue;
                }
                Ok(false) => {}
                Err(error) if error.reason() == Some(Reason::Expired) => self.version = None,
                Err(error) if error.is_transient() => {
                    if !has_warned && failing_since.get_or_insert(Instant::now()).elapsed() > NOTICEABLE {
                        text::note(format_args!("warning: {error}; still trying"));
                        has_warned = true;
                    }
                }
                Err(error) => return Err(error),
            }
            self.stream = None;
            backoff.wait().await;
        }
    }

    /// Lists, opens the stream or reads one event. False when the stream has ended.
    async fn advance(&mut self) -> Result<bool, ClientError> {
        let Some(version) = &self.version else {
            return self.list().await.map(|()| true);
        };
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                let request = self.selection.list_request(self.form).query("watch", true);
                let request = request
                    .query("allowWatchBookmarks", true)
                    .query("resourceVersion", version);
                self.stream.insert(self.api.client.send(request).await?)
            }
        };
        let Some(line) = tokio::time::timeout(LONGEST_SILENCE, stream.line())
            .await
            .unwrap_or(Ok(None))?
        else {
            return Ok(false);
        };
        let Event { r#type, mut object } =
            serde_json::from_slice(&line).map_err(|error| ClientError::Malformed(error.to_string()))?;
        if r#type == "ERROR" {
            let status = typed::<Status>(&object)?;
            // A login may have a newer token by now. If not, the next request is refused.
            return if status.reason == Reason::Unauthorized {
                Ok(false)
            } else {
                Err(status.into())
            };
        }
        let mut version = version_of(&object);
        let items = match self.form {
            _ if r#type == "BOOKMARK" => Vec::new(),
            Form::Table => take_array(&mut object, "rows"),
            Form::Objects => vec![object],
        };
        for item in items {
            version = version.or_else(|| version_of(self.object_of(&item)));
            self.record(item, r#type == "DELETED");
        }
        self.version = version.or(self.version.take());
        Ok(true)
    }

    /// Queues what differs from `items`, so that a gap in the history shows as the changes that bridge it.
    async fn list(&mut self) -> Result<(), ClientError> {
        let mut list: Value = self.api.json(|| self.selection.list_request(self.form)).await?;
        self.version = Some(version_of(&list).ok_or_else(|| ClientError::Malformed("a list has no version".into()))?);
        self.columns = take_array(&mut list, "columnDefinitions");
        let listed = take_array(&mut list, if self.form == Form::Table { "rows" } else { "items" });
        let mut before = std::mem::take(&mut self.items);
        for item in listed {
            let key = key_of(self.object_of(&item));
            if before
                .remove(&key)
                .is_some_and(|old| version_of(self.object_of(&old)) == version_of(self.object_of(&item)))
            {
                self.items.insert(key, item);
            } else {
                self.record(item, false);
            }
        }
        for item in before.into_values() {
            self.record(item, true);
        }
        Ok(())
    }

    fn record(&mut self, item: Value, is_deleted: bool) {
        let key = key_of(self.object_of(&item));
        if is_deleted {
            self.items.remove(&key);
        } else {
            self.items.insert(key.clone(), item.clone());
        }
        self.queued.push_back(Change { key, item, is_deleted });
    }

    fn object_of<'a>(&self, item: &'a Value) -> &'a Value {
        if self.form == Form::Table {
            &item["object"]
        } else {
            item
        }
    }
}

fn version_of(object: &Value) -> Option<String> {
    object["metadata"]["resourceVersion"]
        .as_str()
        .filter(|version| !version.is_empty())
        .map(String::from)
}
