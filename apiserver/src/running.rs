//! A server that is up, and the order in which it is taken down.

use std::fs::File;
use std::time::Duration;

use orch_api::Identity;
use orch_client::{Client, ClientError, Config, CurrentCredential, ServerUrl};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use crate::probe;
use crate::wiring::Wiring;

/// A server that is ready. Its credentials are in its data folder, unless that is full.
pub struct Running {
    pub(crate) parts: Wiring,
    pub(crate) local_url: ServerUrl,
    pub(crate) tasks: JoinSet<()>,
    pub(crate) renewing: AbortHandle,
    pub(crate) closing: watch::Sender<()>,
    pub(crate) _lock: File,
}

impl Running {
    /// The address that this server gives others.
    pub fn url(&self) -> &ServerUrl {
        &self.parts.peers.own_url
    }

    /// How the rest of this process reaches the cluster.
    pub fn local_config(&self) -> Config {
        self.parts.peers.config(self.local_url.clone())
    }

    /// A client on the connection of `base`, with the same credential as the data folder has from time to time. That
    /// folder may not have had room for it.
    pub fn client_of(&self, base: &Client, identity: Identity) -> Result<Client, ClientError> {
        let trust = self.parts.trust.clone();
        base.following(move || {
            Ok(CurrentCredential {
                authority_der: trust.authorities.oldest_accepted().key.der.clone(),
                token: Some(trust.tokens.issue(identity.clone(), None)),
            })
        })
    }

    /// Resolves only if a task that must run for ever has panicked, or the cluster has left this server behind.
    pub async fn broken(&mut self) {
        self.tasks.join_next().await;
    }

    pub async fn stop(mut self) {
        let parts = &self.parts;
        parts.limits.drain().await;
        // No renewal may follow the write that marks the Member as stopped.
        self.renewing.abort();
        parts.membership.leave().await;
        self.tasks.shutdown().await;
        parts.served.update(&parts.store, &parts.cache).await;
        probe::turn_unready(&parts.reader, &parts.calls, "it is shutting down".into());
        // An exec over a WebSocket has left its connection's care, and this lets its last message reach the client.
        tokio::time::sleep(Duration::from_millis(50)).await;
        self.closing.send_replace(());
        self.closing.closed().await;
        parts.audit_log.flush().await;
    }
}
