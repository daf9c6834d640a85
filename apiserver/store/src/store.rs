use crate::committer::Committer;
use crate::epoch::Epoch;
use crate::tracker::{Tracker, swap_pointer};
use crate::version::Revision;
use crate::{Scan, Staging, StoreError, Transaction, Version, Watch, staging};

/// A claimed store. Clones share everything; it closes when they, and their scans and watches, are dropped.
#[derive(Clone)]
pub struct Store {
    pub(crate) tracker: Tracker,
    committer: Committer,
}

impl Store {
    pub(crate) fn start(tracker: Tracker) -> Self {
        Self {
            committer: Committer::start(tracker.clone()),
            tracker,
        }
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
        epoch.pointer.check_not_rewound()?;
        Ok(epoch.end_of(head))
    }

    /// Where the versions of the present contents begin, as last seen. Each restore raises it.
    pub fn epoch_base(&self) -> Version {
        Version(self.tracker.epoch().pointer.epoch_base)
    }

    /// One consistent snapshot of the keys that start with `prefix`, with every commit that finished before the call.
    pub async fn scan(&self, prefix: &str) -> Result<Scan, StoreError> {
        Scan::begin(&self.tracker, prefix).await
    }

    /// Every change with a version above `after`, which may lie in the middle of a commit.
    pub fn watch(&self, after: Version) -> Watch {
        Watch::new(self.tracker.clone(), after)
    }

    /// Begins a generation that is to replace all contents. Fails with `Busy` while another is being written, and
    /// takes a few seconds to displace one that was abandoned.
    pub async fn stage(&self) -> Result<Staging, StoreError> {
        Staging::begin(&self.tracker).await
    }

    /// Frees the space of generations that were replaced or abandoned. With none, it costs two reads.
    pub async fn sweep(&self) -> Result<(), StoreError> {
        staging::sweep(&self.tracker).await
    }

    /// Takes a version that this store once reported. If the store is now behind that, marks it as rewound, and
    /// returns true.
    pub async fn recall(&self, seen: Version) -> Result<bool, StoreError> {
        let (epoch, head) = self.tracker.read().await?;
        let Some(reached) = epoch.revision_of(seen).filter(|reached| head < *reached) else {
            return Ok(false);
        };
        self.mark(&epoch, seen, Some(reached - 1)).await
    }

    /// Begins an epoch in which the store is `Unavailable`, until a generation is published.
    pub async fn mark_rewound(&self) -> Result<(), StoreError> {
        let (epoch, head) = self.tracker.read().await?;
        self.mark(&epoch, epoch.end_of(head), None).await.map(drop)
    }

    /// Does nothing if another server has ended `epoch` first, or the head is above `highest_head` after all.
    /// Returns whether the store was found rewound, by this server or that one.
    async fn mark(&self, epoch: &Epoch, seen: Version, highest_head: Option<Revision>) -> Result<bool, StoreError> {
        let Tracker { backend, layout, .. } = &self.tracker;
        let expected = Some(epoch.stored_pointer.clone());
        let marked = epoch.pointer.rewound_from(seen);
        let is_marked = swap_pointer(&**backend, layout, expected, highest_head, &marked).await?;
        Ok(self.tracker.read().await?.0.pointer.rewound || is_marked)
    }

    /// Resolves once this process knows the store to be rewound.
    pub async fn found_rewound(&self) {
        self.tracker.found_rewound().await;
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
