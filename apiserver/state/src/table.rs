//! The objects of one kind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orch_api::{ObjectKey, Text};

use crate::entry::Entry;

#[derive(Clone, Default)]
pub(crate) struct Table {
    pub(crate) entries: BTreeMap<ObjectKey, Arc<Entry>>,
    pub(crate) by_indexed_field: BTreeMap<Text, BTreeSet<ObjectKey>>,
}

impl Table {
    pub(crate) fn replace(&mut self, key: &ObjectKey, new: Option<&Arc<Entry>>) -> Option<Arc<Entry>> {
        let old = match new {
            Some(new) => self.entries.insert(key.clone(), new.clone()),
            None => self.entries.remove(key),
        };
        let was = old.as_ref().and_then(|old| old.indexed_value());
        let is = new.and_then(|new| new.indexed_value());
        if was != is {
            if let Some(value) = was
                && let Some(keys) = self.by_indexed_field.get_mut(value)
                && keys.remove(key)
                && keys.is_empty()
            {
                self.by_indexed_field.remove(value);
            }
            if let Some(value) = is {
                self.by_indexed_field
                    .entry(value.clone())
                    .or_default()
                    .insert(key.clone());
            }
        }
        old
    }
}
