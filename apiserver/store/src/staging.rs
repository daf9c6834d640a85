//! Replaces a store's contents in one step: a generation is written beside the live one, and the pointer is flipped.
//!
//! Whoever stages holds the claim, a key that each of its commits compares and rewrites. So one that has stalled can be
//! displaced at any time, and one that keeps moving is left alone.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use tokio::time::{Instant, sleep};

use crate::backend::{Commit, Entry, Part};
use crate::epoch::Epoch;
use crate::pointer::Pointer;
use crate::tracker::Tracker;
use crate::version::{END_OF_COMMIT, Position, Revision};
use crate::{MAX_OPERATIONS, Operation, Scan, StoreError, Transaction, Version, envelope};

/// A claim that has not moved for this long was left by a server that died.
const CLAIM_PATIENCE: Duration = Duration::from_secs(5);
const CLAIM_POLL: Duration = Duration::from_millis(100);
/// The new epoch starts above this many commits that others may make while the flip is on its way.
const FLIP_HEADROOM: Revision = 4096;
/// Leaves the last part of a commit, and the last positions, to the claim and the mark.
const MAX_PARTS: usize = END_OF_COMMIT as usize / MAX_OPERATIONS - 1;
const NO_SUCH_REVISION: Revision = i64::MAX as Revision;

type Writes = Vec<(String, Option<Bytes>)>;

/// A generation that nobody sees until [`Staging::publish`]. If it is dropped, `Store::sweep` removes what it wrote.
pub struct Staging {
    tracker: Tracker,
    /// The epoch to be replaced.
    epoch: Arc<Epoch>,
    generation: u64,
    /// The revision of our last write of the claim.
    claim: Revision,
    waiting: Writes,
    weight: usize,
}

impl Staging {
    pub(crate) async fn begin(tracker: &Tracker) -> Result<Self, StoreError> {
        let (epoch, _) = tracker.read().await?;
        let take = |from| {
            commit(
                tracker,
                &epoch,
                from,
                Vec::new(),
                vec![(tracker.layout.claim.clone(), Some(Bytes::new()))],
            )
        };
        let claim = match take(abandoned_claim(tracker).await?).await {
            // A sweep may have cleared the abandoned claim at the same moment.
            Err(StoreError::Busy) => take(0).await?,
            taken => taken?,
        };
        // No two claims share a revision, so no generation inherits what an earlier attempt left.
        Ok(Self {
            tracker: tracker.clone(),
            epoch,
            generation: claim,
            claim,
            waiting: Vec::new(),
            weight: 0,
        })
    }

    /// The contents that are being replaced, if they were found rewound. Nothing can change those.
    pub async fn rewound_contents(&self) -> Result<Option<Scan>, StoreError> {
        if !self.epoch.pointer.rewound {
            return Ok(None);
        }
        Scan::of_epoch(&self.tracker, self.epoch.clone(), "").await.map(Some)
    }

    /// Each key may be put once. After an error, begin again.
    pub async fn put(&mut self, key: &str, value: Bytes) -> Result<(), StoreError> {
        let put = Operation::Put {
            key: key.into(),
            value: value.clone(),
        };
        let alone = Transaction {
            conditions: Vec::new(),
            operations: vec![put],
        };
        alone.check()?;
        let is_full = self.waiting.len() == MAX_PARTS * MAX_OPERATIONS
            || self.weight + alone.weight() > self.tracker.backend.limits().weight;
        if is_full {
            self.flush().await?;
        }
        let value = envelope::wrap(self.waiting.len() as Position, &value);
        self.waiting
            .push((self.tracker.layout.data(self.generation) + key, Some(value)));
        self.weight += alone.weight();
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), StoreError> {
        let layout = &self.tracker.layout;
        let marks = [layout.unused(self.generation), layout.claim.clone()].map(|key| (key, Some(Bytes::new())));
        let writes = std::mem::take(&mut self.waiting);
        self.weight = 0;
        // A failure leaves a claim that no commit can match, so a generation with a hole is never published.
        let claim = std::mem::replace(&mut self.claim, NO_SUCH_REVISION);
        self.claim = commit(&self.tracker, &self.epoch, claim, writes, marks.into()).await?;
        Ok(())
    }

    /// Makes this the live generation, in a new epoch whose versions are also above `seen`. On any error but
    /// `OutcomeUnknown`, nothing has changed.
    pub async fn publish(mut self, seen: Version) -> Result<(), StoreError> {
        self.flush().await?;
        let Self {
            tracker,
            epoch,
            generation,
            claim,
            ..
        } = self;
        let pointer = Pointer {
            generation,
            rewound: false,
            ..epoch.pointer.clone()
        };
        let pointer = pointer.raised_above(seen.max(epoch.end_of(claim + FLIP_HEADROOM)));
        let layout = &tracker.layout;
        let flip = vec![
            (layout.pointer.clone(), Some(pointer.encode())),
            (layout.unused(epoch.pointer.generation), Some(Bytes::new())),
            (layout.unused(generation), None),
            (layout.claim.clone(), None),
        ];
        let outcome = send(&tracker, &epoch, claim, Vec::new(), flip).await;
        // This also moves the rest of the process to the new epoch.
        match tracker.read().await {
            Ok((live, _)) if live.pointer.generation == generation => Ok(()),
            _ => outcome.map(drop),
        }
    }
}

/// Deletes the generations that were replaced or never published.
pub(crate) async fn sweep(tracker: &Tracker) -> Result<(), StoreError> {
    let (epoch, _) = tracker.read().await?;
    let layout = &tracker.layout;
    let marks = entries(tracker, layout.unused_prefix()).await?;
    if marks.is_empty() {
        return Ok(());
    }
    let abandoned = abandoned_claim(tracker).await?;
    if abandoned != 0 {
        commit(
            tracker,
            &epoch,
            abandoned,
            Vec::new(),
            vec![(layout.claim.clone(), None)],
        )
        .await?;
    }
    // With no claim, and the pointer as it was, a marked generation can never become live.
    for Entry { key: mark, .. } in marks {
        let generation = mark.rsplit('/').next().and_then(|number| number.parse().ok());
        let Some(generation) = generation.filter(|number| *number != epoch.pointer.generation) else {
            continue;
        };
        let (_, mut pages) = tracker.backend.snapshot(layout.data(generation)).await?;
        while let Some(page) = pages.try_next().await? {
            for some in page.chunks(8 * MAX_OPERATIONS) {
                let deletions = some.iter().map(|entry| (entry.key.clone(), None)).collect();
                commit(tracker, &epoch, 0, deletions, Vec::new()).await?;
            }
        }
        commit(tracker, &epoch, 0, Vec::new(), vec![(mark, None)]).await?;
    }
    Ok(())
}

/// The revision of a claim that has stopped moving, or 0 if there is none.
async fn abandoned_claim(tracker: &Tracker) -> Result<Revision, StoreError> {
    let read = async || -> Result<Revision, StoreError> {
        Ok(entries(tracker, tracker.layout.claim.clone())
            .await?
            .first()
            .map_or(0, |claim| claim.revision))
    };
    let first = read().await?;
    let deadline = Instant::now() + CLAIM_PATIENCE;
    while first != 0 && Instant::now() < deadline {
        sleep(CLAIM_POLL).await;
        match read().await? {
            0 => return Ok(0),
            revision if revision != first => return Err(StoreError::Busy),
            _ => {}
        }
    }
    Ok(first)
}

async fn entries(tracker: &Tracker, prefix: String) -> Result<Vec<Entry>, StoreError> {
    tracker.backend.snapshot(prefix).await?.1.try_concat().await
}

/// For commits that nobody sees, where not knowing the outcome is as good as failing.
async fn commit(
    tracker: &Tracker,
    epoch: &Epoch,
    claim: Revision,
    writes: Writes,
    last: Writes,
) -> Result<Revision, StoreError> {
    send(tracker, epoch, claim, writes, last)
        .await
        .map_err(|error| match error {
            StoreError::OutcomeUnknown(cause) => StoreError::Unavailable(cause),
            error => error,
        })
}

/// Applies all the writes if the claim has this revision, and otherwise none. Only `last` may write the claim.
async fn send(
    tracker: &Tracker,
    epoch: &Epoch,
    claim: Revision,
    writes: Writes,
    last: Writes,
) -> Result<Revision, StoreError> {
    let part = |writes| Part {
        comparisons: vec![(tracker.layout.claim.clone(), claim)],
        writes,
    };
    let parts = writes
        .chunks(MAX_OPERATIONS)
        .map(<[_]>::to_vec)
        .chain([last])
        .map(part)
        .collect();
    let expected_pointer = Some(epoch.stored_pointer.clone());
    let commit = Commit {
        expected_pointer,
        lowest_head: epoch.highest_head(),
        highest_head: None,
        parts,
    };
    let committed = tracker.backend.commit(commit).await?;
    epoch.observe_head(committed.revision);
    if committed.parts.contains(&None) {
        Err(StoreError::Busy)
    } else {
        Ok(committed.revision)
    }
}
