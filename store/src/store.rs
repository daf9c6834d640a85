use crate::committer::Committer;
use crate::tracker::Tracker;
use crate::{Scan, StoreError, Transaction, Version, Watch};

/// A claimed store. Clones share everything; it closes when they, and their scans and watches, are dropped.
#[derive(Clone)]
pub struct Store {
    pub(crate) tracker: Tracker,
    committer: Committer,
}

impl Store {
    pub(crate) fn start(tracker: Tracker) -> Self {
        Self { committer: Committer::start(tracker.clone()), tracker }
    }

    /// Applies each transaction on its own, in no promised order, and answers once they are durable.
    ///
    /// `Ok` holds a version for each operation, the one that watches and scans report. Deleting an absent key is no
    /// change, and gets the version of the commit's end. If the future is dropped, each transaction is still applied
    /// wholly or not at all.
    pub async fn commit(&self, transactions: Vec<Transaction>) -> Vec<Result<Vec<Version>, StoreError>> {
        self.committer.commit(self.tracker.epoch(), transactions).await
    }

    /// A barrier: a watch or scan that has reached this version has seen every commit that finished before the call.
    ///
    /// Call it regularly. It is also how a dead etcd member, a stalled watch and a restored etcd are noticed.
    pub async fn latest(&self) -> Result<Version, StoreError> {
        let (epoch, head) = self.tracker.read().await?;
        Ok(epoch.end_of(head))
    }

    /// One consistent snapshot of the keys that start with `prefix`, with every commit that finished before the call.
    pub async fn scan(&self, prefix: &str) -> Result<Scan, StoreError> {
        Scan::begin(&self.tracker, prefix).await
    }

    /// Every change with a version above `after`, which may lie in the middle of a commit.
    pub fn watch(&self, after: Version) -> Watch {
        Watch::new(self.tracker.clone(), after)
    }

    /// Gives up history, so that only watches from `through` or later are sure to work.
    pub async fn compact(&self, through: Version) -> Result<(), StoreError> {
        let (epoch, head) = self.tracker.read().await?;
        match epoch.completed_by(through) {
            Some(revision) if revision > 0 => self.tracker.backend.compact(revision.min(head)).await,
            _ => Ok(()),
        }
    }
}
