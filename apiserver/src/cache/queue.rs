//! What one watcher has yet to be sent.

use std::collections::VecDeque;
use std::sync::Arc;

use orch_api::ResourceVersion;
use orch_state::{Entry, Filter, Transition};

/// How far a watcher may fall behind. Watchers share the objects, so this is not multiplied by their number.
const LONGEST_LAG_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub(crate) enum EventType {
    Added,
    Modified,
    Deleted,
}

pub(crate) enum Item {
    Event(EventType, Arc<Entry>),
    /// Everything up to this version has been sent.
    Bookmark(ResourceVersion),
}

impl Item {
    /// An object that enters or leaves the selection is added or deleted, as far as the watcher can tell.
    pub(super) fn of(transition: &Transition, filters: &[Filter]) -> Option<Self> {
        let selected = |entry: &Entry| filters.iter().any(|filter| filter.matches(entry));
        let r#type = match (
            transition.before.as_deref().is_some_and(selected),
            !transition.deleted && selected(&transition.after),
        ) {
            (false, true) => EventType::Added,
            (true, true) => EventType::Modified,
            (true, false) => EventType::Deleted,
            (false, false) => return None,
        };
        Some(Self::Event(r#type, transition.after.clone()))
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Event(_, entry) => entry.json.len(),
            Self::Bookmark(_) => size_of::<Self>(),
        }
    }
}

#[derive(Default)]
pub(super) struct Queue {
    items: VecDeque<Item>,
    /// Grows with each push and shrinks with each take, so a large first list does not count as lag.
    lag_bytes: usize,
    pub(super) ended: bool,
}

impl Queue {
    pub(super) fn new(backlog: VecDeque<Item>) -> Self {
        Self {
            items: backlog,
            ..Self::default()
        }
    }

    /// Returns false if the watcher has just fallen too far behind, which ends it.
    pub(super) fn push(&mut self, item: Item) -> bool {
        if self.ended {
            return true;
        }
        if let (Some(Item::Bookmark(last)), Item::Bookmark(version)) = (self.items.back_mut(), &item) {
            *last = *version;
            return true;
        }
        self.lag_bytes += item.bytes();
        self.items.push_back(item);
        if self.lag_bytes > LONGEST_LAG_BYTES {
            self.end();
        }
        !self.ended
    }

    pub(super) fn take(&mut self, about_bytes: usize) -> Vec<Item> {
        let mut taken = Vec::new();
        let mut bytes = 0;
        while bytes < about_bytes
            && let Some(item) = self.items.pop_front()
        {
            bytes += item.bytes();
            taken.push(item);
        }
        self.lag_bytes = self.lag_bytes.saturating_sub(bytes);
        if self.items.is_empty() {
            self.items.shrink_to(8);
        }
        taken
    }

    pub(super) fn end(&mut self) {
        *self = Self {
            ended: true,
            ..Self::default()
        };
    }
}
