//! The life of one pointer, and the translation between its versions and the back end's revisions.

use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use crate::Version;
use crate::layout::Layout;
use crate::pointer::Pointer;
use crate::version::{END_OF_COMMIT, POSITION_BITS, Position, Revision};

pub(crate) struct Epoch {
    pub(crate) pointer: Pointer,
    /// The pointer byte for byte, as commits compare it.
    pub(crate) stored_pointer: Bytes,
    pub(crate) data_prefix: String,
    highest_head: AtomicU64,
}

impl Epoch {
    pub(crate) fn new(layout: &Layout, pointer: Pointer, stored_pointer: Bytes, head: Revision) -> Self {
        Self {
            data_prefix: layout.data(pointer.generation),
            pointer,
            stored_pointer,
            highest_head: head.into(),
        }
    }

    pub(crate) fn is_named_by(&self, stored_pointer: &Option<Bytes>) -> bool {
        stored_pointer.as_ref() == Some(&self.stored_pointer)
    }

    /// The latest commit of this epoch that this process has seen.
    pub(crate) fn highest_head(&self) -> Revision {
        self.highest_head.load(Ordering::SeqCst)
    }

    pub(crate) fn observe_head(&self, head: Revision) {
        self.highest_head.fetch_max(head, Ordering::SeqCst);
    }

    pub(crate) fn key(&self, key: &str) -> String {
        [&self.data_prefix, key].concat()
    }

    pub(crate) fn version(&self, revision: Revision, position: Position) -> Version {
        Version(self.pointer.epoch_base + (revision << POSITION_BITS | u64::from(position)))
    }

    pub(crate) fn end_of(&self, revision: Revision) -> Version {
        self.version(revision, END_OF_COMMIT)
    }

    /// The commit that `version` lies in, or `None` if it is older than this epoch.
    pub(crate) fn revision_of(&self, version: Version) -> Option<Revision> {
        let revision = version.0.checked_sub(self.pointer.epoch_base)? >> POSITION_BITS;
        // No commit has revision 0, and in a comparison it would mean "absent".
        (revision > 0).then_some(revision)
    }

    /// The last commit that lies wholly at or before `version`.
    pub(crate) fn completed_by(&self, version: Version) -> Option<Revision> {
        self.revision_of(Version(version.0.saturating_add(1)))
            .map(|next| next - 1)
    }
}
