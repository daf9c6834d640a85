//! The server's side of encryption at rest: the wrapping keys of its root key file, kept current.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use orch_api::ResourceVersion;
use orch_encryption::{Encryptor, Key, RecordReader};
use orch_state::UnreadableRecord;
use parking_lot::RwLock;

use crate::trust::{RootKey, Trust, system_random};

const REREAD_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Keys {
    path: PathBuf,
    fingerprint: String,
    vault: RwLock<Arc<Encryptor>>,
    file_problem: RwLock<String>,
}

impl Keys {
    pub(crate) fn new(root_key: &RootKey) -> Self {
        let vault = Encryptor {
            wrapping_keys: root_key.wrapping_keys.clone(),
            random: system_random,
        };
        Self {
            path: root_key.path.clone(),
            fingerprint: root_key.fingerprint(),
            vault: Arc::new(vault).into(),
            file_problem: RwLock::default(),
        }
    }

    pub(crate) fn vault(&self) -> Arc<Encryptor> {
        self.vault.read().clone()
    }

    pub(crate) fn wrapping_key_ids(&self) -> Vec<String> {
        self.vault().wrapping_keys.iter().map(Key::id).collect()
    }

    /// Why a restart would fail. Empty if it would not.
    pub(crate) fn file_problem(&self) -> String {
        self.file_problem.read().clone()
    }

    fn note_file_problem(&self, problem: String) {
        if std::mem::replace(&mut *self.file_problem.write(), problem.clone()) != problem && !problem.is_empty() {
            tracing::warn!(file = %self.path.display(), "{problem}; a restart would fail");
        }
    }

    /// Proves that this server could load a record, keys and Secrets included. Give it records in key order.
    pub(crate) fn checker(&self) -> impl FnMut(&str, &[u8]) -> Result<(), UnreadableRecord> + Send + use<> {
        let vault = self.vault();
        let mut reader = RecordReader::default();
        move |key, value| {
            reader
                .decode(&vault, key, Some(value), ResourceVersion::default())
                .map(drop)
        }
    }

    /// Takes up a wrapping key that the operator adds to the file. One that is removed is kept until the process
    /// ends, so that a mistaken copy costs nothing while it can still be mended. `trust` gets the file's other keys.
    pub(crate) async fn follow_file(&self, trust: &Trust) {
        loop {
            tokio::time::sleep(REREAD_INTERVAL).await;
            let path = self.path.clone();
            let read = tokio::task::spawn_blocking(move || RootKey::read(&path).ok().flatten()).await;
            let root_key = read
                .ok()
                .flatten()
                .filter(|root_key| root_key.fingerprint() == self.fingerprint);
            let Some(root_key) = root_key else {
                self.note_file_problem("the root key file is gone or wrong".into());
                continue;
            };
            let lacking = trust.follow(&root_key);
            let known = self.vault().wrapping_keys.clone();
            let keys = match lacking {
                Some(_) => in_order(known, &root_key.wrapping_keys),
                None => in_order(root_key.wrapping_keys, &known),
            };
            self.note_file_problem(
                lacking.map_or_else(String::new, |key| format!("the root key file lacks the {key}")),
            );
            if keys.iter().map(Key::id).ne(self.wrapping_key_ids()) {
                tracing::info!(
                    newest = keys.first().map(Key::id),
                    "the root key file's wrapping keys have changed"
                );
                Arc::make_mut(&mut self.vault.write()).wrapping_keys = keys;
            }
        }
    }
}

/// The cluster moves to the first. That must be one which a restart would find, and not an old one that is back only to
/// open a snapshot.
fn in_order(mut first: Vec<Key>, others: &[Key]) -> Vec<Key> {
    let ids: Vec<_> = first.iter().map(Key::id).collect();
    first.extend(others.iter().filter(|key| !ids.contains(&key.id())).cloned());
    first
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_key_of_the_file_is_the_newest_and_none_is_forgotten() {
        let keys = |bytes: &[u8]| Vec::from_iter(bytes.iter().map(|byte| Key::from_bytes(&[*byte; 32]).unwrap()));
        for (case, known, in_file, expected) in [
            ("rotated", &[1][..], &[2, 1][..], [2, 1]),
            ("pruned", &[2, 1], &[2], [2, 1]),
            ("the old key is back for a restore", &[2], &[2, 1], [2, 1]),
            ("overwritten with the old file", &[2, 1], &[1], [1, 2]),
        ] {
            let merged = in_order(keys(in_file), &keys(known));
            assert_eq!(
                Vec::from_iter(merged.iter().map(|key| key.expose()[0])),
                expected,
                "{case}"
            );
        }
    }
}
