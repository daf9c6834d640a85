//! A server's token keys and CAs, kept in step with its root key file and with the cluster.

use std::sync::Arc;
use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Cluster, CredentialsStatus, HeldKeys, KeyNumbers, Reason, V0_2};
use tokio::sync::watch;

use super::authority::Authorities;
use super::progress::next_status;
use super::root_key::RootKey;
use super::tokens::Tokens;
use crate::reader::Reader;
use crate::writer::Writer;

const INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Trust {
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) authorities: Arc<Authorities>,
    status: watch::Receiver<CredentialsStatus>,
}

impl Trust {
    pub(crate) fn new(root_key: &RootKey, status: watch::Receiver<CredentialsStatus>) -> Self {
        Self {
            tokens: Arc::new(Tokens::of(root_key.token_keys.clone(), status.clone())),
            authorities: Arc::new(Authorities::new(root_key.authorities.clone(), status.clone())),
            status,
        }
    }

    /// Returns, in words, a key in use that the file lacks. The cluster then moves to none of the file's keys, or it
    /// would need some of one file and some of another, and no server could start.
    pub(crate) fn follow(&self, file: &RootKey) -> Option<String> {
        let lacking = self.status.borrow().lacking_in(&file.held_keys());
        self.tokens.follow(&file.token_keys, lacking.is_some());
        self.authorities.follow(&file.authorities, lacking.is_some());
        lacking
    }

    /// Empty until one of them has been rotated.
    pub(crate) fn held_keys(&self) -> HeldKeys {
        let held = HeldKeys {
            token_keys: self.tokens.ids(),
            authorities: self.authorities.ids(),
        };
        let is_rotated = held
            .token_keys
            .iter()
            .chain(&held.authorities)
            .any(|key| key.number > 0);
        if is_rotated { held } else { HeldKeys::default() }
    }

    pub(crate) fn in_use(&self) -> KeyNumbers {
        KeyNumbers {
            token_key: self.tokens.number_in_use(),
            authority: self.authorities.active().number,
        }
    }

    /// Moves the cluster to keys that every server has. Each server does this, and the first wins. Runs for ever.
    pub(crate) async fn keep_advancing(&self, reader: &Reader, writer: &Writer) {
        let mut is_failing = false;
        loop {
            tokio::time::sleep(INTERVAL).await;
            let Some(cluster) = self.advanced(reader) else { continue };
            let outcome = writer.as_server().one(Write::update_status(&cluster)).await;
            match &outcome {
                Ok(_) => {
                    let KeyNumbers { token_key, authority } = cluster.status.credentials.active();
                    tracing::info!(token_key, authority, "the cluster has moved to new keys");
                }
                Err(status) if !is_failing && status.reason != Reason::Conflict => {
                    tracing::warn!(%status, "cannot move the cluster to its new keys yet");
                }
                Err(_) => {}
            }
            is_failing = outcome.is_err();
        }
    }

    fn advanced(&self, reader: &Reader) -> Option<Cluster> {
        if self.held_keys() == HeldKeys::default() {
            return None;
        }
        let state = reader.state();
        let next = next_status(&state);
        if next == state.credentials || *state.cluster_version() < V0_2 {
            return None;
        }
        let mut cluster: Cluster = state.object(&Cluster::key())?;
        cluster.status.credentials = next;
        Some(cluster)
    }
}
