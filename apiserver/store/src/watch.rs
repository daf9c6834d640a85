use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream, stream::BoxStream};
use tokio::time::{sleep, timeout};

use crate::backend::{Event, Events};
use crate::epoch::Epoch;
use crate::tracker::Tracker;
use crate::version::Positions;
use crate::{StoreError, Version, envelope};

/// How often a silent watch compares itself with what the rest of the process has seen.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long a watch may be both behind and silent. It doubles with each reopening, so a slow catch-up can finish.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const MAX_PATIENCE: Duration = Duration::from_secs(30);
const REOPEN_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub key: String,
    /// `None` if the key was deleted.
    pub value: Option<Bytes>,
    pub version: Version,
}

/// Whole commits, in order. `changes` may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Changes {
    pub changes: Vec<Change>,
    /// Every change up to this version has now been delivered.
    pub through: Version,
}

pub struct Watch {
    /// The stream owns whatever step is under way, which is what makes `next` cancel-safe.
    steps: BoxStream<'static, Result<Changes, StoreError>>,
    ending: StoreError,
}

impl Watch {
    pub(crate) fn new(tracker: Tracker, after: Version) -> Self {
        let cursor = Cursor {
            tracker,
            through: after,
            source: None,
            patience: FIRST_PATIENCE,
        };
        let steps = stream::try_unfold(cursor, |mut cursor| async {
            Ok(Some((cursor.advance().await?, cursor)))
        });
        Self {
            steps: steps.fuse().boxed(),
            ending: StoreError::Replaced,
        }
    }

    /// Waits for the next commits, through any outage. Cancel-safe.
    ///
    /// It fails only with `Compacted` or `Replaced`. Both are final, and mean "scan again".
    pub async fn next(&mut self) -> Result<Changes, StoreError> {
        match self.steps.next().await {
            Some(step) => step.inspect_err(|error| self.ending = error.clone()),
            None => Err(self.ending.clone()),
        }
    }
}

struct Cursor {
    tracker: Tracker,
    through: Version,
    source: Option<(Arc<Epoch>, Events)>,
    patience: Duration,
}

impl Cursor {
    async fn advance(&mut self) -> Result<Changes, StoreError> {
        loop {
            let (epoch, mut events) = match self.source.take() {
                Some(source) => source,
                None => self.open().await?,
            };
            let Some(batch) = self.receive(&epoch, &mut events).await? else {
                sleep(REOPEN_PAUSE).await;
                continue;
            };
            let changes = self.translate(&epoch, batch);
            self.source = Some((epoch, events));
            return changes;
        }
    }

    /// Reads first, because a restored etcd would accept the old revision and silently skip to it.
    async fn open(&mut self) -> Result<(Arc<Epoch>, Events), StoreError> {
        let (epoch, head) = loop {
            match self.tracker.read().await {
                Ok(reading) => break reading,
                Err(StoreError::Unavailable(_)) => sleep(REOPEN_PAUSE).await,
                // The scan that follows reports what is wrong.
                Err(_) => return Err(StoreError::Replaced),
            }
        };
        if self.through > epoch.end_of(head) {
            return Err(StoreError::Replaced);
        }
        let revision = epoch.completed_by(self.through).ok_or(StoreError::Replaced)?;
        Ok((epoch, self.tracker.backend.follow(revision)))
    }

    /// The next batch, or `None` if the stream has to be opened again.
    async fn receive(&mut self, epoch: &Arc<Epoch>, events: &mut Events) -> Result<Option<Vec<Event>>, StoreError> {
        let mut behind_for = Duration::ZERO;
        while behind_for <= self.patience {
            let received = timeout(CHECK_INTERVAL, events.next()).await;
            if !Arc::ptr_eq(epoch, &self.tracker.epoch()) {
                return Err(StoreError::Replaced);
            }
            match received {
                Ok(Some(Ok(batch))) => {
                    self.patience = FIRST_PATIENCE;
                    return Ok(Some(batch));
                }
                Ok(Some(Err(StoreError::Compacted))) => return Err(StoreError::Compacted),
                Ok(Some(Err(error))) => {
                    tracing::debug!(%error, "reopening the store's watch");
                    return Ok(None);
                }
                Ok(None) => return Ok(None),
                Err(_) if epoch.end_of(epoch.highest_head()) > self.through => behind_for += CHECK_INTERVAL,
                Err(_) => {}
            }
        }
        tracing::warn!(?behind_for, "the store's watch is behind and silent; reopening it");
        self.patience = MAX_PATIENCE.min(self.patience * 2);
        Ok(None)
    }

    fn translate(&mut self, epoch: &Epoch, batch: Vec<Event>) -> Result<Changes, StoreError> {
        let mut changes = Vec::with_capacity(batch.len());
        let mut current = 0;
        let mut positions = Positions::default();
        let after = self.through;
        for Event {
            mut key,
            value,
            revision,
        } in batch
        {
            if revision != current {
                current = revision;
                positions = Positions::default();
            }
            if key.starts_with(&epoch.data_prefix) {
                let opened = value.map(|stored| envelope::open(&key, &stored)).transpose();
                let (position, value) = match opened {
                    Ok(Some((position, value))) => (positions.put(position), Some(value)),
                    Ok(None) => (positions.delete(), None),
                    // The scan that follows names the damaged key.
                    Err(_) => return Err(StoreError::Replaced),
                };
                let version = epoch.version(revision, position);
                if version > after {
                    self.through = version;
                    key.drain(..epoch.data_prefix.len());
                    changes.push(Change { key, value, version });
                }
            } else if key == self.tracker.layout.head {
                // The head is the last write of every commit.
                epoch.observe_head(revision);
                self.through = after.max(epoch.end_of(revision));
            } else if key == self.tracker.layout.pointer && !epoch.is_named_by(&value) {
                return Err(StoreError::Replaced);
            }
        }
        Ok(Changes {
            changes,
            through: self.through,
        })
    }
}
