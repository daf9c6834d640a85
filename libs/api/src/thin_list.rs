//! A list for fields that nearly every object leaves empty.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// Takes one word while it is empty, where a vector takes three.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::box_collection, reason = "the box is what makes it thin")]
pub struct ThinList<T>(Option<Box<Vec<T>>>);

impl<T> ThinList<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn push(&mut self, item: T) {
        self.0.get_or_insert_default().push(item);
    }

    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        *self = self
            .0
            .take()
            .into_iter()
            .flat_map(|items| *items)
            .filter(keep)
            .collect();
    }
}

impl<T> Default for ThinList<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Deref for ThinList<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl<T> FromIterator<T> for ThinList<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items = Vec::from_iter(items);
        Self((!items.is_empty()).then(|| Box::new(items)))
    }
}

impl<T: Serialize> Serialize for ThinList<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ThinList<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::<Vec<T>>::deserialize(deserializer)?
            .into_iter()
            .flatten()
            .collect())
    }
}
