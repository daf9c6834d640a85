//! Whether a job runs until it is stopped, and where.

use crate::kinds::prelude::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum JobType {
    /// Runs until it is stopped.
    #[default]
    Service,
    /// Runs until it succeeds.
    Batch,
    /// A service with one instance on every eligible node.
    System,
    /// A batch job with one instance on every eligible node.
    Sysbatch,
}

impl JobType {
    /// Whether its tasks are meant to end.
    pub fn is_batch(self) -> bool {
        matches!(self, Self::Batch | Self::Sysbatch)
    }

    /// Whether it has one instance on every eligible node.
    pub fn is_per_node(self) -> bool {
        matches!(self, Self::System | Self::Sysbatch)
    }
}
