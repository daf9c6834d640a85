//! Each heartbeat's reply names the store's version, so that agents can show later that the store went back in time.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use orch_api::{Reason, Receipt, ResourceVersion, Status, Uid};
use orch_state::State;
use orch_store::{Store, Version};

use super::errors::status_of;
use crate::cache::Cache;
use crate::reader::cluster_id;
use crate::trust::{Purpose, Tokens};

fn signed_part(cluster_id: Uid, version: ResourceVersion) -> Vec<u8> {
    format!("{cluster_id} {version}").into()
}

pub(crate) struct Receipts {
    pub(crate) store: Store,
    pub(crate) cache: Arc<Cache>,
    pub(crate) tokens: Arc<Tokens>,
}

impl Receipts {
    /// Signed, so that no node can make the cluster doubt itself with a version that never was.
    pub(crate) fn issue(&self, state: &State) -> Option<Receipt> {
        let cluster_id = cluster_id(state)?;
        let version = state.version;
        let signature = URL_SAFE_NO_PAD.encode(self.tokens.sign(Purpose::Receipt, &signed_part(cluster_id, version)));
        Some(Receipt {
            cluster_id,
            version,
            signature,
        })
    }

    /// Fails if the receipt shows that the store went back in time, or might. The agent then keeps it, and
    /// shows it again.
    pub(crate) async fn check(&self, receipt: &Receipt) -> Result<(), Status> {
        let is_ahead = {
            let state = self.cache.read();
            receipt.version > state.version && cluster_id(&state) == Some(receipt.cluster_id)
        };
        let is_genuine = || {
            let signature = URL_SAFE_NO_PAD.decode(&receipt.signature).unwrap_or_default();
            self.tokens.has_signed(
                Purpose::Receipt,
                &signed_part(receipt.cluster_id, receipt.version),
                &signature,
            )
        };
        if is_ahead && is_genuine() && self.store.recall(Version(receipt.version.0)).await.map_err(status_of)? {
            tracing::warn!(seen = %receipt.version, "an agent remembers a later state than the store has");
            return Err(Status::new(
                Reason::ServiceUnavailable,
                "the store was restored, and is being made fit for use",
            ));
        }
        Ok(())
    }
}
