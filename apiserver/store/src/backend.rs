//! What etcd and the embedded store have in common. A back end knows full keys and revisions, and no versions.

use bytes::Bytes;
use futures::{future::BoxFuture, stream::BoxStream};

use crate::StoreError;
use crate::version::Revision;

pub(crate) type Reply<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// The entries of one snapshot in key order. No page is empty.
pub(crate) type Pages = BoxStream<'static, Result<Vec<Entry>, StoreError>>;

/// Batches of whole commits, in order. The stream may end or fail at any time, and is not polled after that.
pub(crate) type Events = BoxStream<'static, Result<Vec<Event>, StoreError>>;

pub(crate) trait Backend: Send + Sync {
    fn limits(&self) -> Limits;

    /// A linearizable read.
    fn state(&self) -> Reply<'_, State>;

    /// The answer of `state`, if it is known without waiting.
    fn state_at_hand(&self) -> Option<State> {
        None
    }

    /// Applies the parts whose comparisons hold and rewrites the head, durably and under one revision.
    /// No part may compare or write a key that an earlier one writes.
    /// Fails with `Replaced` if the pointer or the head is not as the commit expects.
    fn commit(&self, commit: Commit) -> Reply<'_, Committed>;

    fn snapshot(&self, prefix: String) -> Reply<'_, (State, Pages)>;

    /// Every event of the region after the given commit.
    fn follow(&self, after: Revision) -> Events;

    /// Lets go of the history that following from `through` does not need.
    /// Fails with `Invalid` if that is not allowed.
    fn compact(&self, through: Revision) -> Reply<'_, ()>;

    /// Whom a compaction would concern, and whether one has passed `mark`.
    fn tenancy(&self, _mark: Revision) -> Reply<'_, Tenancy> {
        Box::pin(async { Ok(Tenancy::default()) })
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tenancy {
    pub(crate) neighbours: Neighbours,
    /// Whether data and history take half of the quota.
    pub(crate) is_crowded: bool,
    pub(crate) has_passed_mark: bool,
}

/// The keys of programs other than orch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Neighbours {
    #[default]
    Absent,
    Present,
    /// orch may not look.
    Hidden,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) commits_in_flight: usize,
    pub(crate) parts: usize,
    /// A commit of several parts stays below this weight. A heavier part is committed alone.
    pub(crate) weight: usize,
}

#[derive(Clone, Default)]
pub(crate) struct State {
    pub(crate) pointer: Option<Bytes>,
    /// The revision of the region's last commit, or 0.
    pub(crate) head: Revision,
}

pub(crate) struct Commit {
    pub(crate) expected_pointer: Option<Bytes>,
    /// Keeps a commit out of a store that has run backwards, where it would be given a version that was used before.
    pub(crate) lowest_head: Revision,
    /// Keeps a commit out of a store that has not run backwards, though a stale read made it seem so.
    pub(crate) highest_head: Option<Revision>,
    pub(crate) parts: Vec<Part>,
}

impl Commit {
    pub(crate) fn allows_head(&self, head: Revision) -> bool {
        (self.lowest_head..=self.highest_head.unwrap_or(Revision::MAX)).contains(&head)
    }
}

/// One transaction of a commit. It names no key that an earlier part writes.
pub(crate) struct Part {
    /// Keys, each with the revision of its last write, or 0 for one that must be absent.
    pub(crate) comparisons: Vec<(String, Revision)>,
    /// Keys, each with its new value, or `None` to delete it.
    pub(crate) writes: Vec<(String, Option<Bytes>)>,
}

pub(crate) struct Committed {
    pub(crate) revision: Revision,
    /// For each part: `None` if a comparison failed, or else whether each write changed anything.
    pub(crate) parts: Vec<Option<Vec<bool>>>,
}

pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) value: Bytes,
    pub(crate) revision: Revision,
}

#[derive(Clone)]
pub(crate) struct Event {
    pub(crate) key: String,
    pub(crate) value: Option<Bytes>,
    pub(crate) revision: Revision,
}
