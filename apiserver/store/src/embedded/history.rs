//! The latest commits, kept for watches. A restart begins with none.

use std::collections::VecDeque;

use crate::StoreError;
use crate::backend::{Event, State};
use crate::layout::Layout;
use crate::version::Revision;

/// About 25,000 allocations. A watcher that falls further behind scans again.
const MAX_BYTES: usize = 16 * 1024 * 1024;
/// Keeps the lock short, and a watcher's steps even.
const BATCH_BYTES: usize = 1024 * 1024;

#[derive(Default)]
pub(super) struct History {
    state: State,
    /// Consecutive commits, of which the last is the head.
    commits: VecDeque<Kept>,
    bytes: usize,
}

struct Kept {
    events: Vec<Event>,
    bytes: usize,
}

impl History {
    pub(super) fn state(&self) -> State {
        self.state.clone()
    }

    pub(super) fn head(&self) -> Revision {
        self.state.head
    }

    pub(super) fn resume_at(&mut self, state: State) {
        // A commit that reported failure may have reached the file, and its events are not here.
        if state.head != self.state.head {
            self.forget_through(self.state.head);
        }
        self.state = state;
    }

    pub(super) fn push(&mut self, layout: &Layout, revision: Revision, events: Vec<Event>) {
        if let Some(event) = events.iter().find(|event| event.key == layout.pointer) {
            self.state.pointer = event.value.clone();
        }
        let size = |event: &Event| size_of::<Event>() + event.key.len() + event.value.as_ref().map_or(0, |v| v.len());
        let bytes = events.iter().map(size).sum();
        self.state.head = revision;
        self.commits.push_back(Kept { events, bytes });
        self.bytes += bytes;
        while self.bytes > MAX_BYTES {
            self.forget_through(self.forgotten() + 1);
        }
    }

    /// The next few whole commits.
    pub(super) fn after(&self, revision: Revision) -> Result<Vec<Event>, StoreError> {
        let skipped = revision.checked_sub(self.forgotten()).ok_or(StoreError::Compacted)?;
        let mut events = Vec::new();
        let mut bytes = 0;
        for commit in self.commits.iter().skip(skipped as usize) {
            events.extend_from_slice(&commit.events);
            bytes += commit.bytes;
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        Ok(events)
    }

    pub(super) fn forget_through(&mut self, revision: Revision) {
        while self.forgotten() < revision
            && let Some(commit) = self.commits.pop_front()
        {
            self.bytes -= commit.bytes;
        }
    }

    /// The last commit that is no longer kept.
    fn forgotten(&self) -> Revision {
        self.state.head - self.commits.len() as u64
    }
}
