//! In which order allocations leave a draining node.

use orch_api::{Allocation, CsiPlugin, Job, JobType};

use crate::controller::Context;

/// How an allocation leaves, in the order in which they do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Departure {
    Moves,
    Finishes,
    /// Other work may rely on it to the end.
    GoesLast,
    /// A CSI node plugin stays until all else has gone, and the node's volumes are detached.
    ServesVolumes,
}

pub(super) fn departure(allocation: &Allocation, context: &Context) -> Departure {
    match context
        .cache
        .get::<Job>(&allocation.job_key())
        .map(|job| job.spec.r#type)
    {
        _ if allocation.spec.csi_plugins.iter().any(CsiPlugin::serves_node) => Departure::ServesVolumes,
        Some(JobType::System) => Departure::GoesLast,
        Some(JobType::Batch | JobType::Sysbatch) => Departure::Finishes,
        Some(JobType::Service) | None => Departure::Moves,
    }
}
