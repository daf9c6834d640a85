use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;

use crate::backend::{Entry, Pages};
use crate::epoch::Epoch;
use crate::tracker::Tracker;
use crate::{StoreError, Version, envelope};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub key: String,
    pub value: Bytes,
    pub version: Version,
}

/// A snapshot that is read page by page, in key order.
pub struct Scan {
    epoch: Arc<Epoch>,
    version: Version,
    pages: Result<Pages, StoreError>,
}

impl Scan {
    pub(crate) async fn begin(tracker: &Tracker, prefix: &str) -> Result<Self, StoreError> {
        let (epoch, _) = tracker.read().await?;
        epoch.pointer.check_not_rewound()?;
        Self::of_epoch(tracker, epoch, prefix).await
    }

    pub(crate) async fn of_epoch(tracker: &Tracker, epoch: Arc<Epoch>, prefix: &str) -> Result<Self, StoreError> {
        let head = epoch.highest_head();
        let (state, pages) = tracker.backend.snapshot(epoch.key(prefix)).await?;
        if !epoch.is_named_by(&state.pointer) || state.head < head {
            return Err(StoreError::Replaced);
        }
        epoch.observe_head(state.head);
        Ok(Self {
            version: epoch.end_of(state.head),
            epoch,
            pages: Ok(pages.fuse().boxed()),
        })
    }

    /// The moment of the snapshot. A watch from here misses nothing and repeats nothing.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The next records, or `None` after the last. After an error, begin another scan. Cancel-safe.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Record>>, StoreError> {
        let pages = self.pages.as_mut().map_err(|error| error.clone())?;
        let Some(page) = pages.next().await else {
            return Ok(None);
        };
        let records = page.and_then(|entries| entries.into_iter().map(|entry| self.record(entry)).collect());
        // Carrying on would leave a hole in the snapshot.
        records.map(Some).inspect_err(|error| self.pages = Err(error.clone()))
    }

    fn record(
        &self,
        Entry {
            mut key,
            value,
            revision,
        }: Entry,
    ) -> Result<Record, StoreError> {
        let (position, value) = envelope::open(&key, &value)?;
        key.drain(..self.epoch.data_prefix.len());
        Ok(Record {
            key,
            value,
            version: self.epoch.version(revision, position),
        })
    }
}
