//! The record of a restore, and what proves one.

use crate::ResourceVersion;
use crate::kinds::prelude::*;

fields! {
    /// The last time that a cluster was put back to an earlier state.
    pub struct Restore {
        /// Tells one restore from the next.
        pub id: Uid,
        pub at: Time,
        /// Absent if it was the store itself that was restored.
        pub snapshot_taken_at: Option<Time>,
        /// The clusters that snapshots of this one have replaced. It answers for the work that they placed.
        pub replaced_clusters: Vec<Uid>,
    }
}

/// A server's word that the store had come this far. Shown to a store that is behind it, it proves a restore.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub cluster_id: Uid,
    pub version: ResourceVersion,
    pub signature: String,
}

/// A heartbeat, which may show the agent's last receipt, or its answer, which gives a new one.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct WithReceipt<T = ()> {
    #[serde(flatten)]
    pub message: T,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
}
