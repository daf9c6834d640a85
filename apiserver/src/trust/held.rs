//! The token keys or the CAs that a server has, and which of them count.

use std::collections::BTreeMap;
use std::sync::Arc;

use orch_api::{HeldKey, KeyRotation};

pub(crate) struct Numbered<K> {
    pub(crate) number: u32,
    pub(crate) id: String,
    pub(crate) key: K,
}

/// Never empty.
pub(crate) struct Held<K> {
    newest: Arc<Numbered<K>>,
    older: BTreeMap<u32, Arc<Numbered<K>>>,
}

impl<K> Clone for Held<K> {
    fn clone(&self) -> Self {
        Self {
            newest: self.newest.clone(),
            older: self.older.clone(),
        }
    }
}

impl<K> Held<K> {
    pub(super) fn new(keys: impl IntoIterator<Item = Arc<Numbered<K>>>) -> Option<Self> {
        let mut older: BTreeMap<_, _> = keys.into_iter().map(|key| (key.number, key)).collect();
        let (_, newest) = older.pop_last()?;
        Some(Self { newest, older })
    }

    /// Oldest first.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Numbered<K>>> {
        self.older.values().chain([&self.newest])
    }

    pub(crate) fn newest(&self) -> &Arc<Numbered<K>> {
        &self.newest
    }

    pub(crate) fn oldest(&self) -> &Arc<Numbered<K>> {
        self.older.values().next().unwrap_or(&self.newest)
    }

    /// A new cluster has yet to record that its file's first keys are gone.
    pub(crate) fn active(&self, rotation: &KeyRotation) -> &Arc<Numbered<K>> {
        let reached = self.iter().rfind(|key| key.number <= rotation.active);
        reached.unwrap_or(self.oldest())
    }

    pub(crate) fn accepted(&self, rotation: &KeyRotation) -> impl Iterator<Item = &Arc<Numbered<K>>> {
        let oldest = rotation.oldest;
        self.iter().filter(move |key| key.number >= oldest)
    }

    pub(crate) fn ids(&self) -> Vec<HeldKey> {
        let id = |key: &Arc<Numbered<K>>| HeldKey {
            number: key.number,
            id: key.id.clone(),
        };
        self.iter().map(id).collect()
    }

    /// Those of the file, and those that the cluster still uses: a mistaken copy of the file costs nothing while it
    /// can still be mended. Of a file that `is_stale`, only the earlier keys count, which a snapshot may need.
    pub(super) fn following(&self, file: &Self, is_stale: bool, rotation: &KeyRotation) -> Self {
        let active = self.active(rotation).number;
        let offered = file.iter().filter(|key| !is_stale || key.number < active);
        let in_use = self.accepted(rotation).filter(|key| key.number <= active);
        Self::new(offered.chain(in_use).cloned()).unwrap_or_else(|| file.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `0a 1b`.
    fn held(text: &str) -> Held<()> {
        let key = |word: &str| Numbered {
            number: word[..1].parse().unwrap(),
            id: word.into(),
            key: (),
        };
        Held::new(text.split(' ').map(key).map(Arc::new)).unwrap()
    }

    #[test]
    fn a_server_follows_its_file_but_forgets_no_key_in_use() {
        for (case, known, file, oldest, active, expected) in [
            ("rotated", "0a", "0a 1b", 0, 0, "0a 1b"),
            ("a rotation is called off", "0a 1b", "0a", 0, 0, "0a"),
            ("replaced before its use", "0a 1b", "0a 1c", 0, 0, "0a 1c"),
            ("not replaced once in use", "0a 1b", "0a 1c", 0, 1, "0a 1b"),
            ("overwritten with the old file", "0a 1b", "0a", 0, 1, "0a 1b"),
            ("an old copy was rotated twice", "0a 1b", "0a 1c 2d", 0, 1, "0a 1b"),
            ("pruned", "0a 1b", "1b", 1, 1, "1b"),
            ("the old key is back for a restore", "2c", "0a 1b", 2, 2, "0a 1b 2c"),
        ] {
            let rotation = KeyRotation {
                active,
                oldest,
                id: String::new(),
            };
            let in_use = held(known).active(&rotation).id.clone();
            let merged = held(known).following(&held(file), !file.contains(&in_use), &rotation);
            assert_eq!(merged.ids(), held(expected).ids(), "{case}");
            assert_eq!(merged.active(&rotation).number, active, "{case}");
            assert_eq!(merged.accepted(&rotation).next().unwrap().number, oldest, "{case}");
        }
    }
}
